"""Maps from sensors unlike the presets', and from recordings that went wrong, with what `train` says of them."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pytest
from helpers import in_memory, record, unpaced, wired
from msgspec.structs import replace
from scipy import ndimage

import khepera
from khepera.agents.loading import new_agent
from khepera.agents.places.agent import Kohonen
from khepera.errors import TrainingError
from khepera.navigation.exploring.explorer import Explorer
from khepera.navigation.map import readings_of, senses_of
from khepera.navigation.mapping import Surveyed, survey
from khepera.perception.calibration import calibrate
from khepera.perception.odometry import Odometer
from khepera.perception.senses import Cues
from khepera.robot.dialects import dialect_named
from khepera.sim.geometry import Geometry
from khepera.tasks.dataset import dataset_of
from learning.slam.occupancy_grid import GUESSED, WALL
from learning.slam.readings import alignment

YARD = {"size": [640, 460], "walls": [{"start": [260, 0], "end": [260, 250], "name": "screen"}]}
LAMP = {"lamp": {"x": 600, "y": 60}}
FAR_AND_NARROW = {"strength": 2600, "setback": 30, "falloff": 2, "cutoff": 0, "cone": 12, "reach": 110}
CLIPPED = {"floor": [0, 0], "noise": 16, "signal_noise": 0, "gain_spread": 0.1}


class Recorded(NamedTuple):
    log: khepera.Log
    path: np.ndarray  # the true one, as x + iy


def explored(folder, arena, steps=3000, model="khepera1", seed=0, **proximity):
    wire = wired({"robot": {"proximity": proximity}}, arena=arena, model=model, seed=seed)
    khepera.collect(unpaced(in_memory(wire)), file := folder / f"{steps}-{seed}.log", steps=steps, seed=seed)
    return Recorded(khepera.load_log(file), (np.array(wire.emulator.poses)[:, :2] @ [1, 1j])[-steps - 1 : -1])


def surveyed(*logs) -> Surveyed:
    """The part of `train` that makes the map."""
    settings = khepera.load_settings()
    task = new_agent(Kohonen, settings, logs[0].dialect).task
    return survey(dataset_of(logs, task, settings, 0, may_be_dark=True), task, [])


def onto_arena(arena_map, true_path):
    """A function from the map's points to the arena's."""
    _, rows, x, y, _ = arena_map.path[arena_map.path[:, 0] == 0].T
    angle, shift = alignment(x + 1j * y, true_path[rows.astype(int)])
    return lambda points: points * np.exp(1j * angle) + shift


def wall_errors(arena_map, true_path, arena):
    grid = arena_map.grid
    edge = np.argwhere((grid.ground >= GUESSED) & ndimage.binary_dilation(grid.ground == WALL)) @ [1, 1j] * grid.cell
    edge = onto_arena(arena_map, true_path)(edge)
    return np.abs(Geometry(khepera.load_arena(arena)).clearances(np.column_stack([edge.real, edge.imag])))


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return explored(tmp_path_factory.mktemp("yard"), YARD)


def test_far_reaching_narrow_beams_with_clipped_noise_put_walls_where_they_are(tmp_path):
    log, path = explored(tmp_path, YARD, **FAR_AND_NARROW, **CLIPPED)
    assert calibrate(log).proximity_noise == pytest.approx(CLIPPED["noise"], rel=0.2)
    result = surveyed(log)
    assert not result.shortcomings and result.arena_map.ring.farthest > 80
    assert np.percentile(wall_errors(result.arena_map, path, YARD), 75) < 12


def test_late_sensors_that_drop_out_are_found_out_and_lined_up_step_by_step(tmp_path):
    log, path = explored(tmp_path, YARD, delay=0.2, dropouts=0.06)
    arena_map, calibration = surveyed(log).arena_map, calibrate(log)
    gauges, closeness = arena_map.facts.gauges, Cues(senses_of(log, calibration)).closeness
    assert gauges.delay == pytest.approx(2, abs=0.2) and np.percentile(wall_errors(arena_map, path, YARD), 75) < 12
    beside = np.minimum(closeness[:-2], closeness[2:]) > 0.3
    assert (log.proximity[1:-1][beside] == 0).mean() > 0.04 and (closeness[1:-1][beside] == 0).mean() < 0.01

    odometer = Odometer(gauges, calibration, log.dialect, log.header.period, count=3)
    whole, robots = readings_of(log, closeness, calibration, gauges), np.array([100, 700, 1300])
    for step in range(8):
        if step == 5:
            robots, odometer = robots[[0, 2]], odometer.keep(np.array([0, 2]))
        rows = robots + step
        speeds, pulses = (log.last_speeds[rows], log.last_speeds[rows - 1]), log.counters[rows] - log.counters[rows - 1]
        now = odometer.read(closeness[rows], log.light[rows], speeds, pulses, rows < 0)
    assert now.travel == pytest.approx(whole.travel[rows]) and now.light == pytest.approx(whole.light[rows])


def test_sound_sensors_are_neither_late_nor_dropping_out(yard):
    result = surveyed(yard.log)
    assert not result.shortcomings and not calibrate(yard.log).dropout and not result.arena_map.facts.gauges.delay


def test_no_way_on_the_map_touches_a_dark_wall(tmp_path):
    arena = YARD | {"walls": [YARD["walls"][0] | {"reflectance": 0.2}]}
    log, path = explored(tmp_path, arena)
    arena_map = surveyed(log).arena_map
    room = np.argwhere(arena_map.grid.room_for(arena_map.ring.radius + 10)) @ [1, 1j] * arena_map.grid.cell
    room = onto_arena(arena_map, path)(room)
    assert Geometry(khepera.load_arena(arena)).clearances(np.column_stack([room.real, room.imag])).min() > 27.5


def test_a_longer_and_worse_log_does_not_spoil_the_map(yard, tmp_path):
    other = explored(tmp_path, YARD, steps=3200, seed=1).log
    slips = np.random.default_rng(0).integers(-25, 26, (len(other) // 20, 2)).repeat(20, axis=0).cumsum(axis=0)
    run = dataclasses.replace(other, header=replace(other.header, policy="any"))
    alone = surveyed(yard.log).arena_map.grid
    assert np.array_equal(surveyed(yard.log, run).arena_map.grid.ground, alone.ground)
    both = surveyed(yard.log, dataclasses.replace(other, counters=other.counters + slips)).arena_map
    assert both.grid.area == pytest.approx(alone.area, rel=0.03) and both.grid.open_edge < 0.02


def test_a_short_log_for_naming_places_is_not_taken_for_another_arena(yard, tmp_path):
    assert not surveyed(yard.log, explored(tmp_path, YARD, steps=600, seed=2).log).shortcomings


def test_a_carry_without_a_pause_leaves_no_second_arena(tmp_path):
    log, path = explored(
        tmp_path, YARD | {"events": [{"at": 140, "carry": {"x": 100, "y": 100, "heading": 0}}]}, seed=2
    )
    arena_map = surveyed(log).arena_map
    later = dataclasses.replace(arena_map, path=arena_map.path[arena_map.path[:, 1] > 1500])  # to lay the map by
    assert len(arena_map.path) > 2700 and np.percentile(wall_errors(later, path, YARD), 95) < 15


def test_a_wall_that_was_moved_while_recording_is_owned_up_to(tmp_path):
    log, _ = explored(tmp_path, YARD | {"events": [{"at": 140, "move": "screen", "to": [420, 125]}]})
    assert any(
        re.search(r"steps \d+ to \d+.*held or carried, or a wall moved", one) for one in surveyed(log).shortcomings
    )


def test_floor_that_was_never_seen_is_pointed_out(tmp_path):
    hall = {"size": [900, 700]} | LAMP
    log, path = explored(tmp_path, hall, steps=1000)
    result = surveyed(log)
    [(x, y)] = re.findall(r"floor round (\d+),(\d+)", " ".join(result.shortcomings))
    assert np.abs(path - onto_arena(result.arena_map, path)(int(x) + 1j * int(y))).min() > 70


def test_logs_without_a_map_say_why_and_do_not_replace_one(policy, tmp_path):
    (kept := tmp_path / "policy").write_bytes(policy.read_bytes())
    with pytest.raises(TrainingError, match=r"has a map, so it is kept.*record 4,500 steps"):
        khepera.train(record(tmp_path / "short", 400), kept)
    assert kept.read_bytes() == policy.read_bytes()
    with pytest.raises(TrainingError, match="gives no map") as refusal:
        khepera.train(explored(tmp_path, YARD, steps=400).log)
    assert "Switch on" not in str(refusal.value)


@pytest.mark.parametrize("light", [{"lamp": {"x": 30, "y": 470}}, {}], ids=["lit", "dark"])
def test_a_square_arena_gets_the_same_frame_each_time(tmp_path, light):
    arena = {"size": [500, 500], "blocks": [{"x": 320, "y": 180, "size": [90, 70]}]} | light
    corners = []
    for seed in range(3):
        log, path = explored(tmp_path, arena, steps=2000, seed=seed)
        corners.append(onto_arena(surveyed(log).arena_map, path)(np.array([100 + 100j, 500 + 100j])))
    assert np.abs(corners - np.mean(corners, axis=0)).max() < 15


def test_the_explorer_crosses_towards_ground_that_it_has_not_seen():
    """With no wall in view, it has been all round but in the north-east."""
    settings, dialect = khepera.load_settings(), dialect_named("khepera")
    for seed in range(8):
        explorer = Explorer(dialect, settings, seed)
        explorer.motion.handedness = 1
        for bearing in np.radians(np.arange(110, 341, 5)):
            for travel in [0.5] * 24 + [-0.5] * 24:
                explorer._coverage.move(travel, bearing - explorer._coverage.heading, np.nan, None)
        explorer._coverage.heading = 0.0
        turn = sum(dialect.turn(*speeds, settings.period) for speeds in explorer._cross())
        assert np.cos(turn - np.pi / 4) > 0.3
