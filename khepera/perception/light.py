"""How bright the lamp is and where it lies, from one step's readings."""

import math
from typing import Any

import numpy as np

from khepera.perception.calibration import Calibration, compass_weights, nominal_calibration
from khepera.robot.dialects import Dialect
from learning.jit import in_order, inner

_CLEAR_CONTRAST = 0.08  # of the range from dark to saturated; noise alone spreads a ring over about 0.03
_POLARITY_EVIDENCE = 0.3  # of that range, summed over steps; a few steps in clear light give it
_LIT_STEPS = 3  # in a row, which noise does not give
_WAVERING = 12  # counts; a stuck sensor still wavers by a few
_LONE_SENSOR = 4  # A lamp gives the second sensor at least a quarter of what it gives the first.


def light_state(calibration: Calibration, dialect: Dialect) -> dict[str, Any]:
    """What `lamp_vector` and `light_level` start from."""
    return {
        "dark": np.array(calibration.dark, float),
        "compass": compass_weights(dialect, np.array(calibration.dead_light)),
        "light_works": [float(not dead) for dead in calibration.dead_light],
        "light_varies": [0.0] * dialect.ring,
        "first_light": [-1.0] * dialect.ring,
        "brightest": float(dialect.brightest),
        "light_range": float(dialect.darkest - dialect.brightest),
    }


@inner
def lamp_vector(state: Any, light: np.ndarray) -> complex:
    """Towards the lamp, with ahead as 1 and left as i, by the state's `compass` and `dark` levels. It is in counts."""
    ahead = aside = 0.0
    for sensor in range(len(light)):
        ahead += (state.dark[sensor] - light[sensor]) * state.compass[sensor, 0]
        aside += (state.dark[sensor] - light[sensor]) * state.compass[sensor, 1]
    return complex(ahead, aside)


@inner
def light_level(state: Any, light: np.ndarray) -> tuple[float, float]:
    """How far the brightest sensor is from the dimmest (0) to saturation (1), and the counts between those."""
    dimmest, brightest, second = -math.inf, math.inf, math.inf
    for sensor in range(len(light)):
        reading = light[sensor]
        if not state.light_varies[sensor]:  # A sensor that has only ever read bright, and alike, may be stuck.
            if state.first_light[sensor] < 0:
                state.first_light[sensor] = reading
            state.light_varies[sensor] = (
                abs(reading - state.first_light[sensor]) > _WAVERING
                or reading > state.brightest + state.light_range / 4
            )
        if state.light_works[sensor] and state.light_varies[sensor]:
            if reading > dimmest:
                dimmest = reading
            if reading < brightest:
                brightest, second = reading, brightest
            elif reading < second:
                second = reading
    headroom = max(dimmest - state.brightest, state.light_range / 2)
    if second == math.inf:
        return 0.0, headroom
    return min(dimmest - brightest, _LONE_SENSOR * (dimmest - second)) / headroom, headroom


def meter_state(dialect: Dialect, polarity: str) -> dict[str, Any]:
    """What `measure_light` starts from. It needs no calibration. `polarity` is the setting `light_polarity`."""
    falls = dialect.light_falls if polarity == "auto" else polarity == "falls"
    return {
        **light_state(nominal_calibration(dialect, 1.0), dialect),
        "knows_polarity": falls is not None,  # If not, a lamp will show it.
        "rises": falls is False,
        "skew": 0.0,
        "full_scale": dialect.full_scale,
        "falling": np.zeros(dialect.ring, np.int32),  # the readings, such that low is bright
        "ranked": np.zeros(dialect.ring, np.int32),  # the same, sorted
        "level": 0.0,  # as `Cues.level`
        "bearing": math.nan,  # in radians to the left, where the lamp stands out
        "lit_steps": 0,
        "seen_at": -1,  # the step at which a lamp was last surely seen
    }


@in_order
def take_light(state: Any, raw: np.ndarray) -> None:
    for sensor in range(len(raw)):
        reading, rank = state.full_scale - raw[sensor] if state.rises else raw[sensor], sensor
        while rank and state.ranked[rank - 1] > reading:
            state.ranked[rank], rank = state.ranked[rank - 1], rank - 1
        state.falling[sensor] = state.ranked[rank] = reading


@in_order
def measure_light(state: Any, ring: int, step: int) -> None:
    """From the readings of `take_light`."""
    state.level, headroom = light_level(state, state.falling[:ring])
    lamp = lamp_vector(state, state.falling[:ring])
    stands_out = state.knows_polarity and state.level * headroom > _CLEAR_CONTRAST * state.light_range
    state.bearing = math.atan2(lamp.imag, lamp.real) if stands_out else math.nan
    state.lit_steps = state.lit_steps + 1 if stands_out else 0
    if state.lit_steps >= _LIT_STEPS:
        state.seen_at = step
    if not state.knows_polarity:
        _learn_polarity(state, state.ranked[1 : ring - 1] if ring > 4 else state.ranked[:ring])


@in_order
def _learn_polarity(state: Any, ranked: np.ndarray) -> None:
    """A lamp lights a few sensors and leaves the rest alike. The extremes are left out, as one may be stuck."""
    if ranked[-1] - ranked[0] > _CLEAR_CONTRAST * state.light_range:
        median = (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2
        for reading in ranked:
            state.skew += (median - reading) / len(ranked) / state.light_range
        if abs(state.skew) > _POLARITY_EVIDENCE:
            state.knows_polarity, state.rises = True, state.skew < 0
