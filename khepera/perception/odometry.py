"""Raw readings as the millimetres and radians that a map is made of. The gauges for that come from the log itself."""

import math
from operator import sub
from types import SimpleNamespace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration, falling_light
from khepera.perception.light import lamp_vector, light_state
from khepera.perception.observation import Observation, Pose, Start
from khepera.perception.senses import closeness_noise, closeness_of
from khepera.perception.state import for_any_ring, state_of
from khepera.robot.dialects import Dialect
from learning.jit import in_order, kernel
from learning.slam.beams import Beams, fit_beams
from learning.slam.readings import Readings, Ring, Wheels

# In radii of the body:
_USUAL_NEAREST, _USUAL_MIDDLE = 1.25, 1.8  # of the ranges that a sensor tells apart
_MAY_TOUCH = 1.4  # what a weak sensor or a grey wall may read at contact
_MOST_NOISE, _LONGEST_REACH = 0.2, 3.0  # of a range. Further off, a beam meets so much that no simple model holds.
_SLIP = 0.045  # of each wheel's travel in a step
_GUESSED_SLIP = 0.06  # where only the commands are known
_FAINTEST, _STRONGEST = 0.08, 1.25  # closeness: clear of the noise, and at contact
_FAINTEST_LIGHT = 2.0  # deviations of the noise
_KNOTS = 12  # points of the curve from closeness to range
_LEAST_DELAY, LONGEST_DELAY = 0.15, 8  # steps
_FASTEST = 2.5  # times the commands. Counters that move more were reset, or misread.
# Dead reckoning also follows two flawed robots, and is as unsure as they are far off. Each array has it, and those two.
_UNEQUAL_WHEELS, _WRONG_BASE, _SLIP_OF_WAY = np.array([0, 0.02, 0]), np.array([0, 0, 0.03]), 0.01

Knots = Annotated[list[float], Meta(min_length=_KNOTS, max_length=_KNOTS)]
Length = Annotated[float, Meta(gt=0, le=10_000)]
Delay = Annotated[float, Meta(ge=0, le=LONGEST_DELAY)]


class Gauges(Struct, frozen=True, kw_only=True):
    closeness: Knots  # rising
    ranges: Knots  # mm from the centre to a wall that gives that closeness to a sensor that faces it
    # -1 where right > left turns the robot right, in the commands and in the counters. Swapped cables may do either.
    command_sense: float
    counter_sense: float
    bearings: list[float]  # These five are as in `Ring`.
    radius: Length
    probe: Length
    probe_growth: Annotated[float, Meta(ge=0, le=2)]
    noise: Length
    delay: Delay  # steps by which the proximity readings follow the wheels' counters
    light_delay: Delay
    light_strength: Length | None = None  # that all light is read as, for a map that has only its direction

    def ring(self, dialect: Dialect) -> Ring:
        if len(self.bearings) != dialect.ring:
            raise ValueError("its map was made with another number of sensors")
        bearings = np.array(self.bearings)
        return Ring(bearings, self.radius, self.ranges[-1], self.ranges[0], self.probe, self.noise, self.probe_growth)


