import msgspec
import numpy as np
import pytest

from khepera.errors import SettingsError
from khepera.navigation.plans import grid_of
from khepera.settings import Arena
from khepera.sim.geometry import Geometry
from learning.slam.occupancy_grid import cells_of
from learning.slam.readings import Ring

RING = Ring(np.zeros(8), 28.0, 35.0, 65.0, 45.0)


def test_a_plan_s_grid_has_the_clearances_of_the_arena():
    plan = {
        "outline": [[-300, 100], [400, 100], [400, 500], [0, 700], [-300, 500]],
        "walls": [{"start": [0, 100], "end": [50, 350], "thickness": 0}],
        "blocks": [{"x": 250, "y": 300, "size": [120, 60], "angle": 30}],
        "posts": [{"x": -150, "y": 400, "radius": 40}],
        "patches": [{"x": -200, "y": 200, "size": [100, 100]}],
    }
    arena, points = msgspec.convert(plan, Arena), np.random.default_rng(0).uniform((-300, 100), (400, 700), (2000, 2))
    (grid, shift), true = grid_of(arena, RING), Geometry(arena).clearances(points)
    drawn = grid.clearance[cells_of(points @ [1, 1j] + shift, grid.cell, grid.ground.shape)]
    assert np.abs(drawn - true)[true > 0].max() < 2 * grid.cell and (drawn[true < -grid.cell] < 0).all()


def test_a_plan_that_no_map_can_hold_is_refused():
    with pytest.raises(SettingsError, match="too large for a map"):
        grid_of(Arena(size=(20_000, 20_000)), RING)
