"""A Khepera IV on a table without walls, through the real driver and loop."""

import contextlib
import itertools
import math

import numpy as np
import pytest
from helpers import in_memory, unpaced, wired

import khepera
from khepera.errors import RobotError

FAST = 1200
TABLE = {"size": [600, 500], "walled": False, "lamp": {"x": 60, "y": 60}}
L_SHAPE = [[0, 0], [800, 0], [800, 350], [400, 350], [400, 700], [0, 700]]


class Script(khepera.Controller):
    def __init__(self, *moves):
        self.moves = itertools.cycle(moves)

    def act(self, observation):
        return next(self.moves)


class Table:
    def __init__(self, pose=None, settings=None, **arena):
        self.settings = khepera.load_settings(settings or {}, model="khepera4")
        table = {key: value for key, value in (TABLE | arena).items() if key != "size" or "outline" not in arena}
        wire = wired(settings or {}, arena=table, model="khepera4")
        self.emulator, self.port = wire.emulator, unpaced(in_memory(wire))
        if pose:
            self.put(*pose)

    def put(self, x, y, degrees):
        self.emulator.world.bodies[["x", "y", "heading"]] = x, y, math.radians(degrees)
        self.emulator.world.sense()

    def drive(self, steps, *moves):
        return khepera.drive(Script(*moves), self.port, steps=steps, settings=self.settings)

    @property
    def fallen(self):
        return self.emulator.world.bodies["fallen"][0]

    @property
    def way(self):
        return np.hypot(*np.diff(np.array(self.emulator.poses)[:, :2], axis=0).T).sum()


@pytest.mark.parametrize("arena", [{}, {"reflectance": 0.08}, {"outline": L_SHAPE}], ids=["pale", "dark", "L"])
def test_the_explorer_stays_on_the_table_and_keeps_moving(arena, tmp_path):
    table = Table(**arena)
    summary = khepera.collect(table.port, tmp_path / "log", steps=1000, seed=1, settings=table.settings)
    assert not table.fallen and table.way > 3000
    assert '"override":"edge"' in (tmp_path / "log").read_text() and "met an edge" in " ".join(summary.notices)


@pytest.mark.parametrize("speed", [FAST, -FAST])
def test_without_the_rule_it_falls(speed):
    table = Table((300, 250, 0), {"edges": False})
    table.drive(40, (speed, speed))
    assert table.fallen


@pytest.mark.parametrize(("period", "top_speed"), [(0.1, 80), (0.02, 1000), (0.25, 300), (1, 1000), (1, 8)])
def test_a_controller_cannot_drive_it_off_forwards_at_any_angle(period, top_speed):
    for degrees in (0, 20, 40, 60, 85):
        table = Table(
            (538 - 40 * math.cos(math.radians(degrees)), 100, degrees), {"period": period, "top_speed": top_speed}
        )
        summary = table.drive(round(2 / min(period, 0.1)), (FAST, FAST))
        assert not table.fallen and "met an edge" in " ".join(summary.notices)


@pytest.mark.parametrize("delayed", [False, True])
def test_only_wheels_that_obey_late_are_slowed_and_they_stop_in_time(delayed):
    for x in range(440, 448):  # The edge comes at each part of a step.
        table = Table((x, 250, 0), {"robot": {"wheels": {"delayed": delayed}}})
        summary = table.drive(30, (FAST, FAST))
        longest = np.diff([pose[0] for pose in table.emulator.poses]).max()
        assert not table.fallen and "met an edge" in " ".join(summary.notices)
        assert ("obey late" in " ".join(summary.notices)) == (longest < 7) == delayed


@pytest.mark.parametrize(
    "moves",
    [
        [(-FAST, -FAST)],
        [(-FAST, 0)],
        [(FAST, FAST)] * 5 + [(-FAST, -FAST)] * 9,
        [(60, 60), (-FAST, FAST), (-FAST, -90)],
    ],
    ids=["straight", "curved", "to and fro", "after turns"],
)
def test_nor_backwards(moves):
    table = Table((75, 250, 0))
    table.drive(300, *moves)
    assert not table.fallen


def test_it_may_reverse_over_ground_that_it_has_just_covered():
    table = Table((200, 250, 0))
    table.drive(40, *[(117, 117)] * 20, *[(-117, -117)] * 20)
    xs = [x for x, _, _ in table.emulator.poses]
    assert 40 < max(xs) - xs[-1] < 62


def test_wheels_that_slip_against_a_post_earn_no_way_back():
    table = Table((54, 250, 0), posts=[{"x": 165, "y": 250, "radius": 35}])
    assert table.drive(60, (FAST, FAST)).escapes and not table.fallen


@pytest.mark.parametrize("degrees", [-75, -60, -45, 0, 45, 60, 75])
def test_it_does_not_turn_on_the_spot_with_its_back_over_the_edge(degrees):
    angle = math.radians(degrees)
    table = Table((max(50 * math.cos(angle), 53.3 * abs(math.sin(angle))) + 1, 250, degrees))
    table.drive(80, (-FAST, FAST))
    assert not table.fallen and table.way > 20


@pytest.mark.parametrize("table", [{"pose": (545, 250, 0)}, {"reflectance": 0.0}], ids=["at the edge", "black"])
def test_a_robot_that_starts_without_a_floor_stands_and_says_why(table):
    table = Table(**table)
    with pytest.raises(RobotError, match=r"sees no floor.*edges = false"):
        table.drive(300, (FAST, FAST), (-FAST, -FAST), (-FAST, FAST))
    assert table.way == 0


def test_it_goes_on_once_it_has_been_moved():
    table = Table((545, 250, 0))

    class Waiting(Script):
        def act(self, observation):
            if len(table.emulator.poses) == 10:
                table.put(200, 250, 0)
            return super().act(observation)

    khepera.drive(Waiting((FAST, FAST)), table.port, steps=30, settings=table.settings)
    assert table.emulator.poses[-1][0] > 280


@pytest.mark.parametrize(
    ("table", "finding"),
    [
        ({"pose": (545, 250, 0)}, "Sensor 9, 10 sees no floor"),
        ({"reflectance": 0.047}, "so dark"),
        ({"pose": (300, 250, 0), "patches": [{"x": 320, "y": 308, "size": [30, 30], "reflectance": 0.3}]}, "Sensor 8"),
    ],
)
def test_the_doctor_judges_the_floor_sensors(table, finding):
    table = Table(**table)
    problems = " ".join(khepera.doctor(table.port, wheels=True).problems)
    assert finding in problems and "wheel does not turn" not in problems and not table.fallen


def test_the_doctor_says_what_to_watch_for_before_the_wheels_move():
    table, told = Table((300, 250, 0)), []

    def watcher(summary):
        table.emulator.tamper = lambda line, reply: told.append((table.emulator.moving, [*summary.notices])) or reply
        return contextlib.nullcontext()

    checkup = khepera.doctor(unpaced(table.port.port, watcher=watcher), seconds=0.1, wheels=True)
    first_move = [moving for moving, _ in told].index(True)
    assert "Watch the wheels" in " ".join(told[first_move - 80][1])
    assert "all four see the floor" in " ".join(checkup.facts) and "both turn as told" in " ".join(checkup.facts)


def test_the_doctor_says_that_a_khepera_iii_can_fall():
    checkup = khepera.doctor(unpaced(in_memory(wired(model="khepera3"))), seconds=0.5)
    assert "Nothing keeps this robot from falling" in " ".join(checkup.facts)
