"""A program's session with the robot: it stays localised, stops between calls, and its log replays."""

import json
import math
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import command, in_memory, on_tcp, press_ctrl_c, python, unpaced, wait_until, wired
from msgspec.structs import replace

import khepera
from khepera.errors import KheperaError, MismatchError, SettingsError, StopRequested
from khepera.reports.review import DROVE, Review
from khepera.reports.text import run_summary
from khepera.reports.verdicts import log_verdict
from khepera.settings.arena import Pose
from learning.slam.readings import alignment

EXAMPLES = Path(__file__).parents[2] / "examples"
HOME, FOOD = (90, 90), (600, 90)


class Table:
    """A simulated robot whose true pose the test can see, in the frame of the policy's map."""

    def __init__(self, frame, **options):
        self.wire = wired(arena="rooms", **options)
        self.port, self.emulator, self._frame = unpaced(in_memory(self.wire)), self.wire.emulator, frame

    @property
    def pose(self):
        body, (angle, shift) = self.emulator.world.bodies[0], self._frame
        position = complex(body["x"], body["y"]) * np.exp(1j * angle) + shift
        return position.real, position.imag, math.degrees(body["heading"] + angle)

    def miss(self, point):
        return math.dist(self.pose[:2], point[:2])


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """The file of a policy for the rooms, and the turn and shift from the simulator's coordinates to its map's."""
    wire, folder, true = wired(arena="rooms"), tmp_path_factory.mktemp("rooms"), []
    port = unpaced(in_memory(wire), keys=lambda: true.append(complex(*wire.emulator.world.positions[0])) or "")
    khepera.collect(port, folder / "log", steps=4500, seed=0)
    found = khepera.load_agent(khepera.train(folder / "log", folder / "policy")).poses_of(
        khepera.load_log(folder / "log")
    )
    return folder / "policy", alignment(np.array(true[:4000]), found[:4000, :2] @ [1, 1j])


@pytest.fixture(scope="module")
def policy(mapped):
    return mapped[0]


@pytest.fixture(scope="module")
def frame(mapped):
    return mapped[1]


@pytest.fixture(scope="module")
def places(frame):
    points = (np.array([HOME, FOOD]) @ [1, 1j]) * np.exp(1j * frame[0]) + frame[1]
    return [(round(point.real), round(point.imag)) for point in points]


def replays_exactly(log, policy):
    result = khepera.replay(log, policy)
    return result.own_policy and result.agreed == result.compared > 20


def test_a_mission_stays_localised_and_replays(policy, frame, places, tmp_path):
    table, seen = Table(frame), []
    with khepera.Navigator(policy, table.port, log=tmp_path / "log") as robot:
        assert robot.pose.radius == math.inf and np.ptp(robot.belief, axis=0).min() > 200
        for place in places:
            trip = robot.go_to(place, progress=lambda trip: seen.append((trip.distance_left, len(robot.path))))
            assert trip.outcome == "arrived" and table.miss(place) < 50 and not table.emulator.moving
            assert table.miss(robot.pose) < robot.pose.radius < 80 and robot.pose.is_sure
        left, points = np.array(seen[-trip.steps :]).T
        assert left[0] > 300 > 40 > left[-1] and points[0] > 10
        robot.set_led(1, True)
        assert robot.wait(0.5).steps == 5
        assert robot.drive(lambda seen: (-3, 3), steps=7).outcome == "finished"
        assert abs(math.remainder(robot.pose.heading - table.pose[2], 360)) < 12 and robot.pose.is_sure
        assert robot.go_to(places[0], steps=10).outcome == "timed out"
        robot.set_pose(*table.pose)
        assert robot.go_to("lamp").outcome == "arrived" and not len(robot.changes.new)
    assert not any(table.emulator.touches) and not khepera.load_log(tmp_path / "log").pauses.any()
    assert replays_exactly(tmp_path / "log", policy)
    review = Review(log := khepera.load_log(tmp_path / "log"), khepera.load_agent(policy), DROVE)
    first, second, _ = np.flatnonzero(review.arrivals)
    bearings = review.reasoning.bearings[: second + 1]  # The report explains each trip by its own goal.
    sharp = np.flatnonzero((np.abs(bearings) > 60) & ~log.overrides[: second + 1])
    assert np.isnan(bearings[[first, second]]).all() and sharp.max() > first
    assert (np.sign(np.diff(log.speeds[sharp])[:, 0]) == np.sign(bearings[sharp])).all()


def test_errors_in_the_users_code_stop_the_wheels_and_the_session_goes_on(policy, frame, places, tmp_path):
    table = Table(frame)

    def interrupt(trip):
        if trip.steps == 9:
            raise KeyboardInterrupt

    def faulty(seen):
        return (5, 4) if robot.seconds < 1.5 else 1 / 0

    with khepera.Navigator(policy, table.port, log=tmp_path / "log") as robot:
        for error, call in [
            (KeyboardInterrupt, lambda: robot.go_to(places[0], progress=interrupt)),
            (ZeroDivisionError, lambda: robot.drive(faulty)),
            (KheperaError, lambda: robot.go_to(places[0], progress=lambda trip: robot.wait(1))),
        ]:
            with pytest.raises(error):
                call()
            assert not table.emulator.moving
        assert robot.go_to(places[1], progress=lambda trip: robot.cancel()).outcome == "cancelled"
        assert robot.go_to(places[1]).outcome == "arrived" and table.miss(places[1]) < 50
    with pytest.raises(KheperaError, match="closed"):
        robot.wait(1)
    assert replays_exactly(tmp_path / "log", policy)


