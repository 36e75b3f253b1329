"""The shortest way of a disc that knows the arena and turns in no time.

Such a way is straight except where it wraps round a corner or a post, so it lies in the visibility graph of the
obstacles grown by the disc (Lozano-Pérez and Wesley, 1979). The disc is taken as a regular polygon drawn round it.
"""

import math
from collections.abc import Callable

import numpy as np

from khepera.sim.geometry import RADIUS, Geometry, passes_near
from learning.jit import kernel

_SIDES = 24  # The polygon's corners stand out by under 1% of the radius.
_GOAL_POINTS = 180  # round the circle of arrival
_BATCH = 64  # nodes from which ways are extended at once, so that Python takes little of the time
_GRAZE = 0.01  # mm by which a way may cut into a surface, so that one along it is not lost to rounding
_TANGENT = math.sin(2.1 * math.pi / _SIDES)  # A way leaves a corner along one of its sides, or between them.

WaysTo = Callable[[np.ndarray], np.ndarray]  # the length of the way from each point; infinite where there is none


def _circle(count: int) -> np.ndarray:
    turns = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(turns), np.sin(turns)])


class Ways:
    """Shortest ways in one arena for a robot of one radius."""

    def __init__(self, geometry: Geometry, radius: float) -> None:
        self._geometry, self._radius = geometry, radius - _GRAZE
        circles = np.unique(geometry.surfaces[:, [0, 1, RADIUS]], axis=0)  # the corners and the posts
        normals = np.broadcast_to(_circle(_SIDES), (len(circles), _SIDES, 2))
        points = circles[:, None, :2] + normals * (circles[:, None, 2:] + radius) / math.cos(math.pi / _SIDES)
        self._nodes = self._free(np.dstack([points, normals]).reshape(-1, 4))  # x, y, and the outward normal

    def to(self, goal: np.ndarray, within: float) -> WaysTo:
        """To wherever the robot's centre is `within` this distance of the goal."""
        ring = self._free(_nodes_at(np.vstack([goal, goal + within * _circle(_GOAL_POINTS)])))
        # The middle is `within` past the finish. It is tried first, and settles every way that is straight.
        ring_lengths = np.hypot(*(ring[:, :2] - goal).T) - within
        lengths = np.full(len(self._nodes), np.inf)
        surfaces, radius = self._geometry.surfaces, self._radius
        _shorten(self._nodes, lengths, ring, ring_lengths, radius, surfaces)
        waiting = np.isfinite(lengths)
        while waiting.any():  # Dijkstra's algorithm in batches. A node whose way gets shorter again waits again.
            front = np.flatnonzero(waiting)
            front = front[np.argsort(lengths[front])[:_BATCH]]
            waiting[front], before = False, lengths.copy()
            _shorten(self._nodes, lengths, self._nodes[front], lengths[front], radius, surfaces)
            waiting |= lengths < before
        reached = np.argsort(lengths)[: np.isfinite(lengths).sum()]
        via, via_lengths = np.vstack([ring, self._nodes[reached]]), np.r_[ring_lengths, lengths[reached]]

        def lengths_from(points: np.ndarray) -> np.ndarray:
            lengths = np.where(np.hypot(*(points - goal).T) <= within, 0.0, np.inf)
            _shorten(_nodes_at(points), lengths, via, via_lengths, radius, surfaces)
            return lengths.clip(0)

        return lengths_from

    def _free(self, nodes: np.ndarray) -> np.ndarray:
        return nodes[self._geometry.clearances(nodes[:, :2]) >= self._radius]


def _nodes_at(points: np.ndarray) -> np.ndarray:
    """With no normal, so that a way may leave in any direction."""
    return np.column_stack([points, np.zeros(points.shape)])


@kernel
def _shorten(
    nodes: np.ndarray,
    lengths: np.ndarray,
    via: np.ndarray,
    via_lengths: np.ndarray,
    radius: float,
    surfaces: np.ndarray,
) -> None:
    """Lower each node's length to that of a straight run to one of `via`, and on from there."""
    surface = 0  # What blocked the last run is likely to block the next, so each search starts there.
    for node in range(len(nodes)):
        x, y = nodes[node, 0], nodes[node, 1]
        for other in range(len(via)):
            dx, dy = via[other, 0] - x, via[other, 1] - y
            squared, spare = dx * dx + dy * dy, lengths[node] - via_lengths[other] - 1e-6
            if spare <= 0.0 or squared >= spare * spare:
                continue
            leaving, arriving = dx * nodes[node, 2] + dy * nodes[node, 3], dx * via[other, 2] + dy * via[other, 3]
            if max(leaving * leaving, arriving * arriving) > _TANGENT**2 * squared:
                continue
            for _ in range(len(surfaces)):
                if passes_near(x, y, x + dx, y + dy, radius, surfaces, surface):
                    break
                surface = surface + 1 if surface + 1 < len(surfaces) else 0
            else:
                lengths[node] = math.sqrt(squared) + via_lengths[other]
