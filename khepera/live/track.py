"""What the robot makes of where it is, and where it has been. The robot's thread notes it, for the server's to read."""

import math
import time
from typing import Any

import numpy as np

from khepera.api.navigating import Navigator
from khepera.navigation.map import ArenaMap
from khepera.perception.observation import Start, in_radians
from khepera.perception.odometry import DeadReckoning
from khepera.runtime.summary import Summary

_TRAIL, _CRUMB = 500, 0.25  # points, and the wheel bases between them
_MOST_POINTS = 1000  # of each kind
_SOONEST = 0.02  # seconds between notes; a simulated robot may step far more often than a page is drawn
_SKETCH = "A first sketch"


class Track:
    def __init__(self) -> None:
        self.located: dict[str, Any] = {}
        self.trail: tuple[tuple[int, int], ...] = ()
        self.grown_map: ArenaMap | None = None  # the explorer's
        self._reckoning: DeadReckoning | None = None
        self._steps, self._noted_at = 0, -math.inf

    @property
    def start(self) -> Start | None:
        """The latest pose, as a `Navigator` takes it."""
        pose = self.located.get("pose")
        return (pose[0], pose[1], math.degrees(pose[2])) if pose else None

    def follow(self, robot: Navigator, has_map: bool) -> None:
        if time.perf_counter() < self._noted_at + _SOONEST:
            return
        self._noted_at, pose = time.perf_counter(), robot.pose
        if not has_map:
            self._go_by_wheels(in_radians(pose[:3]), robot.summary)
            return
        parts = {"belief": robot.belief, "path": robot.path, **robot.changes._asdict()}
        located: dict[str, Any] = {name: _thinned(points) for name, points in parts.items()}
        if math.isfinite(pose.radius):
            words = f"{'at' if pose.is_sure else 'probably at'} {pose.x:.0f},{pose.y:.0f}, within {pose.radius:.0f} mm"
            self.located = located | {"pose": in_radians(pose[:3]), "radius": pose.radius, "words": f"It is {words}"}
        else:
            self.located = located | {"words": "It does not know where it is yet"}

    def follow_explorer(self, summary: Summary) -> None:
        if summary.steps == self._steps:
            return
        self._steps, self._reckoning = (
            summary.steps,
            self._reckoning or DeadReckoning(summary.dialect, summary.period, (0, 0, 0)),
        )
        self._reckoning.step(summary.observation)
        grown_map, pose = getattr(summary.controller, "arena_map", None), getattr(summary.controller, "pose", None)
        if grown_map is not self.grown_map:  # Each has its own frame.
            self.grown_map, self.trail, self.located = grown_map, (), {"words": _SKETCH}
        if not grown_map:
            self._go_by_wheels(in_radians(self._reckoning.pose[:3]), summary)
        elif pose:
            self._go_by_wheels(pose, summary)

    def _go_by_wheels(self, pose: Start, summary: Summary) -> None:
        self.located = {"pose": pose, "words": _SKETCH if self.grown_map else "So far, only the wheels' trail"}
        if not self.trail or math.dist(self.trail[-1], pose[:2]) > _CRUMB * summary.dialect.wheel_base:
            self.trail = (*self.trail[-_TRAIL:], (round(pose[0]), round(pose[1])))


def _thinned(points: np.ndarray) -> list[list[int]]:
    return np.rint(points[:: len(points) // _MOST_POINTS + 1]).astype(int).tolist()
