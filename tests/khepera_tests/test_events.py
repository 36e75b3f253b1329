"""Changes to the arena, and to the robot's place in it, during a run."""

import numpy as np
import pytest

import khepera
from khepera.errors import SettingsError
from khepera.settings.arena import Pose
from khepera.sim.world import World, build_unit

ROOM = {"size": [900, 600], "lamp": {"x": 850, "y": 300}}
START = {"start": {"x": 200, "y": 300, "heading": 0}}
DOOR = {"name": "door", "start": [400, 0], "end": [400, 600]}


def world_with(*events, count=1, **arena):
    robot = khepera.load_settings({"robot": {"wheels": {"slip": 0, "mismatch": 0, "lag": 0}}}).robot
    return World(khepera.load_arena(ROOM | {"events": list(events)} | arena), build_unit(robot, 0), count)


def drive(world, seconds, pulses=1000.0):  # 80 mm/s
    for _ in range(round(seconds * 10)):
        world.step(np.full((len(world.bodies), 2), pulses), 0.1)
    return world.positions[0]


def test_a_door_stops_the_robot_and_the_light_until_it_opens():
    world = world_with({"at": 5, "remove": "door"}, {"at": 1, "add": {"walls": [DOOR]}}, **START, count=3)
    drive(world, 4.9)
    assert world.bodies["touched"].all() and world.positions[:, 0] == pytest.approx(400 - 6 - 27.5, abs=0.1)
    assert world.proximity[:, 2].min() == 1023 and world.light.min() > 465
    assert drive(world, 3)[0] > 550 and world.light.min() < 440


def test_a_restart_brings_back_the_first_arena_and_the_same_run():
    post = {"x": 600, "y": 400, "radius": 20, "speed": 40}
    world, runs = world_with({"at": 1, "add": {"walls": [DOOR]}}, {"at": 1.5, "hold": 9}, posts=[post], count=5), []
    for _ in range(2):
        world.restart(4)
        assert not world.arena.walls
        drive(world, 2)
        runs.append(np.hstack([world.positions, world.proximity, world.bodies["wanderers"][:, 0]]))
    assert world.arena.walls and (runs[0] == runs[1]).all()


@pytest.mark.parametrize(
    "solid",
    [
        {"blocks": [{"name": "it", "x": 700, "y": 100, "size": [100, 80]}]},
        {"blocks": [{"name": "it", "outline": [[650, 60], [750, 60], [750, 140], [650, 140]]}]},
        {"posts": [{"name": "it", "x": 700, "y": 100, "radius": 40}]},
        {"walls": [{"name": "it", "start": [600, 100], "end": [800, 100], "thickness": 80}]},
    ],
)
def test_what_is_moved_onto_a_robot_pushes_it_aside(solid):
    world = world_with({"at": 1, "move": "it", "to": [200, 290]}, **START, **solid)
    assert drive(world, 0.9, 0.0).tolist() == [200, 300]
    assert np.hypot(*(drive(world, 0.1, 0.0) - [200, 300])) < 63 and 2 < world.clearances()[0] < 5
    assert world.geometry.clearances(np.array([700, 100]))[0] == 100


def test_the_lamp_moves_and_goes_out_and_the_day_brightens():
    world = world_with(
        {"at": 1, "move": "lamp", "to": [50, 300]},
        {"at": 2, "remove": "lamp"},
        {"at": 3, "daylight": {"counts": 100, "direction": 0}},
        {"at": 4, "room_light": 50},
        **START,
        count=200,
    )
    assert world.lamp_gaps()[0] == 650 - 27.5
    brightness = []
    for _ in range(4):
        drive(world, 1, 0.0)
        brightness.append((world.bodies["dark"] - world.light).mean(axis=0)[[2, 6]])
    assert world.lamp_gaps()[0] == 150 - 27.5 and brightness[0][1] > 200
    assert np.array(brightness[1:]) == pytest.approx(np.array([[0, 0], [100, 0], [150, 50]]), abs=2, rel=0.1)


def test_a_held_robot_counts_on_and_goes_nowhere():
    world = world_with({"at": 1, "hold": 2}, **START, tether={"x": 0, "y": 0})
    caught = drive(world, 1)
    assert (drive(world, 2) == caught).all() and not world.bodies["touched"][0]
    assert world.bodies["counter"][0] == pytest.approx([3000, 3000])
    assert drive(world, 0.1)[0] - caught[0] == pytest.approx(8, abs=0.5)


