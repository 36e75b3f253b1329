import time

import numpy as np
import pytest
from helpers import in_memory, unpaced, wired

import khepera
from khepera.runtime.timing import Pacer


class Steady(khepera.Controller):
    def __init__(self, each_step=lambda: None):
        self.each_step = each_step

    def act(self, observation):
        self.each_step()
        return -3, 3


class FakeTime:
    now = 0.0

    def sleep(self, seconds):
        self.now += seconds + 0.003  # Sleep always overshoots.


def test_oversleeping_does_not_add_up():
    time = FakeTime()
    pacer = Pacer(0.1, lambda: time.now, time.sleep)
    assert sum(pacer.wait() for _ in range(1001)) == 0
    assert time.now == pytest.approx(100.003)


def test_missed_ticks_are_skipped_and_counted():
    time = FakeTime()
    pacer = Pacer(0.1, lambda: time.now, time.sleep)
    pacer.wait()
    time.now += 0.35
    assert (pacer.wait(), time.now) == (3, pytest.approx(0.403))
    assert (pacer.wait(), time.now) == (0, pytest.approx(0.503))


def test_each_step_reads_then_sends_one_command_and_is_logged_before_the_next(server, tmp_path):
    logged = []
    path = tmp_path / "log"
    khepera.drive(Steady(lambda: logged.append(len(khepera.load_log(path)))), unpaced(server.port), steps=4, log=path)
    heard = b" ".join(server.emulator.heard)
    assert b"N O H D,-3,3 " * 4 + b"D,0,0" in heard
    assert logged == [0, 1, 2, 3]


def test_a_failing_controller_stops_the_wheels(server):
    steps = iter(range(3))
    with pytest.raises(StopIteration):
        khepera.drive(Steady(lambda: next(steps)), unpaced(server.port))
    assert b"D,-3,3" in server.emulator.heard and not server.emulator.moving


def test_keys_mark_pause_and_finish(server, tmp_path):
    moving_in_pause = []

    def presses():
        yield from ["", "+", "x", "-", " "]
        moving_in_pause.append(server.emulator.moving)
        yield from ["+", " ", "", "", "q"]

    connection = unpaced(server.port, keys=presses().__next__)
    summary = khepera.drive(Steady(), connection, log=tmp_path / "log")
    log = khepera.load_log(tmp_path / "log")
    assert log.marks.tolist() == [0, 1, 0, -1, 0, 0]
    assert log.gaps.tolist() == [False] * 4 + [True, False]
    assert moving_in_pause == [False] and summary.outcome == "stopped by key"


HIGH_FLOORS = {"robot": {"proximity": {"floor": [200, 350]}}}
DARK_WALLS = {"robot": {"proximity": {"strength": 60}}}


@pytest.mark.parametrize(
    ("model", "arena", "settings", "most_touching"),
    [
        ("khepera1", "corner", {}, 0.002),
        ("khepera2", "posts", {}, 0.02),
        ("khepera2", "corner", {"robot": {"wheels": {"swapped": True, "delayed": True}}}, 0.03),
        ("khepera1", "corner", {"robot": {"wheels": {"mismatch": 0.1}}}, 0.002),
        ("khepera1", "corner", "genov", 0.002),
        ("khepera1", "corner", HIGH_FLOORS, 0.01),
        ("khepera2", "corner", DARK_WALLS, 0.08),
    ],
)
def test_the_explorer_needs_nobody(tmp_path, model, arena, settings, most_touching):
    wire, chosen = wired(settings, model=model, arena=arena), khepera.load_settings(settings)
    khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", steps=4500, seed=1, settings=chosen)
    x, y, heading = np.array(wire.emulator.poses).T
    lamp = wire.emulator.world.lamp
    assert np.mean(wire.emulator.touches) <= most_touching
    assert np.abs(heading - heading[0]).max() < 3 * 2 * np.pi
    assert np.mean(np.hypot(x - lamp[0], y - lamp[1]) < 150) < 0.2
    assert (np.histogram2d(x, y, 4, [[0, 600]] * 2)[0] > 0).sum() >= 12
    at_a_wall = np.minimum.reduce([x, y, 600 - x, 600 - y]) < 70
    assert np.count_nonzero(np.diff(at_a_wall)) > 10
    assert np.abs(khepera.load_log(tmp_path / "log").speeds).max() == 10


def test_uniform_exploration_draws_its_three_actions_evenly(tmp_path):
    khepera.collect(
        unpaced("sim://corner"), tmp_path / "log", steps=6000, seed=0, settings=khepera.load_settings("genov")
    )
    speeds = khepera.load_log(tmp_path / "log").speeds
    counts = np.unique(speeds[speeds.sum(axis=1) >= 0], axis=0, return_counts=True)[1]
    assert counts / counts.sum() == pytest.approx([1 / 3] * 3, abs=0.05)


def test_a_run_takes_an_open_robot_and_leaves_it_fit_for_use(server):
    with khepera.Khepera(server.port) as robot:
        assert khepera.run("hand-written", robot, steps=2).steps == 2 and not server.emulator.moving
        robot.set_speeds(3, 3)
        time.sleep(0.6)  # The guard would stop a loop that stood still for so long.
        assert server.emulator.moving and len(robot.proximity()) == 8
