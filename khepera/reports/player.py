"""What the pages' scripts draw: a robot, a floor plan, and for a report's player every step of a log, exactly."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from khepera.evaluation.twins import learned_map
from khepera.navigation.map import Zone, corners_of_zone
from khepera.perception.calibration import Calibration, falling_light
from khepera.reports.moves import MOVES, moves_of
from khepera.reports.review import Review, reasons_in
from khepera.robot.dialects import Dialect
from khepera.settings import Arena
from khepera.settings.shapes import shapes

_LEVELS = 65_534  # of sixteen bits, for a fraction; the last one stands for NaN
_COMPRESSION = 1  # Noisy readings shrink hardly more at the higher levels, which take five times as long.


def packed(values: np.ndarray) -> dict[str, Any]:
    """Whole numbers are exact, and others good to a 65,000th of their range. Like bytes lie together, to shrink."""
    table = values.reshape(len(values), -1).T.astype(float)
    known = np.isfinite(table)
    low, high = (table[known].min(), table[known].max()) if known.any() else (0.0, 0.0)
    whole = values.dtype.kind in "biu"
    low = min(low, 0.0) if whole else low
    scale = 1.0 if whole else (high - low) / _LEVELS or 1.0
    codes = np.where(known, np.rint((table - low) / scale), _LEVELS + 1).astype("<u8", order="C").reshape(-1)
    size = max(-(-int(codes.max()).bit_length() // 8), 1)
    planes = codes.view(np.uint8).reshape(-1, 8)[:, :size].T.tobytes()
    data = base64.b64encode(zlib.compress(planes, _COMPRESSION)).decode()
    nan = -1 if whole else _LEVELS + 1
    return {"low": low, "scale": scale, "width": len(table), "bytes": size, "nan": nan, "data": data}


def player_data(review: Review) -> dict[str, Any]:
    log, calibration, path, reasoning = review.log, review.calibration, review.path, review.reasoning
    dialect, preferences = log.dialect, reasoning.preferences
    columns = {
        "skipped": log.step - np.arange(len(log)),
        "proximity": log.proximity,
        "light": log.light if log.header.has_light else None,
        "speeds": log.speeds,
        "move": moves_of(log.speeds, calibration.handedness),
        "events": np.column_stack(list(review.events.values())) @ (1 << np.arange(len(review.events))),
        "reward": review.rewards,
        "interval": 1000 * np.diff(log.time, prepend=np.nan) if log.header.paced else None,
        "position": path.poses[:, :2],
        "heading": np.angle(np.exp(1j * path.poses[:, 2])).round(2),
        "breaks": path.breaks,
        "lampward": review.light_bearings if review.is_calibrated else None,
        "values": preferences and preferences.values,
        "best": preferences and np.nan_to_num(preferences.values, nan=-np.inf).argmax(axis=1),
        "units": reasoning.units,
        "guesses": None if reasoning.guesses is None or not path.plan else np.rint(reasoning.guesses).astype(int),
        "sure": reasoning.sure,
        "bearing": reasoning.bearings,
    }
    return {
        **drawn_robot(dialect, calibration),
        "length": len(log),
        "period": log.header.period,
        "topSpeed": max(log.header.robot.top_speed, int(np.abs(log.speeds).max())),
        "mmPerSecond": dialect.mm_per_second,
        "moves": MOVES,
        "kinds": list(review.events),
        "reasons": {kind: sorted(reasons.items()) for kind, reasons in reasons_in(log).items()},
        "plan": _plan(review),
        "maps": list(reasoning.maps.values()),
        "columns": {name: packed(values) for name, values in columns.items() if values is not None},
    }


def _plan(review: Review) -> dict[str, Any] | None:
    if not (plan := review.path.plan):
        return None
    arena_map = learned_map(review.agent)
    places = [(place.name, place.x, place.y) for place in plan.route.places] if plan.route else []
    places += [(name, *point) for name, point in arena_map.facts.names.items()] if arena_map else []
    places += [(f"stop {number}", *point) for number, point in enumerate(review.log.header.to or (), 1)]
    return drawn_plan(plan, places, arena_map.facts.keep_out if arena_map else ())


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