class Odometer:
    """Turns raw readings into `Readings`: one step of each of `count` robots, or any number of steps of one.

    Where the proximity readings come late, the motion and the light are held back until they line up with them.
    """

    def __init__(
        self, gauges: Gauges, calibration: Calibration, dialect: Dialect, period: float, count: int = 1
    ) -> None:
        self.ring, self._dialect, self._light_falls = gauges.ring(dialect), dialect, calibration.light_falls
        wait = max(round(gauges.delay - gauges.light_delay), 0)
        fields = {
            **_wheel_model(dialect, period, calibration.prompt_share),
            **light_state(calibration, dialect),
            "command_sense": float(gauges.command_sense),
            "counter_sense": float(gauges.counter_sense),
            "touching": max(self.ring.nearest + 0.04 * self.ring.unit, _MAY_TOUCH * self.ring.radius),
            "cosines": np.cos(self.ring.bearings),
            "light_noise": float(calibration.light_noise),
            "light_strength": float(gauges.light_strength or 0),
            "delay": float(gauges.delay),
            "light_wait": float(wait),
        }
        self._model, self._curve = state_of(for_any_ring(fields)), np.array([gauges.closeness, gauges.ranges])
        self._past = np.zeros((count, 5, max(int(gauges.delay), wait) + 2))  # for each thing that is held back

    def keep(self, robots: np.ndarray) -> "Odometer":
        """Drop all but these robots, and return itself."""
        self._past = self._past[robots]
        return self

    def held_back(self) -> np.ndarray:
        """The travel and the turn of each robot that its ranges have yet to show."""
        shares = (self._model["delay"][0] - np.arange(self._past.shape[2])).clip(0, 1)
        return (self._past[:, [0, 2]] @ shares).T

    def read(
        self,
        closeness: np.ndarray,
        light: np.ndarray,
        speeds: tuple[np.ndarray, np.ndarray],
        pulses: np.ndarray | None,
        carried: np.ndarray,
    ) -> Readings:
        """`speeds` are the last two commands, the later first. `pulses` are those counted since the step before."""
        ranges, last = np.interp(closeness, *self._curve), speeds[0]
        wheels = np.concatenate([*speeds, np.full(last.shape, np.nan) if pulses is None else pulses], 1, dtype=float)
        light = np.ascontiguousarray(falling_light(light, self._dialect, self._light_falls), float)
        travel, turn, travel_noise, turn_noise, ahead, aside = _read(self._model, self._past, wheels, ranges, light)
        return Readings(travel, turn, travel_noise, turn_noise, ranges, ahead + 1j * aside, carried)

    def read_log(self, log: Log, closeness: np.ndarray, carried: np.ndarray) -> Readings:
        last = log.last_speeds
        pulses = None if log.counters is None else np.diff(log.counters.astype(float), axis=0, prepend=np.nan)
        carried = carried | (np.arange(len(log)) == 0)
        return self.read(closeness, log.light, (last, np.vstack([last[:1], last[:-1]])), pulses, carried)


@kernel
def _read(
    models: np.ndarray, pasts: np.ndarray, wheels: np.ndarray, ranges: np.ndarray, light: np.ndarray
) -> np.ndarray:
    model, read = models[0], np.empty((6, len(wheels)))
    for row in range(len(wheels)):
        past, lamp = pasts[row % len(pasts)], lamp_vector(model, light[row]) / model.light_noise
        if model.light_strength:
            lamp *= model.light_strength / max(abs(lamp), _FAINTEST_LIGHT)
        left, right, is_counted = wheel_travel(model, wheels[row])
        sense, slip = (model.counter_sense, _SLIP) if is_counted else (model.command_sense, _GUESSED_SLIP)
        travel, pushing = _delayed((left + right) / 2, past[0], model.delay), 0.0
        for sensor in range(ranges.shape[1]):  # Wheels that push the robot against something count on while it stands.
            if ranges[row, sensor] <= model.touching and model.cosines[sensor] * travel > 0:
                pushing = max(pushing, model.cosines[sensor] ** 2)
        noise = _delayed(slip * math.hypot(left, right), past[1], model.delay)
        read[0, row], read[1, row] = travel, _delayed(sense * (right - left) / model.wheel_base, past[2], model.delay)
        read[2, row], read[3, row] = noise / 2 + pushing * abs(travel), noise / model.wheel_base * (1 + pushing)
        read[4, row] = _delayed(lamp.real, past[3], model.light_wait)
        read[5, row] = _delayed(lamp.imag, past[4], model.light_wait)
    return read


