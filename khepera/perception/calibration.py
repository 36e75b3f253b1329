"""What one robot's readings mean, worked out from its own log."""

from statistics import NormalDist
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from khepera.logs.reader import Log
from khepera.robot.dialects import Dialect

IN_VIEW = 0.04  # An echo above this share of full scale is no noise.
_MAX_STEPS = 50_000  # More would not sharpen any estimate.
_FEWEST_STEPS = 10  # With no more sound ones than these, it makes do with all.
_COVERED = 0.8  # of full scale
_AROUND_BACKING, _AMPLE_ECHOES = 8, 500  # steps on each side, and readings; they give a median to a few percent
_ENCOUNTER, _TELLING_ENCOUNTERS = 50, 6  # steps in which echoes may be of one wall, and the number that is proof
_LEAST_NOISE = 2.5  # counts; a quieter sensor still has errors of gain and rounding
_LAMP_APPROACH, LONGEST_APPROACH = 160.0, 600.0  # mm: a Khepera II's, as the safer guess, and the side of an arena
_CLIPPED = 0.2  # A sensor that reads 0 in this share of its quiet steps has lost the lower part of its noise.
_FEWEST_DROPOUTS = 0.01  # of the readings with something in view. A post that flits past gives a few.
_BRIDGED_IN_VAIN = 0.15  # the harm of seeing a wall for a step too long, against 1 for missing it for a step
_PROMPT_SHARE = 0.75  # of a command that acts within its own step, where the log cannot tell

Scale = Annotated[float, Meta(gt=0)]


class Calibration(Struct, frozen=True, kw_only=True):
    floors: list[float]  # proximity with nothing in view
    proximity_noise: Scale
    typical_echo: Scale  # the median rise with something in view; robots and wall colours differ widely in it
    dead_proximity: list[bool]
    dark: list[float]  # light, facing away from the lamp
    light_noise: Scale
    dead_light: list[bool]
    # Radians to the left for one unit of (right - left), in the step of the command and in the next.
    turn_now: float
    turn_next: float
    saw_light: bool
    lamp_approach: Scale  # mm over which the light doubles, on the way to the lamp
    light_falls: bool = True  # If not, readings are turned over before anything else is done with them.
    dropout: Scale | None = None  # A fall to the floor by more than this is most likely a reading that dropped out.

    @property
    def handedness(self) -> float:
        """-1 if the motors are swapped, else 1."""
        return -1.0 if self.turn_now + self.turn_next < 0 else 1.0

    @property
    def prompt_share(self) -> float:
        """How much of a command takes effect in its own step; the wheels' lag or a delay takes the rest."""
        total = self.turn_now + self.turn_next
        return min(max(self.turn_now / total, 0.0), 1.0) if total else _PROMPT_SHARE


def nominal_calibration(dialect: Dialect, period: float, polarity: str = "auto") -> Calibration:
    """For a robot that no log describes. Driving adapts the floors and dark levels."""
    turn = dialect.turn(0, 1, period)
    return Calibration(
        floors=[0.0] * dialect.ring,
        proximity_noise=0.005 * dialect.full_scale,
        typical_echo=0.12 * dialect.echo_scale,
        dead_proximity=[False] * dialect.ring,
        dark=[float(dialect.darkest)] * dialect.ring,
        light_noise=0.01 * abs(dialect.darkest - dialect.brightest),
        dead_light=[False] * dialect.ring,
        turn_now=_PROMPT_SHARE * turn,
        turn_next=(1 - _PROMPT_SHARE) * turn,
        saw_light=True,
        lamp_approach=_LAMP_APPROACH,
        light_falls=polarity != "rises",
    )


def light_falls(light: np.ndarray, dialect: Dialect, polarity: str = "auto") -> bool:
    """Whether readings fall with brightness. A lamp lights a few sensors and leaves the rest alike, which tells."""
    if polarity != "auto":
        return polarity == "falls"
    if dialect.light_falls is not None:
        return dialect.light_falls
    ring = light[:, : dialect.ring]
    return bool((np.median(ring, axis=1) - ring.mean(axis=1)).sum() >= 0)


def falling_light(light: np.ndarray, dialect: Dialect, falls: bool) -> np.ndarray:
    """The readings of the sensors round the body, such that low is bright."""
    return light[:, : dialect.ring] if falls else dialect.full_scale - light[:, : dialect.ring]


