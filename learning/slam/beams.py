"""Fits a model of the range sensors to a recording, with no map: how an echo fades, how wide a beam is, and how late.

For a second or so near a wall, odometry is exact and the wall is flat. Each such window has two unknowns of its own,
the wall's distance and direction, and all windows share the model. A sensor on the rim that meets a wall at an angle a
reads as if it faced one at the range r, where the wall's distance is `rim cos a + (r - rim) sqrt(1 - focus sin² a)`.
The focus is 1 for a thin ray, and about 0.7 for a wide beam. So driving gives the scale, and turning gives the zero.
"""

from typing import NamedTuple

import numpy as np

from learning.slam.readings import Readings, dead_reckoning

_WINDOW, _MOST_WINDOWS, _FEWEST_WINDOWS = 9, 160, 10  # steps in each, and how many
_ROUNDS = 9
_FLAT_SHARE = 15  # percent of the windows, at least, that show one flat wall
_OTHER_WALL = 10.0  # how much less a wide-angled echo is believed when it is too strong than when it is too weak
_WIDEST = 0.5  # the cosine of the angle beyond which a sensor is likely to see another wall
_ECHO_ERROR = 0.01  # by which the model misses an echo that has no noise
_FOCUS = (0.77, 0.05)  # mean and deviation
_SHAPE_DEVIATIONS = (1.0, 1.0, 1.0)  # of the terms of the log of the curve's slope
_DIVERGED = 8.0  # from the guess, in those terms
_AIM_DEVIATION, _OFFSET_DEVIATION, _DELAY_DEVIATION = 0.1, 0.1, 0.5  # radians, rims and steps
_NEAREST, _SHAPE, _FOCUS_AT, _DELAY, _SENSORS = 0, slice(1, 4), 4, 5, 6  # Aims and offsets come last.


class Beams(NamedTuple):
    ranges: np.ndarray  # from the centre, for each level
    focus: float
    delay: float  # steps by which the echoes follow the odometry
    bearings: np.ndarray
    noise: float  # the deviation of a range, with what the sensors' unequal gains add


