"""A robot and a floor plan, as scene.js takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from khepera.navigation.map import Zone, corners_of_zone
from khepera.perception.calibration import Calibration, falling_light
from khepera.robot.dialects import Dialect
from khepera.settings import Arena
from khepera.settings.shapes import shapes


def drawn_robot(dialect: Dialect, calibration: Calibration) -> dict[str, Any]:
    dark = falling_light(np.array([calibration.dark]), dialect, calibration.light_falls)[0]
    return {
        "bearings": dialect.bearings,
        "radius": 0.52 * dialect.wheel_base,  # The wheels are just inside the rim.
        # The readings that are drawn as nothing, and in full.
        "proximityScale": [calibration.floors, dialect.full_scale],
        "lightScale": [dark.tolist(), dialect.brightest if calibration.light_falls else dialect.full_scale],
    }


def drawn_plan(
    plan: Arena, places: Sequence[tuple[str, float, float]] = (), zones: Sequence[Zone] = ()
) -> dict[str, Any]:
    drawn = [(shape.kind, shape.corners.round().tolist()) for shape in shapes(plan)]
    return {
        "shapes": drawn + [("zone", corners_of_zone(zone)) for zone in zones],
        "lamps": [(lamp.x, lamp.y) for lamp in plan.lamps],
        "places": places,
    }
