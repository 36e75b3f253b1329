"""Trips are scored by the truth, and a teacher's function can mark a policy or a whole script."""

import cmath
import json

import msgspec
import numpy as np
import pytest
from helpers import command

import khepera
from khepera.errors import MismatchError
from khepera.evaluation.judges import TrialStep
from khepera.evaluation.trips import OUTCOMES, Course, OnTrips
from khepera.sim.world import World, build_unit

CORNER = khepera.load_arena("corner")


@pytest.fixture(scope="module")
def goal(policy):
    """A point on the map that is off its middle both ways."""
    spots = khepera.load_agent(policy).arena_map.planner.spots
    return round(np.quantile(spots.real, 0.25)), round(np.quantile(spots.imag, 0.75))


def course_in(arena, policy, *places):
    return Course(khepera.load_agent(policy), places, khepera.load_arena(arena), 27.5)


def test_trips_are_right_more_often_than_the_null(policy, goal, tmp_path):
    arguments = "--to", "{},{}".format(*goal), "--to", "lamp", "--trials", 12, "--picture", tmp_path / "trips.png"
    score = json.loads(command("evaluate", policy, *arguments, "--json").stdout)
    assert score["success"] > 0.9 > score["null"]["success"] and score["failures"]["false"] == 0 < score["sct"]


def test_the_goal_is_found_in_any_frame(policy, goal, tmp_path):
    def moved(x, y):
        point = complex(x, y) * cmath.exp(2j) - 3000
        return point.real, point.imag

    lamp = dict(zip("xy", moved(CORNER.lamp.x, CORNER.lamp.y), strict=True))
    turned = {"outline": [moved(*corner) for corner in CORNER.corners], "lamp": lamp}
    (plain,), (other,) = (course_in(arena, policy, goal).stops for arena in (CORNER, turned))
    assert other.point == pytest.approx(moved(*plain.point), abs=5)
    for name in ("plan.toml", "map.yaml"):
        khepera.export(policy, tmp_path / name)
        assert tuple(course_in(tmp_path / name, policy, goal).stops[0].point) == goal
    with pytest.raises(MismatchError, match="not those of this arena"):
        khepera.evaluate(policy, {"size": [1500, 400]}, to=goal)


def test_each_ending_of_a_trip_has_its_word(policy, goal):
    (x, y), plan = goal, khepera.load_agent(policy).arena_map.plan()
    fenced = khepera.places(khepera.load_policy(policy), keep_out=[(x + 150, y - 30, x + 250, y + 30)]).policy
    cases = [
        (49, "arrived", "right"),
        (51, "arrived", "wide"),
        (101, "arrived", "false"),
        (0, "blocked", "blocked"),
        (0, "lost", "lost"),
        (200, "", "trespassed"),
        (0, "", None),
    ]
    misses, said, words = zip(*cases, strict=True)
    world, said = World(plan, build_unit(khepera.load_settings().robot, 0), len(cases)), np.array(said)
    judge = OnTrips(world, course_in(plan, fenced, goal), None)
    straight = np.hypot(*(world.positions - goal).T) - 50
    assert straight.min() > 150 and 0.99 < np.median(judge.to_go / straight) < 1.3
    world.bodies["x"], world.bodies["y"] = x + np.array(misses), y
    verdicts = judge.verdicts(np.arange(len(cases)), TrialStep(1, None, 10, said == "arrived", said != "", said))
    assert tuple(OUTCOMES[verdict] if verdict >= 0 else None for verdict in verdicts) == words


def test_a_function_judges_the_true_path_of_each_trial():
    paths = []

    def nearest(path):
        paths.append(path)
        return path.distance_to(CORNER.lamp.x, CORNER.lamp.y).min() < 150

    long, short = (khepera.evaluate("hand-written", judge=nearest, steps=steps, trials=5) for steps in (600, 5))
    assert (long.success, short.success) == (1, 0) and [row["mark"] for row in long] == [1] * 5
    assert "mean mark" in str(long) and np.array_equal(np.c_[paths[-1].x, paths[-1].y], short.trials.paths[-1])
    assert max(path.time[-1] for path in paths[:5]) < 60 and paths[-1].time[-1] == pytest.approx(0.5)
    with pytest.raises(MismatchError, match="one number"):
        khepera.evaluate("hand-written", judge=lambda path: path.touched, steps=2, trials=1)


@pytest.mark.parametrize(("steps", "ending"), [("10", "finished"), ("1000000000", "timed out"), ("ten", "failed")])
def test_a_script_is_graded_by_what_its_robot_did(tmp_path, steps, ending):
    (script := tmp_path / "student.py").write_text(
        "import sys, khepera\n"
        "with khepera.Khepera(sys.argv[2]) as robot:\n"
        "    robot.set_led(1, True)\n"
        "    for step in range(int(sys.argv[1])):\n"
        "        robot.set_speeds(10, 10)\n"
    )
    arena = msgspec.structs.replace(CORNER, start=khepera.settings.arena.Pose(x=100, y=100, heading=90))
    result = khepera.grade(script, lambda path: path.y[-1] - 100, arena, arguments=[steps], seconds=20)
    assert result.ending == ending and ("ValueError" in result.output) == (ending == "failed")
    if ending == "timed out":
        assert result.path.time[-1] == pytest.approx(20) and result.path.touched.any()
    else:
        assert result.mark == pytest.approx(80 * (ending == "finished"), abs=10) and result.path.leds[-1, 1]


def test_a_navigators_mission_is_graded(policy, tmp_path):
    (script := tmp_path / "student.py").write_text(
        "import sys, khepera\n"
        "with khepera.Navigator(sys.argv[1], khepera.Connection(sys.argv[2], unpaced=True)) as robot:\n"
        "    print(robot.go_to('lamp').outcome)\n"
        "    robot.set_led(0, True)\n"
    )

    def lit_at_the_lamp(path):
        return path.leds[:, 0].any() and path.distance_to(CORNER.lamp.x, CORNER.lamp.y)[path.leds[:, 0]].max() < 130

    result = khepera.grade(script, lit_at_the_lamp, arguments=[policy])
    assert (result.mark, result.ending, result.output.strip()) == (1, "finished", "arrived")


def test_a_visit_to_the_lamp_does_not_cut_the_next_one_short(policy, goal):
    assert khepera.evaluate(policy, to=["lamp", goal, "lamp"], trials=8).success == 1
