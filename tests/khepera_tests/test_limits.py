"""The limits that the loop sets to every controller."""

import json
import math
import time

import numpy as np
import pytest
from helpers import in_memory, unpaced, wired

import khepera
from khepera.api.connecting import connect
from khepera.errors import MismatchError
from khepera.runtime.rules import held_to
from khepera.runtime.supervisor import Expectations, GotNowhere

OPEN_FLOOR = {"size": [1000, 1000], "lamp": {"x": 500, "y": 500, "power": 3.0}}
DARK = {"size": [500, 450], "lamp": {"x": 480, "y": 430, "power": 0.0}}


class Always(khepera.Controller):
    def __init__(self, *speeds):
        self.speeds = speeds

    def act(self, observation):
        return self.speeds


class Bouncer(khepera.Controller):
    """Always turns the same way from a wall."""

    def act(self, observation):
        return (-10, 10) if max(observation.proximity[1:5]) > 200 else (10, 10)


def most_turns(wire):
    headings = np.array(wire.emulator.poses)[:, 2]
    return np.abs(headings - headings[0]).max() / math.tau


def overrides(log):
    return [json.loads(line).get("override") for line in log.read_text().splitlines()[1:]]


def test_a_controller_is_held_to_the_top_speed_and_keeps_its_curve(tmp_path):
    wire, settings = wired(), khepera.load_settings({"top_speed": 48})
    summary = khepera.drive(Always(45, 90), unpaced(in_memory(wire)), steps=5, log=tmp_path / "log", settings=settings)
    assert wire.emulator.heard.count(b"D,3,6") == 5
    assert overrides(tmp_path / "log") == ["speed"] * 5
    assert len(summary.notices) == 1 and "48 mm/s" in summary.notices[0]
    assert held_to((-3000, 0), 10) == (-10, 0) and held_to((7, -10), 10) == (7, -10)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_controller_that_circles_is_unwound_unless_there_is_no_tether(tmp_path, swapped):
    wheels = {"robot": {"wheels": {"swapped": swapped}}}
    tied, free = wired(wheels), wired(wheels)
    khepera.drive(Always(-8, 8), unpaced(in_memory(tied)), steps=400, log=tmp_path / "log")
    khepera.drive(Always(-8, 8), unpaced(in_memory(free)), steps=400, settings=khepera.load_settings({"tether": False}))
    assert most_turns(tied) < 3 and most_turns(free) > 14
    assert set(overrides(tmp_path / "log")) == {None, "tether"}


@pytest.mark.parametrize("arena", ["corner", OPEN_FLOOR, DARK])
def test_the_tether_holds_with_unequal_wheels_and_round_a_lamp(arena):
    wire = wired(arena=arena)
    wire.emulator.world.bodies["wheel_size"] = (0.96, 1.04) if arena == "corner" else (0.995, 1.005)
    khepera.drive(Bouncer(), unpaced(in_memory(wire)), steps=4500 if arena == "corner" else 2000)
    assert 1.5 < most_turns(wire) < 3


def test_a_robot_that_is_told_to_stand_is_not_unwound():
    class SpinsThenStands(khepera.Controller):
        stands = False

        def act(self, observation):
            self.stands |= observation.speeds == (10, -10)
            return (0, 0) if self.stands else (-10, 10)

    wire = wired()
    khepera.drive(SpinsThenStands(), unpaced(in_memory(wire)), steps=100)
    assert wire.emulator.heard.count(b"D,10,-10") == 1


@pytest.mark.parametrize(
    ("controller", "expected", "cause", "fewest_steps"),
    [
        (Bouncer(), Expectations(needs_light=True, goals=1), "No light seen", 1500),
        (Bouncer(), Expectations(goals=1), "has not arrived", 3000),
        (Always(-10, 10), Expectations(goals=1), "one spot", 600),
    ],
)
def test_a_run_that_gets_nowhere_ends_but_a_long_way_in_shadow_does_not(controller, expected, cause, fewest_steps):
    wire = wired(arena=DARK)
    with pytest.raises(GotNowhere, match=cause), connect(unpaced(in_memory(wire)), None) as session:
        session.expectations = expected
        session.run(controller, None, command="drive")
    assert len(wire.emulator.poses) > fewest_steps and not wire.emulator.moving


def test_unpaced_is_refused_on_a_robot_that_runs_by_the_clock(tmp_path):
    wire, last = wired(), [time.monotonic(), 0.0]

    def by_the_clock(line, reply):
        now = time.monotonic()
        last[:] = now, last[1] + (now - last[0]) * 100 * wire.emulator.speeds[0]
        return b"h,%d,%d\r\n" % (last[1], last[1]) if line == b"H" else reply

    wire.emulator.tamper = by_the_clock
    with pytest.raises(MismatchError, match="--unpaced"):
        khepera.drive(Always(6, 6), unpaced(in_memory(wire)), steps=50, log=tmp_path / "log")
    assert not (tmp_path / "log").exists() and not wire.emulator.moving


def test_a_digit_names_a_place_even_in_a_pause(tmp_path):
    keys = iter(["", "3", "", " ", "7", " ", "", "q"])
    khepera.drive(Always(2, 2), unpaced("sim://corner", keys=keys.__next__), log=tmp_path / "log")
    assert khepera.load_log(tmp_path / "log").places == {1: "3", 3: "7"}


def test_a_controller_that_returns_no_speeds_is_named():
    with pytest.raises(TypeError, match=r"Always\.act must return two wheel speeds"):
        khepera.drive(Always(5), unpaced("sim://corner"))
