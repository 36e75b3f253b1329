"""Threads, faults on the line and ways out, interleaved at random: the last thing that the robot hears is a stop."""

import contextlib
import os
import random
import signal
import sys
import threading
import time
from functools import partial

import pytest
from helpers import in_memory, wait_until, wired

import khepera
from khepera.errors import KheperaError, ReplyError, StopRequested
from khepera.robot.stopping import signals
from khepera.sim.serving import TcpServer

LIVES = int(os.environ.get("KHEPERA_TEST_LIVES", 40))  # Raise it after a change to the driver.


@pytest.fixture(autouse=True)
def restless_threads():
    interval, handler = sys.getswitchinterval(), signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
    signal.signal(signal.SIGINT, handler)
    signals.interrupted_threads.clear()  # pytest's own threads


def meddle(robot, seed, ended):
    chance = random.Random(seed)
    deeds = [
        robot.proximity,
        robot.stop,
        lambda: robot.set_speeds(0, 0),
        lambda: robot.move_to(5000, -5000),
        *[lambda: robot.set_speeds(-5, 5)] * 4,
    ]
    while not ended.is_set():  # No refusal puts it off.
        with contextlib.suppress(KheperaError, KeyboardInterrupt):
            chance.choice(deeds)()
        time.sleep(chance.random() * 0.001)


def by_exception(robot):
    with contextlib.suppress(ZeroDivisionError), robot:
        raise ZeroDivisionError


def by_another_thread(robot):
    closer = threading.Thread(target=robot._close_quietly)
    closer.start()
    try:
        robot.close()
    finally:
        closer.join()


def by_ctrl_c(robot):
    with pytest.raises(KeyboardInterrupt), robot:
        signal.raise_signal(signal.SIGINT)


def by_ctrl_c_at_a_prompt(emulator, robot):
    with robot:
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        with robot._turn_to_speak:  # Any command that was under way is over.
            wait_until(lambda: not emulator.moving and emulator.goal is None, 5)


def by_stop(robot):
    khepera.stop(robot.port)
    with pytest.raises(StopRequested):
        robot.set_speeds(5, 5)


EXITS = [khepera.Khepera.close, by_exception, by_another_thread, by_ctrl_c]


def one_life(port, wire, seed, ways_out):
    chance, ended = random.Random(seed), threading.Event()
    wire.line = khepera.load_settings({"line": {"lateness": 0.003}}).line
    robot = khepera.Khepera(port)
    if chance.random() < 0.5:
        robot.set_speeds(5, -5)
    robot.line.timeout = 0.005
    wire.line = khepera.load_settings({"line": {"lateness": 0.003, "fault_rate": chance.choice([0, 0.05, 0.2])}}).line
    threads = [threading.Thread(target=meddle, args=(robot, chance.random(), ended)) for _ in range(3)]
    try:
        for thread in threads:
            thread.start()
        time.sleep(chance.random() * 0.01)
        with contextlib.suppress(ReplyError):  # An unconfirmed stop is still a stop.
            chance.choice(ways_out)(robot)
        time.sleep(0.003)
    finally:
        ended.set()
        for thread in threads:
            thread.join()


def assert_stopped(emulator, seed):
    assert emulator.heard[-1] == emulator.dialect.stop.line.strip(), (seed, emulator.heard[-8:])
    assert not emulator.moving and emulator.goal is None, seed


@pytest.mark.parametrize("model", ["khepera1", "khepera3"])
def test_many_lives_in_memory(model):
    wire = wired({"line": {"fault_rate": 1e-9}}, model=model)
    for seed in range(LIVES):
        one_life(in_memory(wire), wire, seed, [*EXITS, partial(by_ctrl_c_at_a_prompt, wire.emulator)])
        assert_stopped(wire.emulator, seed)
    assert wire.faults.total() > 10 and sum(b"-5" in line for line in wire.emulator.heard) > 40


@pytest.mark.parametrize("model", ["khepera1", "khepera3"])
def test_many_lives_with_a_guard(model):
    with TcpServer(wired({"line": {"fault_rate": 1e-9}}, model=model)) as server:
        for seed in range(LIVES // 4):
            one_life(server.port, server.wire, seed, [*EXITS, by_stop, partial(by_ctrl_c_at_a_prompt, server.emulator)])
            wait_until(lambda: not server._client)  # It has then read all that was sent.
            assert_stopped(server.emulator, seed)
