"""The path of a whole recording, in a map that is already known."""

import numpy as np

from learning.localisation.belief import MARGIN
from learning.localisation.filter import PoseFilter, steps_of
from learning.localisation.hypotheses import CARRIED, LIGHT_AHEAD, TURN
from learning.localisation.light_model import CHANGED_LIGHT
from learning.slam.readings import Poses, Readings, wrapped

_AGREED, _AGREED_HEADING = 0.9, 0.3  # radii and radians between the two passes

_Pose = tuple[float, float, float]


def track_path(pose_filter: PoseFilter, readings: Readings) -> Poses:
    """NaN where the robot was lost. The filter runs backwards too, for the steps before it had found the robot."""
    forth, back = _forwards(pose_filter, readings, None), _backwards(pose_filter, readings, None)
    trust = np.array([_trust(forth), _trust(back)])
    share = trust[1] / np.where(trust.any(axis=0), trust.sum(axis=0), np.nan)
    return _between(forth, back, np.where(_apart(forth, back) < 1.5 * pose_filter.ring.radius, share, share.round()))


def confirmed_path(
    pose_filter: PoseFilter, readings: Readings, start: _Pose | None = None, margin: float = MARGIN
) -> Poses:
    """NaN unless the steps before and those after give one pose, in a span that somewhere leads by this margin.

    A slip or a changed wall leads each pass astray on its far side, so where they agree neither has happened.
    """
    first = _forwards(pose_filter, readings, start)
    back = _backwards(pose_filter, readings, _pose_of(first[-1], margin))
    forth = _forwards(pose_filter, readings, start or _pose_of(back[0], 0))
    agreed = _apart(forth, back) < _AGREED * pose_filter.ring.radius
    agreed &= np.abs(wrapped(forth["heading"] - back["heading"])) < _AGREED_HEADING
    agreed &= np.minimum(forth["margin"], back["margin"]) > -np.inf
    spans = np.cumsum(~agreed | readings.carried)
    agreed &= np.isin(spans, spans[agreed & (np.maximum(forth["margin"], back["margin"]) >= margin)])
    variances = np.array([forth["spread"], back["spread"]]).clip(1) ** 2
    return _between(forth, back, np.where(agreed, variances[0] / variances.sum(axis=0), np.nan))


def _pose_of(estimate: np.void, margin: float) -> _Pose | None:
    return (estimate["x"], estimate["y"], estimate["heading"]) if estimate["margin"] >= margin else None


def _forwards(pose_filter: PoseFilter, readings: Readings, start: _Pose | None) -> np.ndarray:
    return _filtered(pose_filter, steps_of(readings), start)


def _backwards(pose_filter: PoseFilter, readings: Readings, end: _Pose | None) -> np.ndarray:
    undone = steps_of(readings)[::-1].copy()
    undone[:, :LIGHT_AHEAD] = np.roll(undone[:, :LIGHT_AHEAD], 1, axis=0)
    undone[:, : TURN + 1] *= -1
    return _filtered(pose_filter, undone, end)[::-1]


def _filtered(pose_filter: PoseFilter, steps: np.ndarray, first: _Pose | None) -> np.ndarray:
    steps[:1, CARRIED] = False  # That would cast doubt on the first pose.
    return pose_filter.update(pose_filter.belief(first), steps)


def _apart(forth: np.ndarray, back: np.ndarray) -> np.ndarray:
    return np.hypot(forth["x"] - back["x"], forth["y"] - back["y"])


def _between(forth: np.ndarray, back: np.ndarray, share: np.ndarray) -> Poses:
    first, second = (Poses(one["x"] + 1j * one["y"], one["heading"]) for one in (forth, back))
    apart = second.positions - first.positions
    return Poses(first.positions + share * apart, first.headings + share * wrapped(second.headings - first.headings))


def _trust(history: np.ndarray) -> np.ndarray:
    """In a symmetric arena the light is all that tells poses apart, so that much of a lead is enough for a picture."""
    return (history["margin"] - CHANGED_LIGHT / 2).clip(0, MARGIN) / history["spread"].clip(1) ** 2