def fit_beams(
    echoes: np.ndarray,
    motion: Readings,
    bearings: np.ndarray,
    rim: float,
    levels: np.ndarray,
    noise: np.ndarray,
    guess: tuple[float, float, float, float],
) -> Beams:
    """`echoes` grow from 0 to about 1 as a wall nears, and have this `noise` at these `levels`.

    `guess` has the range at the highest level, its deviation, the span to the lowest level's, and the delay.
    """
    nearest, nearest_deviation, span, delay = guess
    count = len(bearings)
    prior = np.r_[nearest, np.log(span), 0, 0, _FOCUS[0], delay, np.zeros(2 * count)]
    deviations = np.r_[
        nearest_deviation, _SHAPE_DEVIATIONS, _FOCUS[1], _DELAY_DEVIATION,
        [_AIM_DEVIATION] * count, [_OFFSET_DEVIATION * rim] * count,
    ]  # fmt: skip
    model, rows = prior.copy(), _windows(echoes, motion, levels, delay)
    seen, poses, steps = echoes[rows].clip(levels[0], levels[-1]), dead_reckoning(motion), np.arange(len(motion))
    deviation = np.hypot(np.interp(seen, levels, noise), _ECHO_ERROR)
    walls, spread = None, _OFFSET_DEVIATION * rim
    for round_ in range(_ROUNDS if len(rows) >= _FEWEST_WINDOWS else 0):
        curve, curve_jacobian = _curve(model, len(levels))
        aims, offsets = model[_SENSORS:].reshape(2, -1)
        focus, times = model[_FOCUS_AT], rows - model[_DELAY]
        positions, headings = (np.interp(times, steps, values) for values in poses)
        positions -= positions[:, _WINDOW // 2, None]
        velocity, spin = (
            np.interp(times + 0.5, steps, values) - np.interp(times - 0.5, steps, values) for values in poses
        )
        looks = headings[..., None] + bearings + aims
        if walls is None:
            weights = (seen - levels[0]) ** 2
            direction = np.angle((weights * np.exp(1j * looks)).sum(axis=(1, 2)))
            walls = np.column_stack([np.interp(seen.max(axis=2).mean(axis=1), levels, curve), direction])
        normals = np.exp(1j * walls[:, 1, None])
        moved, angles = (positions / normals)[..., None], looks - walls[:, 1, None, None]
        cos, sin = np.cos(angles).clip(_WIDEST), np.sin(angles)
        slant = np.sqrt(1 - focus * (1 - cos**2))
        beyond = (walls[:, 0, None, None] - moved.real - rim * cos) / slant
        ranges = rim + beyond + offsets
        # The curve goes on straight past its ends, so that an echo pulls on a wall that is still out of range.
        knot = np.searchsorted(-curve, -ranges).clip(1, len(levels) - 1)
        slope = (np.diff(levels) / np.diff(curve))[knot - 1]
        expected = levels[knot] + slope * (ranges - curve[knot])
        clipped = ((seen <= levels[0]) & (expected < levels[0])) | ((seen >= levels[-1]) & (expected > levels[-1]))
        used = (cos > _WIDEST) & ~clipped
        errors = (seen - expected) / deviation * used
        # Corners and the ends of walls fit badly, and count for little.
        misfit = np.minimum(errors**2, 25).sum(axis=(1, 2)) / (used.sum(axis=(1, 2)) + 1)
        usual = max(np.percentile(misfit, _FLAT_SHARE), 0.3)
        weights = (
            used
            / np.sqrt(1 + errors**2 / (6 * usual) * np.where(errors > 0, 1 + _OTHER_WALL * (1 - cos), 1))
            / (1 + (misfit / usual) ** 2)[:, None, None]
        )
        weights /= usual**0.5
        gain, turning = weights * slope / deviation, (rim + focus * beyond * cos / slant) * sin / slant
        own = np.stack([1 / slant, -moved.imag / slant - turning], axis=-1) * gain[..., None]
        shared = np.zeros((*seen.shape, len(model)))
        shared[..., :_FOCUS_AT] = -curve_jacobian[knot]
        shared[..., _FOCUS_AT] = beyond * (1 - cos**2) / (2 * slant**2)
        shared[..., _DELAY] = (velocity / normals).real[..., None] / slant - spin[..., None] * turning
        shared[..., np.arange(count), _SENSORS + np.arange(count)] = turning
        shared[..., np.arange(count), _SENSORS + count + np.arange(count)] = 1
        shared *= gain[..., None] * (round_ >= 2)  # The walls find their places first.
        own_steps, step = _solve(own, shared, errors * weights, (prior - model) / deviations, deviations, rim)
        walls += own_steps
        model += step
        if not np.abs(model[_SHAPE] - prior[_SHAPE]).max() < _DIVERGED:  # Echoes of almost black walls fit no curve.
            model, spread = prior, _OFFSET_DEVIATION * rim
            break
        model[_FOCUS_AT] = np.clip(model[_FOCUS_AT], 0.4, 1.0)
        spread = 1.5 * np.median(np.abs((seen - expected) / slope)[used]) if used.any() else spread
    aims, offsets = model[_SENSORS:].reshape(2, -1)
    noise_of_range = float(np.hypot(spread, offsets.std()))
    return Beams(_curve(model, len(levels))[0], model[_FOCUS_AT], model[_DELAY], bearings + aims, noise_of_range)


def _windows(echoes: np.ndarray, motion: Readings, levels: np.ndarray, delay: float) -> np.ndarray:
    """The rows of those in which the echoes change most."""
    rows = np.arange(int(delay) + 2, len(echoes) - _WINDOW, _WINDOW)[:, None] + np.arange(_WINDOW)
    breaks, seen = np.cumsum(motion.carried), echoes[rows].clip(levels[0], levels[-1])
    change = seen.std(axis=1).sum(axis=1) * (breaks[rows[:, 0] - int(delay) - 2] == breaks[rows[:, -1]])
    best = np.argsort(-change, kind="stable")[:_MOST_WINDOWS]
    return rows[best[change[best] > 0.1]]


def _curve(model: np.ndarray, knots: int) -> tuple[np.ndarray, np.ndarray]:
    """The range at each level, which falls, and its Jacobian."""
    terms = np.polynomial.legendre.legvander(np.linspace(-1, 1, knots - 1), 2)
    widths = np.exp(terms @ model[_SHAPE]) / (knots - 1)
    sums = np.triu(np.ones((knots, knots - 1)))
    return model[_NEAREST] + sums @ widths, np.column_stack([np.ones(knots), sums @ (widths[:, None] * terms)])


def _solve(
    own: np.ndarray, shared: np.ndarray, errors: np.ndarray, to_prior: np.ndarray, deviations: np.ndarray, rim: float
) -> tuple[np.ndarray, np.ndarray]:
    """One Gauss-Newton step, with each window's own unknowns taken out by the Schur complement."""
    own = own.reshape(len(own), -1, 2)
    rest = np.concatenate([shared, errors[..., None]], axis=-1).reshape(*own.shape[:2], -1)
    coupling = own.swapaxes(1, 2) @ rest
    solved = np.linalg.solve(own.swapaxes(1, 2) @ own + np.diag([rim**-2, 0.6**-2]), coupling)
    reduced = (rest.swapaxes(1, 2) @ rest - coupling.swapaxes(1, 2) @ solved).sum(axis=0)
    step = np.linalg.solve(reduced[:-1, :-1] + np.diag(deviations**-2), reduced[:-1, -1] + to_prior / deviations)
    return solved[..., -1] - solved[..., :-1] @ step, step
