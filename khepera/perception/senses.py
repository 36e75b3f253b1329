"""Turns raw readings into cues, step by step. Training and driving run this same code."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from khepera.perception import arrival
from khepera.perception.calibration import Calibration, falling_light
from khepera.perception.floors import floor_state, track_floors
from khepera.perception.light import lamp_vector, light_level, light_state
from khepera.perception.observation import Observation
from khepera.perception.state import state_of
from khepera.robot.dialects import Dialect
from learning.jit import inner, kernel

# A row of cues is each sensor's closeness, then these.
AHEAD, ASIDE, BRIGHTNESS, LEVEL, ARRIVED = range(-5, 0)

_DEAD_BAND = 2.3  # noise deviations, which noise alone passes in one reading of a hundred
_KNEE = 0.38  # of the typical echo: closeness is linear below this and logarithmic above
_FULL_ECHO = 5.0  # typical echoes that make a closeness of 1
_SLOWEST_MEMORY = 0.14  # the weight of a new reading of the light's direction when it is all noise
_FAINT, _CLEAR = 3.0, 11.5  # noise deviations: light that counts half, and light that needs little averaging
_DOUBT = 0.06  # An averaged direction shorter than this is mostly noise, and fades out.
_DARK_RATE = 0.02  # for each step; slow, so that a reflection in passing does not shift a dark level
_NEIGHBOURS, _TWINS = 50, 25  # degrees between sensors whose views overlap, and that see nearly the same


@dataclass(slots=True)
class Cues:
    """Calibrated readings, one row for each step or robot."""

    rows: np.ndarray

    @property
    def closeness(self) -> np.ndarray:
        """For each sensor: 0 with nothing in view, about 1 just before contact."""
        return self.rows[:, :AHEAD]

    @property
    def light_ahead(self) -> np.ndarray:
        """The cosine of the light's bearing. It shrinks towards 0 where there is no light."""
        return self.rows[:, AHEAD]

    @property
    def light_aside(self) -> np.ndarray:
        """The sine of the light's bearing, positive to the left."""
        return self.rows[:, ASIDE]

    @property
    def brightness(self) -> np.ndarray:
        """0 in the dark to about 1 at the lamp, on a logarithmic scale."""
        return self.rows[:, BRIGHTNESS]

    @property
    def level(self) -> np.ndarray:
        """How far the brightest sensor is from the room's light (0) to saturation (1)."""
        return self.rows[:, LEVEL]

    @property
    def arrived(self) -> np.ndarray:
        return self.rows[:, ARRIVED] > 0


def closeness_of(echo: float, calibration: Calibration) -> float:
    """For a reading that is so many counts above its floor."""
    return math.log1p(max(echo, 0) / (_KNEE * calibration.typical_echo)) / math.log1p(_FULL_ECHO / _KNEE)