def test_the_guard_stops_a_slow_callback_and_lets_a_program_think_between_calls(tmp_path):
    with on_tcp() as server, khepera.Navigator(None, server.port, log=tmp_path / "log") as robot:
        emulator, moving = server.wire.emulator, []

        def dawdle(trip):
            if trip.steps == 2:
                time.sleep(0.9)
                moving.append(emulator.moving)
                robot.set_led(1, True)

        robot.drive(lambda seen: (2, -2), steps=4, progress=dawdle)
        time.sleep(0.6)
        assert moving == [False] and not emulator.moving
        threading.Timer(0.2, robot.cancel).start()
        assert robot.wait(math.inf).outcome == "cancelled"
        khepera.stop(server.port)
        with pytest.raises(StopRequested):
            robot.wait(1), robot.wait(1)
    gaps = [json.loads(line).get("gap") for line in (tmp_path / "log").read_text().splitlines()]
    assert [gap for gap in gaps if gap in ("frozen", "stood", "pause")] == ["frozen", "stood"]


def test_ctrl_c_stops_the_wheels_and_a_program_that_catches_it_goes_on():
    code = """
import sys, khepera
with khepera.Navigator(None, sys.argv[1]) as robot:
    try:
        robot.drive(lambda seen: (2, -2))
    except KeyboardInterrupt:
        print("caught", flush=True)
    input()
    print(robot.drive(lambda seen: (2, -2), steps=2).outcome)
"""
    with on_tcp() as server, python(code, server.port) as process:
        wait_until(lambda: server.wire.emulator.moving)
        press_ctrl_c(process)
        assert process.stdout.readline() == "caught\n" and not server.wire.emulator.moving
        assert process.communicate("\n", timeout=30) == ("finished\n", "")


def test_without_a_map_the_pose_goes_by_odometry():
    table = Table((0, 0), seed=1)

    class HalfCircle(khepera.Controller):
        def act(self, seen):
            self.outcome = "round" * (math.remainder(seen.pose.heading - start[2], 360) < -20)
            return 1, 4

    with khepera.Navigator(None, table.port, start := table.pose) as robot:
        assert len(robot.observation.proximity) == 8 and robot.battery is None
        assert robot.drive(HalfCircle(), steps=300).outcome == "round"
        assert table.miss(robot.pose) < robot.pose.radius < 20 < table.miss(start) and not robot.pose.is_sure
        with pytest.raises(MismatchError, match="no map"):
            robot.go_to((100, 100))


def test_a_long_session_is_not_taken_for_a_run_that_gets_nowhere(policy, frame, places):
    with khepera.Navigator(policy, Table(frame).port) as robot:
        assert robot.wait(100).outcome == "finished"
        assert {robot.go_to(place).outcome for place in places * 2} == {"arrived"}


def test_new_places_are_taken_over_and_another_map_is_refused(policy, frame, places, tmp_path):
    old = khepera.load_policy(policy)
    named = khepera.load_policy(policy)
    named.metadata.facts["places"]["names"] = {"food": list(places[1])}
    with khepera.Navigator(old, Table(frame).port, log=tmp_path / "log") as robot:
        robot.go_to(places[0])
        with pytest.raises(SettingsError, match="no place 'food'"):
            robot.go_to("food")
        pose, robot.policy = robot.pose, named
        assert robot.pose == pose and robot.go_to("food").outcome == "arrived"
        with pytest.raises(MismatchError, match="this session's map"):
            robot.policy = khepera.Policy(old.metadata, old.arrays | {"place_ground": old.arrays["place_ground"][::-1]})
    assert replays_exactly(tmp_path / "log", old)


@pytest.mark.parametrize("to", ["point", "lamp"])
def test_a_start_is_used_recorded_and_checked(policy, frame, places, tmp_path, to):
    goal = {"to": places[1]} if to == "point" else {}
    table = Table(frame, seed=2)
    assert khepera.run(policy, table.port, start=table.pose, log=tmp_path / "log", **goal).outcome == "arrived"
    assert replays_exactly(tmp_path / "log", policy)
    misled = Table(frame, seed=2)
    assert khepera.run(policy, misled.port, start=(*places[1], 0), **goal).outcome == "arrived"
    assert misled.miss(table.pose) < (70 if goal else 200)


