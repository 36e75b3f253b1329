"""Raw readings as the millimetres and radians that a map is made of. The gauges for that come from the log itself."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration, compass_weights, falling_light
from khepera.perception.senses import closeness_noise, closeness_of
from khepera.robot.dialects import Dialect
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
        self.ring = gauges.ring(dialect)
        self._gauges, self._calibration, self._dialect = gauges, calibration, dialect
        self._stride = dialect.mm_per_second * period
        weights = compass_weights(dialect, np.array(calibration.dead_light)) / calibration.light_noise
        self._compass = weights[:, 0] + 1j * weights[:, 1]
        self._dark = np.array(calibration.dark)
        self._past_motion = np.zeros((int(gauges.delay) + 1, count, 3))
        self._light_wait = max(round(gauges.delay - gauges.light_delay), 0)
        self._past_light = np.zeros((self._light_wait + 1, count), complex)

    def keep(self, robots: np.ndarray) -> "Odometer":
        """Drop all but these robots, and return itself."""
        self._past_motion, self._past_light = self._past_motion[:, robots], self._past_light[:, robots]
        return self

    def read(
        self,
        closeness: np.ndarray,
        light: np.ndarray,
        speeds: tuple[np.ndarray, np.ndarray],
        pulses: np.ndarray | None,
        carried: np.ndarray,
    ) -> Readings:
        """`speeds` are the last two commands, the later first. `pulses` are those counted since the step before."""
        gauges, dialect = self._gauges, self._dialect
        wheels, is_counted = wheel_travel(speeds, pulses, self._calibration.prompt_share, self._stride, dialect)
        sense = np.where(is_counted, gauges.counter_sense, gauges.command_sense)
        slip = np.where(is_counted, _SLIP, _GUESSED_SLIP)
        turn = sense * (wheels[:, 1] - wheels[:, 0]) / dialect.wheel_base
        motion = np.column_stack([wheels.mean(axis=1), turn, slip * np.hypot(*wheels.T)])
        travel, turn, noise = _delayed(motion, self._past_motion, gauges.delay).T.copy()
        ranges = np.interp(closeness, gauges.closeness, gauges.ranges)
        # Wheels that push the robot against something count on while it stands.
        ahead = np.cos(self.ring.bearings) * np.sign(travel)[:, None]
        touching = ranges <= max(self.ring.nearest + 0.04 * self.ring.unit, _MAY_TOUCH * self.ring.radius)
        pushing = np.where(touching, ahead, 0).max(axis=1).clip(0) ** 2
        glow = self._dark - falling_light(light, dialect, self._calibration.light_falls)
        lamp = np.einsum("ij,j->i", glow, self._compass)
        if gauges.light_strength:
            lamp *= gauges.light_strength / np.abs(lamp).clip(_FAINTEST_LIGHT)
        return Readings(
            travel=travel,
            turn=turn,
            travel_noise=noise / 2 + pushing * np.abs(travel),
            turn_noise=noise / dialect.wheel_base * (1 + pushing),
            ranges=ranges,
            light=_delayed(lamp, self._past_light, self._light_wait),
            carried=carried,
        )

    def read_log(self, log: Log, closeness: np.ndarray, carried: np.ndarray) -> Readings:
        last = log.last_speeds
        pulses = None if log.counters is None else np.diff(log.counters.astype(float), axis=0, prepend=np.nan)
        carried = carried | (np.arange(len(log)) == 0)
        return self.read(closeness, log.light, (last, np.vstack([last[:1], last[:-1]])), pulses, carried)


def wheel_travel(
    speeds: tuple[np.ndarray, np.ndarray], pulses: np.ndarray | None, prompt: float, stride: float, dialect: Dialect
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (left, right) in mm, and which of them come from sound counters. The others come from the commands."""
    wheels, sound = (prompt * speeds[0] + (1 - prompt) * speeds[1]) * stride, np.zeros(len(speeds[0]), bool)
    if pulses is not None:
        counted = ((pulses + 2.0**31) % 2**32 - 2**31) * dialect.mm_per_pulse
        commanded = np.maximum(np.abs(speeds[0]), np.abs(speeds[1])).max(axis=1) * stride
        sound = np.abs(counted).max(axis=1) <= _FASTEST * commanded + 0.02 * dialect.wheel_base
        wheels[sound] = counted[sound]
    return wheels, sound


def _delayed(rows: np.ndarray, past: np.ndarray, steps: float) -> np.ndarray:
    """The rows as they were so many steps ago. `past` has the last few steps of each robot, and is kept up to date."""
    if not steps:
        return rows
    series, part = np.concatenate([past, rows.reshape(-1, *past.shape[1:])]), steps % 1
    past[:] = series[-len(past) :]
    blended = part * series[:-1] + (1 - part) * series[1:]
    return blended[: len(series) - len(past)].reshape(rows.shape)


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