def calibrate(log: Log, polarity: str = "auto") -> Calibration:
    dialect, nominal = log.dialect, nominal_calibration(log.dialect, log.header.period)
    # A spoiled step counts as a gap. Nor does a ring that reads high all round, as under a hand, say anything of walls.
    spoiled = log.gaps | (log.proximity[:, : dialect.ring].min(axis=1) > _COVERED * dialect.full_scale)
    recent = np.flatnonzero(~spoiled if (~spoiled).sum() > _FEWEST_STEPS else np.ones(len(log)))[-_MAX_STEPS:]
    breaks = np.diff(recent, prepend=-1) > 1
    falls = light_falls(log.light[recent], dialect, polarity)
    proximity, light = log.proximity[recent, : dialect.ring], falling_light(log.light[recent], dialect, falls)
    dropout, proximity = _without_dropouts(proximity, dialect)
    floors, proximity_noise = _resting_levels(proximity)
    echoes = proximity - floors
    in_view = echoes > IN_VIEW * dialect.full_scale
    dead_proximity = _dead(~in_view.any(axis=0), echoes, 2 * IN_VIEW * dialect.full_scale, proximity_noise, dialect)
    # Following a wall gives one echo over and over. Backing away marks the steps in which the robot ran up to one.
    backing = np.convolve(log.speeds[recent].sum(axis=1) < 0, np.ones(2 * _AROUND_BACKING + 1))
    encounters = in_view & (backing[_AROUND_BACKING:-_AROUND_BACKING, None] > 0)
    typical = encounters if encounters.sum() > _AMPLE_ECHOES else in_view
    forward_echoes = echoes[:, dialect.layout.forward][typical[:, dialect.layout.forward]]
    # Sensors that saturate early see walls from most of the arena, so their median echo is that of a distant one.
    echo_is_known = len(forward_echoes) >= 50 and not dialect.saturating_range

    dimness, light_noise = _resting_levels(-light)
    light_noise = max(light_noise, _LEAST_NOISE)
    spread = light.std(axis=0)
    is_steady = (spread < 1.3 * light_noise) & (spread < np.median(spread) / 3)
    dead_light = _dead(is_steady, -dimness - light, 5 * light_noise, light_noise, dialect)
    vectors = _product(-dimness - light, compass_weights(dialect, dead_light)) / light_noise
    turns = _turn_rates(vectors, log.speeds[recent], breaks)
    stride = dialect.mm_per_second * log.header.period
    return Calibration(
        floors=floors.tolist(),
        proximity_noise=max(proximity_noise, 0.8 * nominal.proximity_noise),
        typical_echo=float(np.median(forward_echoes)) if echo_is_known else nominal.typical_echo,
        dead_proximity=dead_proximity.tolist(),
        dark=(-dimness).tolist(),
        light_noise=light_noise,
        dead_light=dead_light.tolist(),
        turn_now=turns[0] if turns else nominal.turn_now,
        turn_next=turns[1] if turns else nominal.turn_next,
        saw_light=turns is not None,
        lamp_approach=_lamp_approach(light[:, ~dead_light], vectors, log.speeds[recent] * stride, dialect),
        light_falls=falls,
        dropout=dropout,
    )


