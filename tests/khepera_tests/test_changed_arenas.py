"""The robot says that it has arrived only where it has, whatever has changed since it learned its map."""

import contextlib
from typing import NamedTuple

import numpy as np
import pytest
from helpers import in_memory, unpaced, wired

import khepera
from khepera.settings.arena import Pose
from learning.slam.readings import alignment

FLAT = {
    "size": [760, 520],
    "lamp": {"x": 710, "y": 470},
    "walls": [{"start": [460, 520], "end": [460, 160]}],
    "blocks": [{"x": 190, "y": 330, "size": [90, 70]}],
}
SHUT = FLAT | {"walls": [{"start": [460, 520], "end": [460, 0]}]}
DOOR_MOVED = FLAT | {"walls": [{"start": [460, 0], "end": [460, 360]}]}
EAST, WEST = 620 + 200j, 170 + 130j
STARTS = [(330, 420, 0), (90, 200, 100)]


class Learned(NamedTuple):
    policy: khepera.Policy
    turn: complex
    shift: complex

    def on_map(self, point):
        point = point * self.turn + self.shift
        return point.real, point.imag


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    wire, log, path, summaries = wired(arena=FLAT, model="khepera2"), tmp_path_factory.mktemp("flat") / "log", [], []

    def note_pose():
        path[summaries[0].steps :] = [complex(*wire.emulator.world.positions[0])]
        return ""

    port = unpaced(
        in_memory(wire), keys=note_pose, watcher=lambda summary: contextlib.nullcontext(summaries.append(summary))
    )
    khepera.collect(port, log, steps=3000, seed=0)
    policy = khepera.train(log)
    poses = khepera.load_agent(policy).poses_of(khepera.load_log(log))
    angle, shift = alignment(np.array(path[: len(poses)]), poses[:, :2] @ [1, 1j])
    return Learned(policy, np.exp(1j * angle), shift)


def robot_in(arena, start):
    return wired(arena=arena | {"start": dict(zip(("x", "y", "heading"), start, strict=True))}, model="khepera2")


def trip(learned, wire, to=None, person=lambda world: ""):
    """The summary, and where the robot really ended."""
    world = wire.emulator.world
    port = unpaced(in_memory(wire), keys=lambda: person(world) or "")
    summary = khepera.run(learned.policy, port, to=() if to is None else learned.on_map(to), steps=2400)
    return summary, complex(*world.positions[0])


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    "arena",
    [
        DOOR_MOVED,
        FLAT | {"lamp": {"x": 50, "y": 50}},
        FLAT | {"lamp": None},
        FLAT | {"daylight": {"counts": 25, "direction": 200}},
        FLAT | {"posts": [{"x": 560, "y": 110, "radius": 25}]},
    ],
    ids=["door moved", "lamp moved", "lamp off", "daylight", "new post"],
)
def test_it_reaches_a_point_in_an_arena_that_has_changed(flat, arena, start):
    summary, end = trip(flat, robot_in(arena, start), EAST)
    assert summary.outcome == "arrived" and abs(end - EAST) < 50


@pytest.mark.parametrize("lamp", [FLAT["lamp"], None])
def test_behind_a_shut_door_it_is_blocked_and_says_where(flat, lamp):
    summary, end = trip(flat, robot_in(SHUT | {"lamp": lamp}, STARTS[0]), EAST)
    assert summary.outcome == "blocked" and end.real < 460
    found = complex(*map(float, summary.reason.split("something new at ")[1].split()[0].strip(".,").split(",")))
    assert abs(found - complex(*flat.on_map(460 + 80j))) < 70


def test_in_another_arena_it_never_arrives_at_a_point(flat):
    other = {"outline": [[0, 0], [700, 0], [820, 380], [350, 640], [-90, 400]]}
    assert trip(flat, robot_in(other, STARTS[0]), EAST)[0].outcome in ("lost", "blocked")


