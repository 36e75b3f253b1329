"""How well the light fits a hypothesis, and what it says of the pose while it does.

Daylight is an unknown that each hypothesis estimates. Any other change of the light has one price, however long it
lasts, which is less than it takes to refute a hypothesis: the light suggests, and only walls decide.
"""

import math
from typing import Any

import numpy as np

from learning.jit import inner
from learning.localisation.fields import (
    DAZZLED,
    GROWTH_X,
    GROWTH_Y,
    LIGHT_VARIANCE,
    LIGHT_X,
    LIGHT_Y,
    SWING_X,
    SWING_Y,
    cell_at,
)
from learning.localisation.hypotheses import HEADING, LIGHT_AHEAD, LIGHT_ASIDE, TRAVEL, TURN, X, Y
from learning.localisation.kalman import spread_of, take_in

NEW_SHADOW, CHANGED_LIGHT = 6.0, 10.0  # nats: for a shadow that has come or gone, and for a lamp that has moved
CLEAR_LIGHT = 4.0  # Light is in deviations of its noise.
DAYLIGHT, _DAYLIGHT_DRIFT = 1.5, 0.03  # deviations of its change: since the map was made, and in a step
_TOLERANCE = 0.22  # of the light's strength, for the sensors' gains and the lamp's power
_CORRELATION = 6.0  # readings that share one error
_USUAL_MISFIT, _WORST_MISFIT, _MISFIT_COST = 3.0, 10.0, 0.08  # squared deviations, and nats for each
_RECENT = 0.3  # the weight of the latest reading
_FITTING = 1.5  # nats, up to which a misfit is only noise
_SHADE, _FROM_LAMP = 0.25, 0.45  # of the light's power, in a shadow; radians within which light comes from the lamp
_BEARING_NOISE, _STRENGTH_NOISE, _FIX_CORRELATION = 0.16, 0.13, 8.0  # radians, a share, and readings
_STILL, _MISSED, _SHORTEST_HOLD = 3.0, 25.0, 12  # squared deviations in a step and in all, and steps


@inner
def weigh_light(hypothesis: Any, step: np.ndarray, weight: float, fields: Any, gain: np.ndarray) -> None:
    mean, cells = hypothesis.mean, fields.cells
    i, j = cell_at(fields, mean[X], mean[Y])
    facing = complex(math.cos(mean[HEADING]), math.sin(mean[HEADING]))
    seen = complex(step[LIGHT_AHEAD], step[LIGHT_ASIDE]) * facing - hypothesis.daylight
    expected = complex(cells[i, j, LIGHT_X], cells[i, j, LIGHT_Y])
    weaker, stronger = min(power(seen), power(expected)), max(power(seen), power(expected))
    variance = 0.5 + cells[i, j, LIGHT_VARIANCE] + cells[i, j, DAZZLED] * power(expected) / 4
    variance += (_TOLERANCE**2 + hypothesis.covariance[HEADING, HEADING]) * weaker
    unknown = hypothesis.daylight_variance + weight * _DAYLIGHT_DRIFT**2
    misfit = min(power(seen - expected) / (variance + unknown), _WORST_MISFIT)
    hypothesis.unlikeness += _RECENT * (misfit / 2 + math.log(variance + unknown) - hypothesis.unlikeness)
    share = weight * unknown / (weight * unknown + _CORRELATION * variance) * (misfit < _WORST_MISFIT)
    hypothesis.daylight += share * (seen - expected)
    hypothesis.daylight_variance = (1 - share) * unknown

    cost = weight * _MISFIT_COST * (misfit - _USUAL_MISFIT)
    if cost > 0:
        towards = seen * (fields.lamp - complex(mean[X], mean[Y])).conjugate()
        from_lamp = abs(towards.imag) < math.tan(_FROM_LAMP) * towards.real
        is_dark = min(power(seen), power(seen + hypothesis.daylight)) < min(CLEAR_LIGHT**2, power(expected))
        if is_dark or (from_lamp and weaker < _SHADE * stronger and power(expected) < CLEAR_LIGHT**2 + 2 * variance):
            hypothesis.shadow_cost = min(hypothesis.shadow_cost + cost, NEW_SHADOW)
        else:
            hypothesis.light_cost = min(hypothesis.light_cost + cost, CHANGED_LIGHT)
        return
    # The edge of a shadow is never quite where the map has it, so light that fits wins some cost back.
    is_clear = weaker > CLEAR_LIGHT**2
    if is_clear or hypothesis.light_cost < _FITTING:
        hypothesis.light_cost = max(hypothesis.light_cost + cost, 0.0)
    if hypothesis.shadow_cost < 2 * _FITTING:
        hypothesis.shadow_cost = max(hypothesis.shadow_cost + cost, 0.0)
    if is_clear and hypothesis.light_cost < _FITTING and not cells[i, j, DAZZLED]:
        error, noise = (seen - expected) / expected, (cells[i, j, LIGHT_VARIANCE] + unknown) / power(expected)
        swing = float(cells[i, j, SWING_X]), float(cells[i, j, SWING_Y]), -1.0
        growth = float(cells[i, j, GROWTH_X]), float(cells[i, j, GROWTH_Y]), 0.0
        for part, slopes, own in ((error.imag, swing, _BEARING_NOISE), (error.real, growth, _STRENGTH_NOISE)):
            predicted = spread_of(hypothesis, slopes, gain)
            take_in(hypothesis, part, weight / (weight * predicted + _FIX_CORRELATION * (own**2 + noise)), gain)


