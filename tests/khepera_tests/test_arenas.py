"""Walls, blocks, shadows, starts and shortest ways, on cases that can be worked out by hand."""

import math

import numpy as np
import pytest
from placing import EXACT, drive, placed

import khepera
from khepera.errors import SettingsError
from khepera.settings.shapes import shapes
from khepera.sim.world import World, build_unit

RADIUS, DARK = 27.5, 483
SCREEN = {"start": [700, 300], "end": [700, 700]}
SQUARE = [[100, 100], [350, 100], [350, 350], [100, 350]]
CAGE = [{"start": SQUARE[side - 1], "end": SQUARE[side]} for side in range(4)]


def crowd(arena, count=500, model="khepera1"):
    return World(khepera.load_arena(arena), build_unit(khepera.load_settings(model=model).robot, 0), count)


@pytest.mark.parametrize(
    ("arena", "face"),
    [
        ({"walls": [SCREEN]}, 694),
        ({"walls": [SCREEN | {"thickness": 0}]}, 700),
        ({"walls": [{"start": [700, 500], "end": [800, 500]}]}, 700),
        ({"blocks": [{"x": 700, "y": 500, "size": [200, 80], "angle": 90}]}, 660),
        ({"blocks": [{"outline": [[650, 500], [750, 400], [750, 600]]}]}, 650),
    ],
)
def test_a_robot_stops_at_the_face(arena, face):
    assert drive(placed(500, 500, **arena), 10, 10, 40)["x"] == pytest.approx(face - RADIUS)


def test_walls_that_meet_fill_their_corner():
    corners = np.vstack(
        [shape.corners for shape in shapes(khepera.load_arena({"size": [700, 700], "walls": CAGE}))[1:]]
    )
    assert {(94, 94), (356, 94), (356, 356), (94, 356)} <= set(map(tuple, corners.tolist()))


def test_a_robot_slides_along_a_wall_and_its_counters_count_on():
    frictionless = EXACT | {"wheels": EXACT["wheels"] | {"friction": 0}}
    body = drive(placed(100, RADIUS, -math.pi / 6, robot=frictionless), 10, 10, 10)
    assert body["touched"]
    assert (body["x"], body["y"], *body["counter"]) == pytest.approx((100 + 80 * 0.75**0.5, RADIUS, 1000, 1000))


def test_friction_slows_a_slide_twists_the_robot_and_holds_it_near_head_on():
    body = drive(placed(100, RADIUS, -math.pi / 6), 10, 10, 1)
    assert body["x"] - 100 == pytest.approx(8 * (0.75**0.5 - 0.3 * 0.5), rel=0.02) and body["heading"] < -math.pi / 6
    assert drive(placed(100, RADIUS, -math.radians(80)), 10, 10, 10)["x"] == pytest.approx(100, abs=0.01)


def test_wild_driving_never_ends_inside_anything():
    wedge = {"outline": [[0, 0], [900, 0], [0, 400]], "walls": [{"start": [200, 0], "end": [260, 150], "thickness": 0}]}
    world, random = crowd(wedge | {"posts": [{"x": 400, "y": 60, "radius": 5}]}, 100), np.random.default_rng(0)
    for _ in range(100):
        world.step(random.uniform(-6000, 12700, (100, 2)), random.choice([0.1, 1.0]))
        assert world.clearances().min() > -1e-6


def test_a_unit_has_its_own_wheel_base():
    model = khepera.load_settings({"robot": {"wheels": {"base_error": 0.05}}}).robot
    errors = np.array([build_unit(model, seed)["base"][0] / 53 - 1 for seed in range(60)])
    assert -0.05 < errors.min() < -0.04 and 0.04 < errors.max() < 0.05


@pytest.mark.parametrize(
    "low",
    [
        {"walls": [SCREEN | {"height": 56, "thickness": 0}]},
        {"blocks": [{"x": 725, "y": 500, "size": [50, 400], "height": 56}]},
        {"posts": [{"x": 780, "y": 500, "radius": 80, "height": 56}]},
    ],
)
def test_a_shadow_ends_where_the_lamp_looks_over_the_top(low):
    """The top is halfway up from the sensors to the lamp, so the shadow is as long as the lamp is far: 200 mm."""
    assert placed(505 - RADIUS, 500, **low).light[0, 2] == DARK
    assert placed(495 - RADIUS, 500, **low).light[0, 2] < DARK - 10
    assert placed(100, 500, walls=[SCREEN]).light.min() == DARK


