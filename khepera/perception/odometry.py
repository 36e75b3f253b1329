"""Raw readings as the millimetres and radians that a map is made of. The gauges for that come from the log itself."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration, compass_weights, falling_light
from khepera.perception.senses import closeness_of
from khepera.robot.dialects import Dialect
from learning.slam.readings import Readings, Ring

# Shares of the wheel base. They hold to a few millimetres for every Khepera.
_RADIUS, _MID_RANGE, _PROBE = 0.6, 1.03, 0.87
_SLIP = 0.045  # of each wheel's travel in a step
_GUESSED_SLIP = 0.06  # where only the commands are known
_FAINTEST, _STRONGEST = 0.08, 1.25  # closeness: clear of the noise, and at contact
_KNOTS = 12  # points of the curve from closeness to range
_USUAL_SLOPE = 1.6  # closeness for each wheel base of approach
LONGEST_DELAY = 8  # steps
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
    radius: Length  # These four are as in `Ring`.
    probe: Length
    probe_growth: Annotated[float, Meta(ge=0, le=2)]
    noise: Length
    delay: Delay  # steps by which the proximity readings follow the wheels' counters
    light_delay: Delay

    def ring(self, dialect: Dialect) -> Ring:
        bearings = np.radians(dialect.bearings)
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
        gauges, dialect, prompt = self._gauges, self._dialect, self._calibration.prompt_share
        wheels = (prompt * speeds[0] + (1 - prompt) * speeds[1]) * self._stride
        sense, slip = np.full(len(wheels), gauges.command_sense), np.full(len(wheels), _GUESSED_SLIP)
        if pulses is not None:
            counted = ((pulses + 2.0**31) % 2**32 - 2**31) * dialect.mm_per_pulse
            commanded = np.maximum(np.abs(speeds[0]), np.abs(speeds[1])).max(axis=1) * self._stride
            sound = np.abs(counted).max(axis=1) <= _FASTEST * commanded + 0.02 * dialect.wheel_base
            wheels[sound], sense[sound], slip[sound] = counted[sound], gauges.counter_sense, _SLIP
        turn = sense * (wheels[:, 1] - wheels[:, 0]) / dialect.wheel_base
        motion = np.column_stack([wheels.mean(axis=1), turn, slip * np.hypot(*wheels.T)])
        travel, turn, noise = _delayed(motion, self._past_motion, gauges.delay).T.copy()
        ranges = np.interp(closeness, gauges.closeness, gauges.ranges)
        # Wheels that push the robot against something count on while it stands.
        ahead = np.cos(self.ring.bearings) * np.sign(travel)[:, None]
        pushing = np.where(ranges <= self.ring.nearest + 0.04 * self.ring.unit, ahead, 0).max(axis=1).clip(0) ** 2
        glow = self._dark - falling_light(light, dialect, self._calibration.light_falls)
        return Readings(
            travel=travel,
            turn=turn,
            travel_noise=noise / 2 + pushing * np.abs(travel),
            turn_noise=noise / dialect.wheel_base * (1 + pushing),
            ranges=ranges,
            light=_delayed(np.einsum("ij,j->i", glow, self._compass), self._past_light, self._light_wait),
            carried=carried,
        )

    def read_log(self, log: Log, closeness: np.ndarray, carried: np.ndarray) -> Readings:
        last = log.last_speeds
        pulses = None if log.counters is None else np.diff(log.counters.astype(float), axis=0, prepend=np.nan)
        carried = carried | (np.arange(len(log)) == 0)
        return self.read(closeness, log.light, (last, np.vstack([last[:1], last[:-1]])), pulses, carried)


def _delayed(rows: np.ndarray, past: np.ndarray, steps: float) -> np.ndarray:
    """The rows as they were so many steps ago. `past` has the last few steps of each robot, and is kept up to date."""
    if not steps:
        return rows
    series, part = np.concatenate([past, rows.reshape(-1, *past.shape[1:])]), steps % 1
    past[:] = series[-len(past) :]
    blended = part * series[:-1] + (1 - part) * series[1:]
    return blended[: len(series) - len(past)].reshape(rows.shape)


def gauge(log: Log, closeness: np.ndarray, calibration: Calibration) -> Gauges:
    dialect = log.dialect
    saturated = closeness_of(0.95 * dialect.full_scale - max(calibration.floors), calibration)
    faintest = _FAINTEST * dialect.echo_gain  # The tail of a far-reaching sensor is too flat to give a range.
    levels = np.linspace(faintest, np.clip(saturated, 0.5, _STRONGEST), _KNOTS)
    probe = _PROBE * dialect.wheel_base
    usual = {"probe": probe, "probe_growth": 0.0, "noise": 0.11 * probe, "delay": 0.0, "light_delay": 0.0}
    usual["radius"] = _RADIUS * dialect.wheel_base
    plain = Gauges(closeness=levels.tolist(), ranges=[1.0] * _KNOTS, command_sense=1, counter_sense=1, **usual)
    odometer = Odometer(plain, calibration, dialect, log.header.period)
    moves = odometer.read_log(log, closeness, log.gaps)
    commanded = np.diff(log.last_speeds, axis=1)[:, 0]

    # What stands still swings the other way as the robot turns.
    walls = np.einsum("ij,j->i", closeness, np.exp(1j * odometer.ring.bearings))
    lamp = moves.light / np.hypot(np.abs(moves.light), 8)
    swing = -(walls[1:] * walls[:-1].conj() + lamp[1:] * lamp[:-1].conj()).imag * ~log.gaps[1:]
    swing *= np.abs(moves.travel[1:]) < np.abs(moves.turn[1:]) * dialect.wheel_base  # Passing swings things too.
    return Gauges(
        closeness=levels.tolist(),
        ranges=_ranges(levels, closeness, moves, dialect).tolist(),
        command_sense=-1.0 if np.sum(swing * commanded[1:]) < 0 else 1.0,
        counter_sense=-1.0 if np.sum(swing * moves.turn[1:]) < 0 else 1.0,
        **usual,
    )


def _ranges(levels: np.ndarray, closeness: np.ndarray, moves: Readings, dialect: Dialect) -> np.ndarray:
    """From how fast the closeness grows as the robot drives squarely at a wall, or away."""
    layout, base = dialect.layout, dialect.wheel_base
    front = closeness[:, layout.front].mean(axis=1)
    middle, travel = (front[1:] + front[:-1]) / 2, moves.travel[1:] / base
    flanks = closeness[:, layout.left].max(axis=1), closeness[:, layout.right].max(axis=1)
    square = np.minimum(*flanks)[1:] + 0.35 > np.maximum(*flanks)[1:]
    chosen = square & (np.abs(moves.turn[1:]) < 0.3 * np.abs(travel)) & ~moves.carried[1:]
    chosen &= (middle > 1.5 * levels[0]) & (np.maximum(front[1:], front[:-1]) < levels[-1])
    chosen &= np.maximum(*flanks)[1:] < front[1:]
    inputs = np.column_stack([travel, travel * (middle - 0.4)])[chosen]
    ridge = np.diag([0.05, 0.005])  # A couple of steps' worth of the usual slope.
    products = np.einsum("ij,i->j", inputs, np.diff(front)[chosen]) + ridge[0] * _USUAL_SLOPE
    slope, growth = np.linalg.solve(np.einsum("ij,ik->jk", inputs, inputs) + ridge, products)
    slopes = np.maximum(slope + growth * ((levels[1:] + levels[:-1]) / 2 - 0.4), 0.25 * _USUAL_SLOPE)
    widths = np.diff(levels) / slopes
    beyond = np.append(np.cumsum(widths[::-1])[::-1], 0)
    return base * (beyond + max(_MID_RANGE - beyond[0] / 2, _RADIUS, dialect.saturating_range / base))
