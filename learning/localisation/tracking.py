"""The path of a whole recording, in a map that is already known."""

import numpy as np

from learning.localisation.filter import MARGIN, PoseFilter, steps_of
from learning.localisation.hypotheses import LIGHT_AHEAD, TURN
from learning.localisation.light_model import CHANGED_LIGHT
from learning.slam.readings import Poses, Readings, wrapped


def track_path(pose_filter: PoseFilter, readings: Readings) -> Poses:
    """NaN where the robot was lost. The filter runs backwards too, for the steps before it had found the robot."""
    steps = steps_of(readings)
    undone = steps[::-1].copy()
    undone[:, :LIGHT_AHEAD] = np.roll(undone[:, :LIGHT_AHEAD], 1, axis=0)
    undone[:, : TURN + 1] *= -1
    forth, back = (pose_filter.update(pose_filter.belief(), rows) for rows in (steps, undone))
    trust = np.array([_trust(forth), _trust(back)[::-1]])
    first, second = (Poses(one["x"] + 1j * one["y"], one["heading"]) for one in (forth, back[::-1]))
    share = trust[1] / np.where(trust.any(axis=0), trust.sum(axis=0), np.nan)
    apart = second.positions - first.positions
    share = np.where(np.abs(apart) < 1.5 * pose_filter.ring.radius, share, share.round())
    return Poses(first.positions + share * apart, first.headings + share * wrapped(second.headings - first.headings))


def _trust(history: np.ndarray) -> np.ndarray:
    """In a symmetric arena the light is all that tells poses apart, so that much of a lead is enough for a picture."""
    return (history["margin"] - CHANGED_LIGHT / 2).clip(0, MARGIN) / history["spread"].clip(1) ** 2
