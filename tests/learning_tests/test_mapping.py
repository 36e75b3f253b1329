"""Mapping and localisation on arrays alone, in rooms whose walls, paths and readings are known exactly."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from khepera.navigation.planner import Planner
from learning.localisation.belief import MARGIN
from learning.localisation.filter import PoseFilter, steps_of
from learning.localisation.tracking import track_path
from learning.slam.loop_closing import SOUND, close_loops
from learning.slam.map_building import build_map
from learning.slam.occupancy_grid import FLOOR, GUESSED, WALL, OccupancyGrid
from learning.slam.outlines import outlines
from learning.slam.pose_graph import PoseGraph, linearised
from learning.slam.readings import Poses, Readings, Ring, Wheels, alignment, dead_reckoning, wrapped
from learning.slam.recovery import recover_path
from learning.slam.submaps import Submap, overlay
from learning.slam.wall_points import wall_points

BEARINGS = np.radians([90, 45, 10, -10, -45, -90, -170, 170])
RING = Ring(BEARINGS, radius=30, nearest=35, farthest=75, probe=45, noise=1.0)
TIPS = RING.probe * np.column_stack([np.cos(RING.bearings), np.sin(RING.bearings), np.ones(8)])
WORN = Wheels(bend=6e-4, turn_scale=1.04)  # one wheel 3% larger, and a wheel base that is 4% off
CELL = 5.0

# Corners run anticlockwise. Each lap keeps 50 mm from the walls.
ELL = np.array([0, 700, 700 + 250j, 300 + 250j, 300 + 500j, 500j]) + 100 + 100j
ELL_LAP = ELL + 50 * np.array([1 + 1j, -1 + 1j, -1 - 1j, -1 - 1j, -1 - 1j, 1 - 1j])
BOX = np.array([0, 600, 600 + 400j, 400j]) + 100 + 100j
BOX_LAP = BOX + 50 * np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
HEXAGON = 400 + 400j + 300 * np.exp(2j * np.pi * np.arange(6) / 6)
HEXAGON_LAP = 400 + 400j + 242 * np.exp(2j * np.pi * np.arange(6) / 6)


def clearance(points, room):
    """The distance to the nearest wall, which is negative outside the room."""
    offsets, sides = points[..., None] - room, np.roll(room, -1) - room
    distances = np.abs(offsets - sides * (offsets / sides).real.clip(0, 1)).min(axis=-1)
    winding = wrapped(np.angle(np.roll(offsets, -1, axis=-1)) - np.angle(offsets)).sum(axis=-1)
    return np.where(np.abs(winding) > np.pi, distances, -distances)


def path_through(corners, laps=1):
    """Straight from corner to corner, turning on the spot at each."""
    positions, headings = [corners[0]], [np.angle(corners[1] - corners[0])]
    for start, end in pairwise([*np.tile(corners, laps), corners[0]]):
        turn, steps = wrapped(np.angle(end - start) - headings[-1]), round(abs(end - start) / 7)
        headings += list(headings[-1] + turn * np.minimum(np.arange(1, 7 + steps) / 6, 1))
        positions += [start] * 6 + list(np.linspace(start, end, steps + 1)[1:])
    return Poses(np.array(positions), np.array(headings))


def readings_along(path, room, wheels=None):
    """In the dark, and with no noise. `wheels` is what it would take to correct the odometry."""
    bend, turn_scale = wheels or Wheels()
    travel = np.abs(np.diff(path.positions, prepend=path.positions[0]))
    turn = (np.diff(path.headings, prepend=path.headings[0]) - bend * travel) / turn_scale
    tips = path.positions[:, None] + RING.probe * np.exp(1j * (path.headings[:, None] + RING.bearings))
    ranges = (RING.probe + clearance(tips, room)).clip(RING.nearest, RING.farthest)
    noise = 0.03 * travel, 0.001 * travel + 0.03 * np.abs(turn)
    return Readings(travel, turn, *noise, ranges, np.zeros(len(turn), complex), np.arange(len(turn)) == 0)


def map_of(room, block=None):
    points = CELL * (np.arange(180)[:, None] + 1j * np.arange(160)) + (0.01 + 0.01j)
    floor = (clearance(points, room) > 0) & (True if block is None else clearance(points, block) < 0)
    ground = np.where(floor, FLOOR, WALL).astype(np.uint8)
    return OccupancyGrid(CELL, ground, np.zeros(ground.shape, np.complex64), np.ones(ground.shape, np.float32))


def submap_of(path, room):
    readings = readings_along(path, room)
    return Submap.of(path, readings, wall_points(readings, RING))


def error_of(found, true):
    """The RMS distance between two paths, once one is laid on the other."""
    return np.sqrt(np.mean(np.abs(found.moved(*alignment(found.positions, true)).positions - true) ** 2))


@pytest.fixture(scope="module")
def recovered():
    path = path_through(ELL_LAP, laps=3)
    return path, recover_path(readings_along(path, ELL, WORN), RING)


def test_dead_reckoning_is_exact_once_the_wheels_are_known():
    path = path_through(ELL_LAP)
    readings = readings_along(path, ELL, WORN)
    assert error_of(dead_reckoning(readings, WORN), path.positions) < 1e-6
    assert error_of(dead_reckoning(readings), path.positions) > 50


@pytest.mark.parametrize(("room", "lap"), [(ELL, ELL_LAP), (HEXAGON, HEXAGON_LAP)])
def test_wall_points_lie_on_the_walls_and_face_into_them(room, lap):
    path = path_through(lap)
    points, normals = wall_points(readings_along(path, room), RING).placed(path)
    assert np.percentile(np.abs(clearance(points, room)), 95) < 3
    assert np.median(clearance(points - 10 * normals, room) - clearance(points, room)) > 10 * np.cos(0.1)
    middles = (room + np.roll(room, -1)) / 2
    assert np.abs(middles[:, None] - points).min(axis=1).max() < 15


def test_open_floor_gives_no_wall_points_and_no_map():
    readings = readings_along(path_through(BOX_LAP, laps=2), 10 * (BOX - BOX.mean()))
    assert len(wall_points(readings, RING).steps) == 0
    assert recover_path(readings, RING) is None


def test_the_pose_graph_finds_the_wheels_from_places_that_are_met_again():
    path = path_through(np.concatenate([BOX_LAP, BOX_LAP, np.roll(BOX_LAP[::-1], 1)]))
    prior = np.array([[0, 1, 0, 0, 0, 0], [1e-3, 0.1, 1, 1, 1, 1]], float)
    graph = PoseGraph(readings_along(path, BOX, WORN), RING.unit, prior)
    apart = np.abs(path.positions[::5, None] - path.positions[::5])
    first, second = 5 * np.argwhere(np.triu(apart < 1e-6, k=10)).T

    def meeting(axis):
        directions, one, other = np.full(len(first), axis), graph.poses.positions[first], graph.poses.positions[second]
        terms = graph.shift_along(first, one, directions) + graph.shift_along(second, other, -directions)
        return linearised(((one - other) / axis).real, 1.0, *terms)

    assert error_of(graph.poses, path.positions) > 100
    moves = [graph.solve([meeting(1), meeting(1j)]) for _ in range(10)]
    assert moves[-1] < 0.01 and error_of(graph.poses, path.positions) < 1
    assert graph.wheels == pytest.approx(WORN, rel=0.01)


def test_walls_alone_give_the_path_and_the_wheels(recovered):
    path, recovery = recovered
    assert error_of(recovery.poses, path.positions) < 5 and recovery.conflict < SOUND
    # Laps that all run one way fix only the sum of the two errors, over a lap.
    readings = readings_along(path, ELL, WORN)
    assert readings.corrected(recovery.wheels).turn.sum() == pytest.approx(np.ptp(path.headings), rel=0.005)
    assert recovery.wheels.bend == pytest.approx(WORN.bend, rel=0.1)
    assert recovery.wheels.turn_scale == pytest.approx(WORN.turn_scale, abs=0.015)


def test_the_map_is_the_room(recovered):
    path, recovery = recovered
    grid, poses, _, outliers = build_map(recovery.poses, readings_along(path, ELL), RING)
    angle, shift = alignment(poses.positions, path.positions)
    cells = np.argwhere(grid.ground >= GUESSED) @ [1, 1j] * grid.cell
    assert clearance(cells * np.exp(1j * angle) + shift, ELL).min() > -15
    assert grid.area == pytest.approx(700 * 250 + 300 * 250, rel=0.05)
    assert grid.open_edge < 0.01 and not grid.is_ambiguous and not outliers


def test_a_stretch_after_a_carry_takes_its_place_in_the_map():
    paths = path_through(ELL_LAP, laps=3), path_through(np.roll(ELL_LAP[::-1], 2), laps=2)
    recovery = recover_path(Readings.joined([readings_along(path, ELL, WORN) for path in paths]), RING)
    assert error_of(recovery.poses, np.concatenate([path.positions for path in paths])) < 5


def test_overlaying_finds_a_known_motion():
    whole, piece = submap_of(path_through(ELL_LAP), ELL), submap_of(path_through(ELL_LAP[::-1]), ELL)
    moved = piece.moved(2.1, 900 - 340j)
    assert np.abs(moved.moved(*overlay(moved, whole, RING)).path - piece.path).max() < 5


def test_overlaying_refuses_another_room_and_one_that_fits_in_two_ways():
    box = submap_of(path_through(BOX_LAP), BOX)
    assert overlay(submap_of(path_through(HEXAGON_LAP), HEXAGON), submap_of(path_through(ELL_LAP), ELL), RING) is None
    assert overlay(box.moved(1.0, 50j), box, RING) is None


def tracked(belief, pose_filter, path, room):
    return pose_filter.update(belief, steps_of(replace(readings_along(path, room), carried=path.headings > np.inf)))


def test_the_filter_finds_the_pose_and_again_after_a_kidnap():
    pose_filter = PoseFilter(map_of(ELL), RING, TIPS)
    belief = pose_filter.belief()
    for corners in (ELL_LAP, np.roll(ELL_LAP, 3)):
        history = tracked(belief, pose_filter, path := path_through(corners), ELL)
        last = history[-50:]
        assert (last["margin"] >= MARGIN).all() and history["margin"].min() < 1
        assert np.abs(last["x"] + 1j * last["y"] - path.positions[-50:]).max() < 15
        assert np.abs(wrapped(last["heading"] - path.headings[-50:])).max() < 0.1


@pytest.mark.parametrize(("mapped", "room", "lap"), [(ELL, HEXAGON, HEXAGON_LAP), (BOX, BOX, BOX_LAP)])
def test_the_filter_is_never_sure_in_another_room_or_in_one_that_fits_twice(mapped, room, lap):
    pose_filter = PoseFilter(map_of(mapped), RING, TIPS)
    assert tracked(pose_filter.belief(), pose_filter, path_through(lap, laps=3), room)["margin"].max() < MARGIN


def test_tracking_gives_poses_from_the_first_step():
    path = path_through(ELL_LAP, laps=2)
    found = track_path(PoseFilter(map_of(ELL), RING, TIPS), readings_along(path, ELL))
    assert np.isfinite(found.positions).all() and np.abs(found.positions - path.positions)[:50].max() < 15
    assert np.median(np.abs(found.positions - path.positions)) < 5


def test_a_route_is_straight_on_open_floor():
    route, start = Planner(map_of(BOX), RING).route_to(600 + 405j), 210 + 210j
    assert route.lengths_at(np.array([start])) == pytest.approx(abs(390 + 195j), rel=0.01)
    assert np.angle(route.aim_from(start) - start) == pytest.approx(np.angle(390 + 195j), abs=0.01)


def test_a_route_goes_round_a_wall():
    wall, start, goal = np.array([390, 410, 410 + 350j, 390 + 350j]), 250 + 180j, 550 + 180j
    route = Planner(map_of(BOX, wall), RING).route_to(goal)
    way, taut = route.way_from(start), 2 * abs(390 + 350j - start) + 20  # a thread round the wall's end
    assert taut < np.abs(np.diff(way)).sum() < 1.4 * taut and taut < route.lengths_at(np.array(start)) < 1.5 * taut
    assert min(clearance(way, BOX).min(), -clearance(way, wall).max()) > RING.radius


def test_no_route_leads_through_a_gap_narrower_than_the_robot():
    route = Planner(map_of(BOX, np.array([390, 410, 410 + 460j, 390 + 460j])), RING).route_to(555 + 180j)
    assert route.lengths_at(np.array([250 + 180j, 555 + 375j])) == pytest.approx([np.inf, 195])


def test_outlines_have_the_corners_of_the_room_and_of_a_block():
    block = np.array([0, 100, 100 + 80j, 80j]) + 200 + 200j
    outer, [inner] = outlines(map_of(ELL, block))
    for found, true in ((outer, ELL), (inner, block)):
        assert len(found) <= 2 * len(true) + 1 and np.abs(clearance(found, true)).max() < 1.5 * CELL
        assert np.abs(true[:, None] - found).min(axis=1).max() < 3 * CELL


def test_a_room_is_ambiguous_if_it_is_dark_and_fits_itself_turned():
    box = map_of(BOX)
    assert box.is_ambiguous and map_of(HEXAGON).is_ambiguous
    assert not map_of(ELL).is_ambiguous and not replace(box, light=box.light + 10).is_ambiguous


def slipping(readings, seed):
    """With errors as large as the readings admit to, which no calibration of the wheels can take out."""
    random = np.random.default_rng(seed)
    noisy = replace(readings, turn_noise=2 * readings.turn_noise)
    return replace(noisy, turn=noisy.turn + random.normal(0, noisy.turn_noise))


def test_loops_close_in_a_round_dark_room_where_nothing_else_could_straighten_the_path():
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    radii = 260 + 50 * np.cos(2 * turns) + 25 * np.sin(3 * turns)
    room, lap = ((radii - inset) * np.exp(1j * turns) for inset in (0, 50))
    path = path_through(lap[::2], laps=5)
    readings = slipping(readings_along(path, room), seed=0)
    assert error_of(dead_reckoning(readings), path.positions) > 35
    assert error_of(recover_path(readings, RING).poses, path.positions) < 12


def test_the_lamp_straightens_a_path_that_meets_no_wall():
    path = path_through(np.concatenate([BOX_LAP, BOX_LAP[[0, 2, 1, 3]]]), laps=2)
    readings = slipping(readings_along(path, 10 * (BOX - BOX.mean())), seed=0)
    to_lamp = (800 + 300j - path.positions) * np.exp(-1j * path.headings)
    lit = replace(readings, light=40 * (200 / np.abs(to_lamp)) ** 1.8 * to_lamp / np.abs(to_lamp))
    errors = [error_of(close_loops(one, wall_points(one, RING), RING).poses, path.positions) for one in (lit, readings)]
    assert errors[0] < 25 and errors[1] > 2 * errors[0]