@inner
def seems_held(hypothesis: Any, steps: np.ndarray, fields: Any) -> bool:
    """Whether the light has stayed the same over the last of these steps, where by the map it should have changed.

    Wheels that slip count on, so nothing else can show that a robot on open floor is being held.
    """
    x, y, heading, cells = hypothesis.mean[X], hypothesis.mean[Y], hypothesis.mean[HEADING], fields.cells
    seen_sum = expected_sum = seen_moment = expected_moment = 0j
    seen_power = 0.0
    for count in range(1, len(steps) + 1):
        step = steps[len(steps) - count]
        i, j = cell_at(fields, x, y)
        cos, sin = math.cos(heading), math.sin(heading)
        seen = complex(step[LIGHT_AHEAD], step[LIGHT_ASIDE])
        expected = complex(cells[i, j, LIGHT_X], cells[i, j, LIGHT_Y]) * complex(cos, -sin)
        seen_sum, seen_moment, seen_power = seen_sum + seen, seen_moment + count * seen, seen_power + power(seen)
        expected_sum, expected_moment = expected_sum + expected, expected_moment + count * expected
        steady = seen_sum / count
        is_patchy = cells[i, j, DAZZLED] or cells[i, j, LIGHT_VARIANCE] > 2 + 0.05 * power(expected)
        if is_patchy or seen_power - count * power(steady) > _STILL * (count + 3) or abs(steady) < 0.7 * CLEAR_LIGHT:
            return False
        # The least-squares change over these steps, whose variance by noise is 12 / count.
        scale = 12 / (count * (count + 1))
        seen_change = scale * (seen_moment - (count + 1) / 2 * seen_sum)
        expected_change = scale * (expected_moment - (count + 1) / 2 * expected_sum)
        is_still = power(seen_change) * count / 12 < 2 * _STILL and abs(seen_change) < abs(expected_change) / 3
        is_missed = power(expected_change) * count / 12 > _MISSED and abs(expected_change) > 0.4 * abs(steady)
        if count >= _SHORTEST_HOLD and is_still and is_missed and abs(expected - steady) < 2 + _TOLERANCE * abs(steady):
            return True
        x, y, heading = x - step[TRAVEL] * cos, y - step[TRAVEL] * sin, heading - step[TURN]
    return False


@inner
def power(light: complex) -> float:
    return light.real**2 + light.imag**2