@pytest.mark.parametrize(
    "bad", [{"start": "1,2"}, {"start": "nan,2,3"}, {"start": (-900, 0, 0)}, {"to": ["lamp", "x"]}]
)
def test_bad_poses_and_names_are_refused_before_the_robot_is_called(policy, tmp_path, bad):
    wire = wired()
    with pytest.raises(SettingsError):
        khepera.run(policy, unpaced(in_memory(wire)), log=tmp_path / "log", **bad)
    assert not wire.emulator.heard and not (tmp_path / "log").exists()


def test_a_trip_that_fails_says_why_once_and_exits_with_an_error(policy, places, tmp_path):
    (dark := tmp_path / "dark.toml").write_text("size = [600, 600]\n")
    result = command("run", policy, "--port", f"sim://{dark}", "--unpaced", "--log", tmp_path / "log", expect=1)
    assert log_verdict(Review(khepera.load_log(tmp_path / "log"))).headline.startswith("Gave up")
    assert result.stdout.startswith(("Blocked", "Lost")) and result.stderr.count("Error: ") == 1
    assert (result.stdout + result.stderr).count(result.stderr.partition("Error: ")[2][:25]) == 1
    to = "--to={},{}".format(*places[0])
    facts = json.loads(
        command("run", policy, "--port=sim://corner", "--unpaced", to, "--steps=5", "--json", expect=1).stdout
    )
    assert (facts["outcome"], facts["steps"]) == ("timed out", 5) and "has not reached" in facts["reason"]


@pytest.mark.parametrize("to", [False, True])
def test_a_run_with_a_place_named_in_a_pause_replays_exactly(policy, places, tmp_path, to):
    keys = iter([""] * 10 + ["1 ", "2", "3", " "])
    port = unpaced("sim://corner?seed=1", keys=lambda: next(keys, ""))
    khepera.run(policy, port, log=tmp_path / "log", to=places if to else (), steps=60)
    assert '"override":"pause"' in (tmp_path / "log").read_text() and replays_exactly(tmp_path / "log", policy)


def test_a_trial_that_is_given_up_is_judged_like_any_other(tmp_path):
    class Lost(khepera.Controller):
        def act(self, seen):
            self.outcome, self.reason = "lost", "It is dark."
            return 0, 0

    reasons = []
    operator = SimpleNamespace(place=lambda *_: True, judge=lambda summary: reasons.append(summary.reason) or "arrived")
    (standing,) = khepera.trials([Lost], unpaced("sim://corner"), tmp_path, operator, starts=1, rounds=2)
    assert reasons == ["It is dark."] * 2 and (standing.trials, standing.seconds) == (2, None)


def test_a_controller_that_arrives_somewhere_else_is_not_said_to_be_at_the_lamp():
    class There(khepera.Controller):
        def act(self, seen):
            self.outcome = "arrived"
            return 0, 0

    for job in (khepera.run, khepera.drive):
        assert run_summary(job(There(), unpaced("sim://corner"))).startswith("Arrived after 1 step")


def floor_along_walls(path):
    """In squares of 50 mm."""
    squares = np.column_stack([path.x, path.y])[path.clearance < 45] // 50
    return 0 if path.touched.any() else len(np.unique(squares, axis=0))


def returned_home(path):
    away = path.distance_to(*HOME)
    return away.max() > 250 and away[-1] < 100


def loads_carried(path):
    changes = np.flatnonzero(np.diff(path.leds[:, 1])) + 1
    taken, dropped = path.distance_to(*FOOD)[changes[::2]], path.distance_to(*HOME)[changes[1::2]]
    return np.sum((taken[: len(dropped)] < 60) & (dropped < 60))


@pytest.fixture(scope="module")
def grade(policy, places, tmp_path_factory):
    named = tmp_path_factory.mktemp("exercises") / "policy"
    named.write_bytes(policy.read_bytes())
    khepera.places(named, add=dict(zip(("home", "food"), places, strict=True)))
    arena = replace(khepera.load_arena("rooms"), start=Pose(x=HOME[0], y=HOME[1], heading=0))
    return lambda script, judge, seed=1: khepera.grade(script, judge, arena, arguments=[named, "--unpaced"], seed=seed)


@pytest.fixture(scope="module")
def wandering(grade, tmp_path_factory):
    """The true path of the null, which wanders as in the second exercise, and switches its LED at random."""
    script = tmp_path_factory.mktemp("null") / "null.py"
    mission = """
with khepera.Navigator(None, port) as robot:
    for lap in range(12):
        robot.drive(wander, steps=100)
        robot.set_led(1, lap % 2 == 0)
"""
    script.write_text((EXAMPLES / "return_home.py").read_text().partition("with khepera.")[0] + mission)
    result = grade(script, returned_home)
    assert result.ending == "finished", result.output
    return result.path


@pytest.mark.parametrize(
    ("name", "judge", "pass_mark"),
    [("follow_walls", floor_along_walls, 55), ("return_home", returned_home, 1), ("carry_food", loads_carried, 10)],
)
def test_an_exercise_passes_where_a_wanderer_fails(grade, wandering, name, judge, pass_mark):
    result = grade(EXAMPLES / f"{name}.py", judge)
    assert result.ending != "failed", result.output
    assert result.mark >= pass_mark > judge(wandering)