def test_a_carry_leaves_the_counters_alone():
    pose = {"x": 500, "y": 100, "heading": 90}
    world = world_with({"at": 1, "carry": pose}, {"at": 3, "carry": "anywhere"}, **START, count=30)
    assert drive(world, 2) == pytest.approx([500, 180])
    drive(world, 1)
    assert world.positions.std(axis=0).min() > 100 and world.bodies["counter"] == pytest.approx(3000)


def test_a_wandering_post_is_seen_and_runs_into_nothing():
    world = world_with(size=[400, 300], lamp=None, posts=[{"x": 200, "y": 150, "radius": 25, "speed": 60}], count=40)
    starts, quiet, places, seen = world.positions, world.proximity.copy(), [], np.zeros(40, bool)
    for _ in range(400):
        drive(world, 0.1, 0.0)
        places.append(world.bodies["wanderers"][:, 0, :2].copy())
        seen |= (world.proximity - quiet).max(axis=1) > 500
        assert (world.clearances() > 0).all()
    assert (world.positions == starts).all() and seen.mean() > 0.5
    assert world.geometry.clearances(np.array(places)).min() > 25
    assert np.median(np.linalg.norm(np.diff(places, axis=0), axis=2)) == pytest.approx(6)


def test_a_program_can_make_the_changes_for_single_robots():
    world = world_with(**START, count=2)
    world.put(Pose(x=300, y=100, heading=0), np.array([1]))
    world.hold(np.inf, np.array([0]))
    world.set_arena(khepera.load_arena({"size": [900, 600], "walls": [DOOR]}))
    drive(world, 2)
    assert world.positions == pytest.approx(np.array([[200, 300], [366.5, 100]]), abs=0.1)
    with pytest.raises(SettingsError, match=r"does not fit at \(410, 100\)"):
        world.put(Pose(x=410, y=100, heading=0))


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"hold": 2}, "missing required field `at`"),
        ({"at": 3}, "exactly one of: add, remove"),
        ({"at": 3, "hold": 2, "carry": "anywhere"}, "exactly one of"),
        ({"at": 3, "move": "door"}, "go together"),
        ({"at": 3, "carry": "away"}, 'takes "anywhere" or'),
        ({"at": 3, "hodl": 2}, "Did you mean 'events.hold'"),
        ({"at": 3, "remove": "dor"}, "event at 3 s .* named 'dor' at that time. Choose from: door, lamp"),
        ({"at": 3, "move": "lamp", "to": [2000, 0]}, "event at 3 s .* outside the arena"),
        ({"at": 3, "carry": {"x": 390, "y": 90, "heading": 0}}, "event at 3 s .* does not fit"),
        ({"at": 3, "add": {"posts": [{"x": 99, "y": 99, "radius": 9, "speed": 9}] * 5}}, "at most 4 posts"),
        ({"at": 3, "add": {"posts": [{"x": 400, "y": 99, "radius": 9, "speed": 9}]}}, "no room to wander"),
    ],
)
def test_a_bad_event_is_refused_before_the_run(event, message):
    with pytest.raises(SettingsError, match=message):
        world_with(event, walls=[DOOR])


def test_events_double_with_the_arena():
    events = [{"at": 1, "move": "lamp", "to": [50, 70]}, {"at": 2, "carry": {"x": 90, "y": 80, "heading": 10}}]
    moved, carried = khepera.load_arena(ROOM | {"doubles_over": 80, "events": events}).fitted_to(70).events
    assert (moved.at, moved.to, carried.carry) == (1, (100, 140), Pose(x=180, y=160, heading=10))


def test_events_reach_evaluate_and_the_port(tmp_path):
    path = tmp_path / "arena.toml"
    path.write_text("size = [500, 500]\nlamp = { x = 480, y = 480 }\nevents = [{ at = 1, room_light = 200 }]")
    khepera.collect(khepera.Connection(f"sim://{path}", unpaced=True), tmp_path / "log", steps=30, seed=0)
    darkest = khepera.load_log(tmp_path / "log").light.max(axis=1)
    assert darkest[0] > 450 and darkest[-1] < 330
    held = {"size": [500, 500], "lamp": {"x": 480, "y": 480}, "events": [{"at": 0.5, "hold": 100}]}
    scores = [
        khepera.evaluate("hand-written", arena=arena, trials=5).success for arena in (held | {"events": []}, held)
    ]
    assert scores == [1, 0]