@in_order
def _delayed(value: float, past: np.ndarray, steps: float) -> float:
    """The value of so many steps ago. `past` has the last few, the latest first, and is kept up to date."""
    for age in range(len(past) - 1, -1, -1):
        past[age] = past[age - 1] if age else value
    return float(steps % 1 * past[int(steps) + 1] + (1 - steps % 1) * past[int(steps)])


@in_order
def wheel_travel(model: Any, row: Any) -> tuple[float, float, bool]:
    """Left and right in mm, and whether they come from sound counters, or else from the commands.

    `row` has three pairs of left and right: the last command, the one before, and the pulses since or NaN.
    """
    left = ((row[4] + 2.0**31) % 2**32 - 2**31) * model.mm_per_pulse
    right = ((row[5] + 2.0**31) % 2**32 - 2**31) * model.mm_per_pulse
    commanded = max(max(abs(row[0]), abs(row[1])), max(abs(row[2]), abs(row[3]))) * model.stride
    most = _FASTEST * commanded + 0.02 * model.wheel_base
    if abs(left) <= most and abs(right) <= most:
        return left, right, True
    now, later = model.prompt_share * model.stride, (1 - model.prompt_share) * model.stride
    return now * row[0] + later * row[2], now * row[1] + later * row[3], False


class DeadReckoning:
    """Where one robot is by its wheels alone, for when there is no map."""

    def __init__(self, dialect: Dialect, period: float, start: Start) -> None:
        self._wheels = SimpleNamespace(**_wheel_model(dialect, period, 1.0))
        self._before: Observation | None = None
        self.restart(start)

    def restart(self, start: Start) -> None:
        x, y, degrees = start
        self._positions, self._headings = np.full(3, complex(x, y)), np.full(3, math.radians(degrees))
        self._way = 0.0

    def step(self, seen: Observation) -> None:
        before, self._before = self._before or seen, seen
        pulses = map(sub, seen.counters, before.counters) if seen.counters and before.counters else [math.nan] * 2
        left, right, _ = wheel_travel(self._wheels, (*seen.speeds, *before.speeds, *pulses))
        travel = (left + right) / 2
        turns = ((right - left) * (1 + _WRONG_BASE) + travel * _UNEQUAL_WHEELS) / self._wheels.wheel_base
        self._positions += travel * np.exp(1j * (self._headings + turns / 2))
        self._headings += turns
        self._way += math.inf if seen.moved else abs(travel)

    @property
    def pose(self) -> Pose:
        position, heading = complex(self._positions[0]), math.remainder(self._headings[0], math.tau)
        radius = float(np.linalg.norm(self._positions - position) + _SLIP_OF_WAY * self._way)
        return Pose(position.real, position.imag, math.degrees(heading), radius, False)


def _wheel_model(dialect: Dialect, period: float, prompt_share: float) -> dict[str, float]:
    sizes = {"mm_per_pulse": float(dialect.mm_per_pulse), "wheel_base": float(dialect.wheel_base)}
    return sizes | {"stride": float(dialect.mm_per_second * period), "prompt_share": prompt_share}


def wired(gauges: Gauges, log: Log, closeness: np.ndarray, calibration: Calibration) -> Gauges:
    """With this log's senses of turning and its delays, in whole steps. What stands still swings against a turn."""
    plain = replace(gauges, command_sense=1.0, counter_sense=1.0, delay=0.0, light_delay=0.0)
    moves = Odometer(plain, calibration, log.dialect, log.header.period).read_log(log, closeness, log.gaps)
    # Passing swings things too.
    pivots = np.abs(moves.travel[1:]) < np.abs(moves.turn[1:]) * log.dialect.wheel_base
    turns = np.array([moves.turn[1:], np.diff(log.last_speeds, axis=1)[1:, 0]]) * pivots

    def agreement(seen: np.ndarray) -> np.ndarray:
        """(delay, counters or commands)"""
        swing = np.pad(-(seen[1:] * seen[:-1].conj()).imag * ~log.gaps[1:], (0, LONGEST_DELAY))
        return np.einsum("ij,kj->ik", sliding_window_view(swing, len(log) - 1), turns)

    walls = agreement(np.einsum("ij,j->i", closeness, np.exp(1j * np.radians(log.dialect.bearings))))
    lamp = agreement(moves.light / np.hypot(np.abs(moves.light), 8))
    counter_sense, command_sense = np.where((walls + lamp)[np.abs(walls + lamp)[:, 0].argmax()] < 0, -1.0, 1.0).tolist()
    delay, light_delay = (float(np.argmax(counter_sense * one[:, 0])) for one in (walls, lamp))
    return replace(
        gauges, command_sense=command_sense, counter_sense=counter_sense, delay=delay, light_delay=light_delay
    )