def closeness_noise(closeness: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The deviation that the readings' noise gives it."""
    scale = math.log1p(_FULL_ECHO / _KNEE)
    return calibration.proximity_noise / (_KNEE * calibration.typical_echo * scale) * np.exp(-scale * closeness)


class Senses:
    """The running state of `count` robots. With one robot, `read` takes any number of steps in a row."""

    def __init__(
        self, calibration: Calibration, dialect: Dialect, period: float, arrival_level: float, count: int = 1
    ) -> None:
        bearings = np.radians(dialect.bearings)
        dead = np.array(calibration.dead_proximity)
        ring = range(dialect.ring)
        apart = np.array([[dialect.layout.apart(first, second) for second in ring] for first in ring])
        beside = (apart < _NEIGHBOURS) & ~dead
        fields: dict[str, Any] = {
            **floor_state(calibration, dialect),
            **light_state(calibration, dialect),
            "knee": _KNEE * calibration.typical_echo,
            # A dead sensor borrows from its neighbours, nearly in full from one that looks the same way.
            "stand_ins": beside * np.where(apart < _TWINS, 1.0, 0.75),
            "light_noise": calibration.light_noise,
            "facing": np.column_stack([np.cos(bearings), np.sin(bearings)]),
            "turn_now": calibration.turn_now,
            "turn_next": calibration.turn_next,
            "mm_per_unit": dialect.mm_per_second * period,
            "period": period,
            "arrival": arrival_level,
            "usual_approach": calibration.lamp_approach,
            "usual_headroom": np.median(calibration.dark) - dialect.brightest,
            **arrival.STATE,
            **dict.fromkeys(("last_difference", "ahead", "aside", "brightness"), 0.0),
        }
        self._dialect, self._light_falls = dialect, calibration.light_falls
        self.states = state_of({name: np.asarray(value, float) for name, value in fields.items()}, count)

    def observe(self, seen: Observation) -> Cues:
        """One step of the one robot."""
        return self.read(*(np.array([values], np.int32) for values in (seen.proximity, seen.light, seen.speeds)))

    def read(self, proximity: np.ndarray, light: np.ndarray, last_speeds: np.ndarray) -> Cues:
        """All three are int32 arrays with a row for each robot, or for each step of the one robot."""
        proximity = np.ascontiguousarray(proximity[:, : self._dialect.ring])
        light = np.ascontiguousarray(falling_light(light, self._dialect, self._light_falls))
        cues = np.zeros((len(proximity), proximity.shape[1] - AHEAD))
        _read(self.states, proximity, light, last_speeds, cues)
        return Cues(cues)


@kernel
def _read(
    states: np.ndarray, proximity: np.ndarray, light: np.ndarray, last_speeds: np.ndarray, cues: np.ndarray
) -> None:
    for row in range(len(cues)):
        state = states[row % len(states)]
        difference = last_speeds[row, 1] - last_speeds[row, 0]
        turn = state.turn_now * difference + state.turn_next * state.last_difference
        state.last_difference = difference
        track_floors(state, proximity[row], turn)
        _closeness(state, state.readings[: proximity.shape[1]], cues[row])
        _light_direction(state, light[row], turn, cues[row])
        travel = (last_speeds[row, 0] + last_speeds[row, 1]) / 2 * state.mm_per_unit
        cues[row, LEVEL], headroom = light_level(state, light[row])
        cues[row, ARRIVED] = arrival.has_arrived(state, cues[row, LEVEL], headroom, travel, cues[row, AHEAD])


@inner
def _closeness(state: Any, proximity: np.ndarray, cues: np.ndarray) -> None:
    for sensor in range(len(proximity)):
        echo = proximity[sensor] - state.floors[sensor] - _DEAD_BAND * state.noise
        if echo > 0:
            cues[sensor] = math.log1p(echo / state.knee) / math.log1p(_FULL_ECHO / _KNEE)
    for sensor in range(len(proximity)):
        if state.dead[sensor]:
            cues[sensor] = 0.0
            for other in range(len(proximity)):
                cues[sensor] = max(cues[sensor], state.stand_ins[sensor, other] * cues[other])


@inner
def _light_direction(state: Any, light: np.ndarray, turn: float, cues: np.ndarray) -> None:
    """Far from the lamp one reading is mostly noise, so the direction is averaged, and turned with the robot."""
    lamp = lamp_vector(state, light)
    ahead, aside = lamp.real / state.light_noise, lamp.imag / state.light_noise
    squared = ahead * ahead + aside * aside
    rate = _SLOWEST_MEMORY + (1 - _SLOWEST_MEMORY) * squared / (squared + _CLEAR * _CLEAR)
    length = math.sqrt(squared + _FAINT * _FAINT)
    cos, sin = math.cos(turn), math.sin(turn)
    turned_ahead, turned_aside = cos * state.ahead + sin * state.aside, cos * state.aside - sin * state.ahead
    state.ahead = turned_ahead + rate * (ahead / length - turned_ahead)
    state.aside = turned_aside + rate * (aside / length - turned_aside)
    length = math.sqrt(state.ahead * state.ahead + state.aside * state.aside + _DOUBT * _DOUBT)
    cues[AHEAD], cues[ASIDE] = state.ahead / length, state.aside / length
    brightness = math.log1p(20 * math.sqrt(squared) * state.light_noise / state.light_range) / 3.4
    state.brightness += max(rate, 0.3) * (brightness - state.brightness)
    cues[BRIGHTNESS] = state.brightness
    _track_dark(state, light)


@inner
def _track_dark(state: Any, light: np.ndarray) -> None:
    """Sensors that face away from the lamp should agree. Other room light, or another unit, sets them apart."""
    total, count = 0.0, 0.0
    for sweep in range(2):
        for sensor in range(len(light)):
            facing = state.facing[sensor, 0] * state.ahead + state.facing[sensor, 1] * state.aside
            if facing < -0.02 and state.light_works[sensor]:
                offset = light[sensor] - state.dark[sensor]
                if sweep == 0:
                    total, count = total + offset, count + 1
                else:
                    limit = 2 * state.light_noise
                    state.dark[sensor] += _DARK_RATE * min(max(offset - total / count, -limit), limit)