def test_a_new_wall_is_remembered_for_the_session(flat):
    wire = robot_in(DOOR_MOVED, STARTS[1])
    with khepera.Navigator(flat.policy, unpaced(in_memory(wire))) as robot:
        trips = [robot.go_to(flat.on_map(goal)) for goal in (EAST, WEST, EAST)]
    assert [one.outcome for one in trips] == ["arrived"] * 3 and trips[2].steps < 250


def test_a_patch_of_sun_is_not_the_lamp(flat):
    sunlit = FLAT | {"sun_patches": [{"x": 330, "y": 130, "size": [220, 240], "counts": 450, "direction": 20}]}
    for start in STARTS:
        summary, end = trip(flat, robot_in(sunlit, start))
        assert summary.outcome == "arrived" and abs(end - (710 + 470j)) < 200


def test_a_sensor_that_is_stuck_at_bright_is_not_the_lamp(flat):
    wire, wavering = robot_in(FLAT, (600, 80, 90)), iter(np.random.default_rng(0).integers(44, 49, 10**4))

    def stick(line, reply):
        if line.startswith(b"O"):
            fields = reply.split(b",")
            return b",".join([*fields[:3], b"%d" % next(wavering), *fields[4:]])
        return reply

    wire.emulator.tamper = stick
    summary, end = trip(flat, wire)
    assert summary.outcome == "arrived" and abs(end - (710 + 470j)) < 200


def near_the_goal(action):
    """A person who acts once, when the robot is about to arrive."""
    done = []

    def person(world):
        if not done and abs(complex(*world.positions[0]) - EAST) < 180:
            done.append(True)
            return action(world)

    return person


def test_a_robot_that_is_held_in_the_light_does_not_arrive_meanwhile(flat):
    wire = robot_in(FLAT, (80, 440, 0))
    summary, end = trip(flat, wire, EAST, near_the_goal(lambda world: world.hold(4)))
    assert summary.outcome == "arrived" and abs(end - EAST) < 50


def test_a_carry_in_a_pause_is_not_ignored_in_the_dark(flat):
    keys = []

    def carry(world):
        keys.append(" ")
        world.put(Pose(x=300, y=120, heading=10))
        return " "

    once = near_the_goal(carry)
    wire = robot_in(FLAT | {"lamp": None}, STARTS[0])
    summary, end = trip(flat, wire, EAST, lambda world: keys.pop() if keys else once(world))
    assert summary.gaps and summary.outcome == "arrived" and abs(end - EAST) < 50


def test_it_keeps_out_of_a_zone_and_is_blocked_by_one_across_the_door(flat):
    def zoned(low, high):
        corners = (*flat.on_map(low), *flat.on_map(high))
        return khepera.places(flat.policy, keep_out=[corners])

    def path_of(policy, goal):
        wire, (x, y) = robot_in(FLAT, (90, 90, 0)), flat.on_map(90 + 90j)
        start = x, y, np.angle(flat.turn, deg=True)
        summary = khepera.run(policy, unpaced(in_memory(wire)), to=flat.on_map(goal), start=start, steps=2400)
        return summary, np.array(wire.emulator.poses)[:, :2]

    def trespasses(path):
        return ((path > [190, 0]) & (path < [300, 170])).all(axis=1).any()

    assert trespasses(path_of(flat.policy, EAST)[1])
    summary, path = path_of(zoned(190 + 0j, 300 + 170j), EAST)
    assert summary.outcome == "arrived" and not trespasses(path)
    summary, path = path_of(zoned(400 + 0j, 520 + 520j), EAST)
    assert summary.outcome == "blocked" and "keep-out" in summary.reason and path[:, 0].max() < 400


def test_a_trip_to_the_lamp_by_name_follows_it_when_it_has_moved(flat):
    scores = khepera.evaluate(
        flat.policy, khepera.load_arena(FLAT | {"lamp": {"x": 700, "y": 60}}), to="lamp", trials=6
    )
    assert scores.success == 1