def gauge(log: Log, closeness: np.ndarray, calibration: Calibration, wheels: Wheels) -> Gauges:
    """Turns show where ranges begin, so a wheel base that is 5% off moves the walls, unless `wheels` knows of it."""
    dialect, radius = log.dialect, log.dialect.radius
    saturated = np.clip(closeness_of(0.95 * dialect.full_scale - max(calibration.floors), calibration), 0.5, _STRONGEST)
    levels = np.linspace(_FAINTEST * dialect.echo_gain, saturated, _KNOTS)
    nearest = max(_USUAL_NEAREST * radius, dialect.saturating_range)
    usual = Beams(nearest + np.linspace(radius, 0, _KNOTS), 0.7, 0.0, np.radians(dialect.bearings), 0.15 * radius)
    wiring = wired(_gauges(usual, levels, radius), log, closeness, calibration)
    prompt = Odometer(replace(wiring, delay=0.0), calibration, dialect, log.header.period)
    motion, noise = prompt.read_log(log, closeness, log.gaps).corrected(wheels), closeness_noise(levels, calibration)
    # Sensors that saturate well before contact do so at a known range.
    guess = nearest, (0.003 if dialect.saturating_range else 0.5) * radius, radius, wiring.delay
    beams = fit_beams(closeness, motion, usual.bearings, radius, levels, noise, guess)

    # The tail of an echo is too flat to give a range.
    ranges, range_noise = beams.ranges, np.maximum.accumulate((noise * -np.gradient(beams.ranges, levels))[::-1])
    farthest = min(np.interp(_MOST_NOISE * radius, range_noise, ranges[::-1]), _LONGEST_REACH * radius)
    farthest = max(farthest, ranges[-1] + radius / 3)
    # The fit finds the zero only to a third of a radius, and the usual middle is as good a guess. So they share.
    shift = 0 if dialect.saturating_range else (_USUAL_MIDDLE * radius - (farthest + max(ranges[-1], radius)) / 2) / 2
    low, high = np.interp([farthest, radius - shift], ranges[::-1], levels[::-1])
    kept = np.linspace(low, high, _KNOTS) if low < high else levels
    return replace(
        _gauges(beams._replace(ranges=np.interp(kept, levels, ranges) + shift), kept, radius),
        command_sense=wiring.command_sense,
        counter_sense=wiring.counter_sense,
        delay=float(min(beams.delay, LONGEST_DELAY)) if beams.delay > _LEAST_DELAY else 0.0,
        light_delay=wiring.light_delay,
    )


def _gauges(beams: Beams, levels: np.ndarray, radius: float) -> Gauges:
    middle = (beams.ranges[0] + beams.ranges[-1]) / 2
    return Gauges(
        closeness=levels.tolist(),
        ranges=beams.ranges.tolist(),
        command_sense=1.0,
        counter_sense=1.0,
        bearings=beams.bearings.tolist(),
        radius=radius,
        probe=float(radius + beams.focus * max(middle - radius, 0)),
        probe_growth=float(beams.focus),
        noise=beams.noise,
        delay=0.0,
        light_delay=0.0,
    )
