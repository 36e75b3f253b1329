"""The path of a whole recording, in a map that is already known."""

from dataclasses import replace

import numpy as np

from learning.localisation.localising import Localiser
from learning.slam.readings import Poses, Readings, wrapped

_SETTLING = 50  # steps of being sure that earn half trust. Along one bare wall, a filter is soon sure but may be wrong.


def track_path(localiser: Localiser, readings: Readings) -> Poses:
    """NaN where the robot was lost. The filter runs backwards too, for the steps before it had found the robot."""
    moves = {name: np.roll(getattr(readings, name)[::-1], 1) for name in ("travel_noise", "turn_noise", "carried")}
    moves |= {name: -np.roll(getattr(readings, name)[::-1], 1) for name in ("travel", "turn")}
    forth = localiser.update(localiser.belief(), readings)
    back = localiser.update(localiser.belief(), replace(readings[::-1], **moves))
    trust = np.array([_trust(forth), _trust(back)[::-1]])
    first, second = (Poses(one["x"] + 1j * one["y"], one["heading"]) for one in (forth, back[::-1]))
    share = trust[1] / np.where(trust.any(axis=0), trust.sum(axis=0), np.nan)
    apart = second.positions - first.positions
    share = np.where(np.abs(apart) < localiser.ring.unit, share, share.round())
    return Poses(first.positions + share * apart, first.headings + share * wrapped(second.headings - first.headings))


def _trust(history: np.ndarray) -> np.ndarray:
    steps = np.arange(len(history))
    sure_for = steps - np.maximum.accumulate(np.where(history["sure"], -1, steps))
    return sure_for / (sure_for + _SETTLING) / (1 + history["misfit"])
