"""How bright the lamp is and where it lies, from one step's readings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from khepera.perception.calibration import Calibration, compass_weights, nominal_calibration
from khepera.perception.state import for_any_ring, state_of
from khepera.robot.dialects import Dialect
from learning.jit import in_order, inner, kernel

CLEAR_CONTRAST = 0.08  # of the range from dark to saturated; noise alone spreads a ring over about 0.03
_POLARITY_EVIDENCE = 0.3  # of that range, summed over steps; a few steps in clear light give it
_WAVERING = 12  # counts; a stuck sensor still wavers by a few
_LONE_SENSOR = 4  # A lamp gives the second sensor at least a quarter of what it gives the first.


def light_state(calibration: Calibration, dialect: Dialect) -> dict[str, Any]:
    """What `light_level` starts from."""
    return {
        "light_works": [float(not dead) for dead in calibration.dead_light],
        "light_varies": [0.0] * dialect.ring,
        "first_light": [-1.0] * dialect.ring,
        "brightest": float(dialect.brightest),
        "light_range": float(dialect.darkest - dialect.brightest),
    }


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


class LightMeter:
    """For one robot, step by step. It needs no calibration. `polarity` is the setting `light_polarity`."""

    def __init__(self, dialect: Dialect, polarity: str = "auto") -> None:
        self.level = 0.0  # as `Cues.level`
        self.bearing: float | None = None  # of the lamp, in radians to the left; None where it does not stand out
        self.glow = 0j  # a noisy vector (ahead, left) towards even a faint lamp, as a share of the light's range
        falls = dialect.light_falls if polarity == "auto" else polarity == "falls"
        compass = compass_weights(dialect, np.zeros(dialect.ring, bool))
        fields = {
            **light_state(nominal_calibration(dialect, 1.0), dialect),
            "knows_polarity": falls is not None,  # If not, a lamp will show it.
            "rises": falls is False,
            "skew": 0.0,
            "full_scale": dialect.full_scale,
            "falling": np.zeros(dialect.ring, np.int32),
            "compass_ahead": compass[:, 0],
            "compass_aside": compass[:, 1],
            "cosines": [math.cos(math.radians(bearing)) for bearing in dialect.bearings],
            "sines": [math.sin(math.radians(bearing)) for bearing in dialect.bearings],
        }
        self.states = state_of(for_any_ring(fields) | {"shown": np.zeros(4)})
        self._shown = self.states["shown"][0]
        self._light = np.zeros(dialect.ring, np.int32)
        _read(self.states.copy(), self._light)  # It compiles now, not while the wheels turn.

    def read(self, light: Sequence[int]) -> None:
        """Take in one step's raw readings."""
        self._light[:] = light[: len(self._light)]
        _read(self.states, self._light)
        self.show()

    def show(self) -> None:
        """Bring the attributes up to date with `states`."""
        self.level, bearing, ahead, aside = self._shown.tolist()
        self.bearing, self.glow = None if bearing == math.inf else bearing, complex(ahead, aside)


@kernel
def _read(states: np.ndarray, light: np.ndarray) -> None:
    measure_light(states[0], light)


@in_order
def measure_light(state: Any, raw: np.ndarray) -> None:
    """One step of a `LightMeter`."""
    if not state.knows_polarity:
        _learn_polarity(state, raw)
    light = state.falling[: len(raw)]
    make_falling(state, raw)
    level, headroom = light_level(state, light)
    dimmest, ahead, aside, cosine, sine = ranked(light, len(light) - 1), 0.0, 0.0, 0.0, 0.0
    for sensor in range(len(light)):
        ahead -= light[sensor] * state.compass_ahead[sensor]
        aside -= light[sensor] * state.compass_aside[sensor]
        glow = float(dimmest - light[sensor])
        cosine += glow * glow * state.cosines[sensor]
        sine += glow * glow * state.sines[sensor]
    stands_out = state.knows_polarity and level * headroom > CLEAR_CONTRAST * state.light_range
    state.shown[0], state.shown[1] = level, math.atan2(sine, cosine) if stands_out else math.inf
    state.shown[2], state.shown[3] = ahead / state.light_range, aside / state.light_range


@in_order
def make_falling(state: Any, raw: np.ndarray) -> None:
    """Put the ring's readings into `state.falling`, such that low is bright."""
    for sensor in range(len(raw)):
        state.falling[sensor] = state.full_scale - raw[sensor] if state.rises else raw[sensor]


@inner
def ranked(light: np.ndarray, rank: int) -> int:
    """`sorted(light)[rank]`, without making an array."""
    for reading in light:
        below = not_above = 0
        for sensor in range(len(light)):
            below += light[sensor] < reading
            not_above += light[sensor] <= reading
        if below <= rank < not_above:
            return int(reading)
    return 0


@in_order
def _learn_polarity(state: Any, light: np.ndarray) -> None:
    """A lamp lights a few sensors and leaves the rest alike. The extremes are left out, as one may be stuck."""
    count = len(light)
    first, last = (1, count - 2) if count > 4 else (0, count - 1)
    lowest = highest = middle = total = 0.0
    for rank in range(first, last + 1):
        highest = ranked(light, rank)
        lowest = highest if rank == first else lowest
        middle += highest * (int(rank == count // 2) + int(rank == (count - 1) // 2)) / 2
        total += highest
    if highest - lowest > CLEAR_CONTRAST * state.light_range:
        state.skew += (middle - total / (last + 1 - first)) / state.light_range
        if abs(state.skew) > _POLARITY_EVIDENCE:
            state.knows_polarity, state.rises = True, state.skew < 0