def test_a_lamp_on_a_wall_lights_its_own_side():
    for x, lit in ((699, [True, False]), (700, [True, True])):
        worlds = [placed(at, 500, np.pi / 2, walls=[SCREEN], lamp={"x": x, "y": 500}) for at in (600, 800)]
        assert [world.light.min() < DARK for world in worlds] == lit


@pytest.mark.parametrize("lamp", [{"lamp": {"x": 650, "y": 650}}, {}])
@pytest.mark.parametrize("closed", [{"walls": CAGE}, {"blocks": [{"outline": SQUARE}]}])
def test_no_robot_starts_where_it_is_shut_in(closed, lamp):
    positions = crowd({"size": [700, 700]} | closed | lamp).positions
    assert not (np.abs(positions - 225) < 125).all(axis=1).any() and (positions < 70).all(axis=1).any()


def test_a_lamp_that_cannot_be_reached_is_named():
    world = crowd({"size": [700, 700], "walls": CAGE, "lamp": {"x": 225, "y": 225}})
    with pytest.raises(SettingsError, match="no way to the lamp"):
        world.ways_to_lamp()


def test_a_fixed_start():
    arena = {"size": [600, 600], "start": {"x": 100, "y": 200, "heading": 90}}
    assert crowd(arena, 2).bodies[["x", "y", "heading"]].tolist() == [(100, 200, math.pi / 2)] * 2
    with pytest.raises(SettingsError, match="does not fit at the start"):
        crowd(arena | {"blocks": [{"x": 100, "y": 200, "size": [150, 150]}]})


def test_an_arena_without_a_lamp_is_evenly_lit():
    world = placed(500, 500, lamp=None, room_light=30)
    assert (world.light == DARK - 30).all()
    with pytest.raises(SettingsError, match="needs a lamp"):
        world.lamp_gaps()


def round_a_circle(distance, radius):
    """Between two points at this distance on opposite sides of it."""
    return 2 * math.sqrt(distance**2 - radius**2) + 2 * radius * math.asin(radius / distance)


def test_shortest_ways():
    world = crowd("corner")
    assert world.ways_to_lamp() == pytest.approx(world.lamp_gaps() - 100)

    post = placed(100, 500, posts=[{"x": 500, "y": 500, "radius": 100}])
    assert post.ways_to_lamp() == pytest.approx(round_a_circle(400, 100 + RADIUS) - 100 - RADIUS, rel=0.002)

    # Down one side of a wall, half a turn round its end, and up the other side.
    hairpin = placed(500 - RADIUS, 900, walls=[{"start": [500, 1000], "end": [500, 200], "thickness": 0}])
    assert hairpin.ways_to((500 + RADIUS, 900), -RADIUS) == pytest.approx(1400 + math.pi * RADIUS, rel=0.002)
    assert hairpin.ways_to((400, 900), 50) == 0


@pytest.mark.parametrize(("door", "way"), [(56, 800 - 100 - RADIUS), (54, np.inf)])
def test_a_way_goes_through_a_door_only_if_the_robot_does(door, way):
    walls = [{"start": [500, end], "end": [500, 500 + side * door / 2]} for end, side in ((0, -1), (1000, 1))]
    assert placed(100, 500, walls=walls).ways_to((900, 500), 100) == pytest.approx(way, rel=0.001)


def test_a_block_of_many_corners_is_as_good_as_a_post():
    turns = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    block = {"outline": 500 + 100 * np.column_stack([np.cos(turns), np.sin(turns)])}
    polygon, post = placed(350, 500, blocks=[block]), placed(350, 500, posts=[{"x": 500, "y": 500, "radius": 100}])
    assert polygon.ways_to_lamp() == pytest.approx(post.ways_to_lamp(), rel=0.003)
    assert polygon.proximity == pytest.approx(post.proximity, abs=2) and post.proximity.max() > 100


@pytest.mark.parametrize(
    ("arena", "complaint"),
    [
        ({"blocks": [{"x": 1, "y": 1}]}, "give either"),
        ({"blocks": [{"outline": SQUARE, "x": 1}]}, "give either"),
        ({"blocks": [{"outline": SQUARE * 250}] * 6}, "5,000 corners"),
        ({"blocks": [{"x": 900, "y": 500, "size": [50, 50]}]}, "inside a post or block"),
        ({"walls": [SCREEN | {"height": 0.05}]}, "height"),
    ],
)
def test_a_wrong_shape_is_explained(arena, complaint):
    with pytest.raises(SettingsError, match=complaint):
        placed(500, 500, **arena)


def test_inner_walls_are_told_from_posts():
    assert [khepera.load_arena(name).has_inner_walls for name in ("posts", "rooms", "t-maze")] == [False, True, True]
