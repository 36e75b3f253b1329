"""The simulator's sensors against a plain reference, in double precision and with no short cuts."""

import numpy as np
import pytest

import khepera
from khepera.sim.body import record
from khepera.sim.optics import RECESS
from khepera.sim.world import World, build_unit

FINE = 1000  # Readings are whole numbers, so the test magnifies them.


def first_surface(origin, direction, world):
    distances = [np.inf]
    surfaces = world.geometry.surfaces
    for wall in surfaces[surfaces[:, 4] == 0, :4]:
        distance, share = np.linalg.solve(np.column_stack([direction, wall[:2] - wall[2:]]), wall[:2] - origin)
        distances += [distance] if distance >= 0 and 0 <= share <= 1 else []
    for *centre, radius in surfaces[surfaces[:, 4] > 0, 2:5]:
        ahead = (centre - origin) @ direction
        squared = radius**2 - ((centre - origin) ** 2).sum() + ahead**2
        distances += [ahead - np.sqrt(squared)] if ahead > 0 and squared > 0 else []
    return min(distances)


def expected(body, sensor, world):
    cos, sin = np.cos(body["heading"]), np.sin(body["heading"])
    turned = np.array([[cos, sin], [-sin, cos]])
    origin = np.array([body["x"], body["y"]]) + (body["radius"] - RECESS) * body["place"][sensor] @ turned
    rays = body["ray"][sensor] @ turned
    lengths = np.array([first_surface(origin, ray, world) for ray in rays])
    echo = np.mean((20 / (lengths + body["setback"])) ** body["falloff"] * (lengths < body["reach"]))
    distance = np.linalg.norm(world.lamp - origin)
    towards = (world.lamp - origin) / distance
    lit = first_surface(origin, towards, world) > distance - 1e-6 and -towards @ body["beam"] >= body["beam_edge"]
    facing = max(towards @ rays[len(rays) // 2], 0)
    return echo, lit * (200 / max(distance, 5)) ** body["light_falloff"] * facing ** body["focus"]


@pytest.mark.parametrize(("sensors", "lamp"), [(8, (360, 590)), (19, (300, 0))])
def test_readings_match_the_reference(sensors, lamp):
    model = build_unit(khepera.load_settings().robot, 0)[0]
    ring = np.arange(sensors) * 3 % 8
    unit = record(
        **{name: model[name][ring] if model[name].shape[:1] == (8,) else model[name] for name in model.dtype.names}
    )
    for name in ("cutoff", "floor", "noise", "signal_noise", "light_noise", "saturated"):
        unit[name] = 0
    unit[["strength", "light_strength", "quantum", "ceiling", "beam_edge"]] = FINE, FINE, 1, 2e9, -0.5
    unit["gain"], unit["light_gain"], unit["dark"], unit["beam"] = 1, 1, 1e9, (0.6, 0.8)
    arena = {
        "outline": [[0, 0], [620, 0], [700, 380], [360, 640], [300, 400], [0, 460]],
        "lamp": {"x": lamp[0], "y": lamp[1]},
        "posts": [{"x": 450, "y": 300, "radius": 25}, {"x": 330, "y": 120, "radius": 12}],
        "walls": [{"start": [190, 0], "end": [210, 140]}],
    }
    world = World(khepera.load_arena(arena), unit, 400 // sensors)
    world.scatter(-30)
    echoes, glows = np.array([[expected(body, at, world) for at in range(sensors)] for body in world.bodies]).T
    assert (echoes > 0).mean() > 0.1 and (glows > 0).mean() > 0.02
    assert world.proximity == pytest.approx(FINE * echoes.T, abs=0.51, rel=1e-4)
    assert 1e9 - world.light == pytest.approx(FINE * glows.T, abs=0.51, rel=1e-4)
