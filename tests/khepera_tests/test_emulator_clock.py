"""The emulator follows the clock for outside clients, and steps for one that is unpaced."""

import time

import numpy as np
import pytest
from helpers import WatchedEmulator, on_tcp, unpaced

import khepera

NO_LAG = {"robot": {"wheels": {"lag": 0}}}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def travel(emulator, clock, interval, seconds=1.0):
    start = emulator.counters()[1]
    for _ in range(round(seconds / interval)):
        emulator.receive(b"D,-2,2\n")
        clock.now += interval
    emulator.receive(b"D,0,0\n")
    return emulator.counters()[1] - start


@pytest.mark.parametrize("interval", [0.001, 0.02, 0.1, 0.25, 1.0])
def test_the_way_depends_on_the_time_and_not_on_the_commands(interval):
    clock = Clock()
    assert travel(WatchedEmulator(NO_LAG, clock=clock), clock, interval) == pytest.approx(200, abs=1)


def test_delayed_wheels_are_a_period_late_however_often_they_are_told():
    clock = Clock()
    emulator = WatchedEmulator({"robot": {"wheels": {"lag": 0, "delayed": True}}}, clock=clock)
    assert travel(emulator, clock, 0.01) == pytest.approx(180, abs=3)


@pytest.mark.parametrize(("ending", "silence"), [(b"D,000,00\n", 0), (b"", 3)], ids=["asked", "died"])
def test_stepping_lasts_as_long_as_its_client(ending, silence):
    clock = Clock()
    emulator = WatchedEmulator(NO_LAG, clock=clock)
    assert emulator.receive(b"D,00,000\n") == b"d\r\n"
    assert travel(emulator, clock, 0.02) == 1000
    emulator.receive(ending)
    clock.now += silence
    assert travel(emulator, clock, 0.02) == pytest.approx(200, abs=1)


class Spin(khepera.Controller):
    def __init__(self, clock):
        self.clock, self.steps = clock, 0

    def act(self, observation):
        self.steps += 1
        if self.steps == 20:  # It hangs for longer than stepping lasts.
            time.sleep(0.5)
            self.clock.now += 3
        return -2, 2


@pytest.mark.parametrize("ours", [True, False], ids=["ours", "one that knows only stepping"])
def test_an_unpaced_run_gets_one_period_for_each_command(tmp_path, ours):
    clock = Clock()
    with on_tcp(NO_LAG, clock=clock if ours else None) as server:
        if not ours:
            server.emulator.stepping_requests.clear()
        khepera.drive(Spin(clock), unpaced(server.port), steps=60, log=tmp_path / "log")
    log = khepera.load_log(tmp_path / "log")
    sound = ~log.gaps[1:]
    assert sound.sum() > 50 and (np.diff(log.counters, axis=0) == 10 * log.speeds[:-1])[sound].all()
    assert travel(server.emulator, clock, 0.02) == pytest.approx(200 if ours else 1000, abs=1)