def _dead(is_silent: np.ndarray, signals: np.ndarray, clear: float, noise: float, dialect: Dialect) -> np.ndarray:
    """A silent sensor may never have faced anything. It is dead if it lacks even the others' noise, or if those that
    look nearest to its way have had a `clear` signal time and again."""
    dead = is_silent.copy()
    for sensor in np.flatnonzero(dead).tolist():
        apart = np.array([dialect.layout.apart(sensor, other) or np.inf for other in range(dialect.ring)])
        witnesses = signals.T[apart < 1.1 * apart.min()]
        encounters = min(len(set(np.flatnonzero(one > clear) // _ENCOUNTER)) for one in witnesses)
        is_mute = noise > 1 and signals[:, sensor].std() < noise / 3
        dead[sensor] = is_mute or encounters >= _TELLING_ENCOUNTERS
    return dead


def compass_weights(dialect: Dialect, dead: np.ndarray) -> np.ndarray:
    """(sensors, 2): turns the sensors' glow into a vector (ahead, aside) towards the lamp.

    The weights sum to zero, so light that reaches all sensors alike cancels. Noise of 1 stays noise of 1.
    """
    dead = dead if (~dead).sum() >= 3 else np.zeros_like(dead)
    bearings = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    responses = np.cos(bearings[:, None] - np.radians(dialect.bearings)[~dead]).clip(0) ** 1.6
    responses -= responses.mean(axis=1, keepdims=True)
    directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
    weights = np.zeros((dialect.ring, 2))
    ridge = 0.5 * np.eye(responses.shape[1])
    weights[~dead] = np.linalg.solve(responses.T @ responses + ridge, responses.T @ directions)
    return weights / np.sqrt((weights**2).sum() / 2)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` without BLAS, which may round a long product differently with each number of threads."""
    return np.einsum("ij,j...->i...", left, right)


def _without_dropouts(readings: np.ndarray, dialect: Dialect) -> tuple[float | None, np.ndarray]:
    """The fall to the floor that best tells a dropout from a wall that leaves the view, and the readings mended."""
    before, now, after = readings[:-2], readings[1:-1], readings[2:]
    floors = np.percentile(np.maximum(before, after), 5, axis=0) if len(now) else 0
    least = max(IN_VIEW * dialect.full_scale, 6 * _resting_levels(readings)[1])
    fell = (now <= floors + least / 3) & (before - now > least)
    dropped = fell & (2 * (after - now) > before - now)
    sizes = (before - now)[fell]
    order = np.argsort(-sizes, kind="stable")
    gains = np.cumsum(np.where(dropped[fell][order], 1, -_BRIDGED_IN_VAIN))
    if gains.max(initial=0) <= max(_FEWEST_DROPOUTS * (before > floors + least).sum(), 10):
        return None, readings
    mended = readings.copy()
    mended[1:-1] = np.where(dropped | (now == 0) & (np.minimum(before, after) > least / 2), before, now)
    return float(sizes[order[gains.argmax()]]), mended


def _clipped_noise(values: np.ndarray) -> tuple[float, float] | None:
    """The mean and deviation of noise that is cut off at 0, from the share of zeros and the median of the rest."""
    around = np.convolve(values, [1, 1, 1, 0, 1, 1, 1])[3:-3]  # Neighbours say which steps are quiet, without bias.
    quiet = values[around <= np.percentile(around, 25)]
    if not _CLIPPED < (zeros := float(np.mean(quiet == 0))) < 0.9:
        return None
    low, middle = NormalDist().inv_cdf(zeros), NormalDist().inv_cdf((1 + zeros) / 2)
    deviation = (float(np.median(quiet[quiet > 0])) - 0.5) / (middle - low)
    return max(0.5 - low * deviation, 0.0), deviation


def _resting_levels(readings: np.ndarray) -> tuple[np.ndarray, float]:
    """Each sensor's commonest low level, and the noise about it. A signal only ever adds to a reading."""
    levels, deviations = [], []
    window = 2 * max(float(np.median(np.abs(np.diff(readings, axis=0)))), 2.0)
    for values in readings.T:
        if clipped := _clipped_noise(values):
            levels.append(clipped[0])
            deviations.append(clipped[1])
            continue
        heights, counts = np.unique(values, return_counts=True)
        level = heights[np.searchsorted(counts.cumsum(), 0.1 * len(values))] + window / 2
        for _ in range(4):
            level = np.average(heights, weights=counts * (np.abs(heights - level) <= window) + 1e-12)
        levels.append(level)
        below = (level - 3 * window <= heights) & (heights <= level)  # Any lower is a dropout.
        deviations.append(np.sqrt(np.average((heights - level) ** 2, weights=counts * below + 1e-12)))
    return np.array(levels), float(np.median(deviations))


def _turn_rates(vectors: np.ndarray, speeds: np.ndarray, gaps: np.ndarray) -> tuple[float, float] | None:
    """How commands turn the robot, seen in how the light swings round it. None if there is no light to see."""
    bounded = (vectors[:, 0] + 1j * vectors[:, 1]) / np.sqrt((vectors**2).sum(axis=1) + 25)
    swings = bounded[2:] * bounded[1:-1].conj() * ~(gaps[2:] | gaps[1:-1])
    # Light lasts from one step to the next, and varies with the heading. Noise does not last; an offset does not vary.
    lasting = swings.real.mean() - abs(bounded.mean()) ** 2
    if lasting <= max(0.05, 4 / np.sqrt(len(swings))) * bounded.var() + 1e-6:
        return None
    difference = (speeds[:, 1] - speeds[:, 0]).astype(float)
    commands = np.column_stack([difference[1:-1], difference[:-2]])
    weighted = commands * np.abs(swings)[:, None]
    inverse = np.linalg.pinv(_product(weighted.T, commands))
    angles, rates = np.angle(swings), np.zeros(2)
    for _ in range(12):  # Maximises the agreement of the predicted swings with the seen ones.
        rates -= inverse @ _product(weighted.T, np.sin(angles + _product(commands, rates)))
    return float(rates[0]), float(rates[1])


def _lamp_approach(light: np.ndarray, vectors: np.ndarray, wheel_travel: np.ndarray, dialect: Dialect) -> float:
    """From the straight steps in the brightest light that is not yet saturated."""
    dimmest = light.max(axis=1)
    level = (dimmest - light.min(axis=1)).clip(1) / np.maximum(dimmest - dialect.brightest, 1)
    towards = (wheel_travel.mean(axis=1) * vectors[:, 0] / np.hypot(*vectors.T).clip(1e-9))[1:-1]
    growth, middle = np.diff(np.log(level))[1:], (level[1:-1] + level[2:]) / 2
    straight = wheel_travel[:, 0] == wheel_travel[:, 1]
    usable = straight[1:-1] & straight[:-2] & (np.abs(growth) < 0.35) & (middle < 0.8) & (towards != 0)
    if usable.sum() < 30:
        return _LAMP_APPROACH
    usable &= middle >= min(0.4, np.sort(middle[usable])[-30])
    slope = (growth[usable] * towards[usable]).sum() / (towards[usable] ** 2).sum()
    return float(np.log(2) / max(slope, np.log(2) / LONGEST_APPROACH))
