"""Echoes are remembered, and move with the wheels."""

import numpy as np
import pytest

from khepera.navigation.local_map import LocalMap
from learning.slam.readings import Readings, Ring

RING = Ring(np.radians([90, 0, -90]), radius=27.5, nearest=40, farthest=70, probe=30)
STILL = np.zeros(1)


def step(ahead=RING.farthest, travel=0.0, turn=0.0, carried=False):
    ranges = [RING.farthest, ahead, RING.farthest]
    return Readings(*(np.array([part]) for part in (travel, turn, 0.0, 0.0, ranges, 0j, carried)))


@pytest.fixture
def local():
    """It has seen a wall 60 mm ahead."""
    local = LocalMap(RING, 1)
    local.add(step(ahead=60))
    return local


def test_a_wall_that_the_sensors_lose_comes_nearer_and_swings_round(local):
    local.add(step(travel=10))
    assert local.ranges(STILL, STILL)[0] == pytest.approx([np.inf, 50, np.inf])
    local.add(step(turn=np.pi / 2))
    assert local.ranges(STILL, STILL)[0] == pytest.approx([np.inf, np.inf, 50])


def test_late_readings_are_brought_up_to_date(local):
    assert local.ranges(np.array([15.0]), STILL)[0, 1] == pytest.approx(45)


@pytest.mark.parametrize("steps", [[step(carried=True)], [step()] * 20], ids=["carried off", "long ago"])
def test_a_wall_is_forgotten(local, steps):
    for one in steps:
        local.add(one)
    assert np.isinf(local.ranges(STILL, STILL)).all()
