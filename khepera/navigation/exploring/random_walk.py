"""Random actions that need nobody to lift the robot. They show what each action does, which the reflexes learn from.

The walk never relies on which way a turn goes, so a robot with its motors swapped walks as well as any.
"""

import math
import random
from collections import deque

from khepera.navigation.exploring.obstacles import ObstacleMonitor
from khepera.perception.observation import Speeds

_SLACK = math.tau  # of net rotation, before every turn unwinds the tether


class RandomWalk:
    def __init__(
        self, monitor: ObstacleMonitor, actions: list[Speeds], top: int, uniform: bool, draws: random.Random
    ) -> None:
        self._monitor, self._actions, self._top, self._uniform, self._random = monitor, actions, top, uniform, draws
        self._plan: deque[Speeds] = deque()
        self.steps, self._escaping = 0, False
        self._leaving_turn: Speeds | None = None
        self._way_out: Speeds | None = None

    @property
    def is_escaping(self) -> bool:
        return self._escaping and bool(self._plan)

    def step(self) -> Speeds:
        monitor, self.steps = self._monitor, self.steps + 1
        if monitor.just_reached_lamp:
            self._leaving_turn = self._spin()
        in_view = monitor.ahead > monitor.in_view
        blocked = monitor.pushing or monitor.ahead > monitor.too_near
        monitor.cannot_reverse &= blocked
        if monitor.cannot_reverse and self._way_out:  # Spins that change sides would keep it in a corner.
            self._plan = deque([self._way_out])
        elif blocked and not (self._plan and sum(self._plan[0]) <= 0 and self._escaping):
            self._back_away()
        elif self._leaving_turn and not self._plan:
            self._leave_lamp(self._leaving_turn)
        elif not self._plan or (in_view and len(self._plan) > 4 and not self._escaping):
            self._escaping = False
            self._wander(in_view)
        while len(self._plan) > 1 and sum(self._plan[0]) < 0 and monitor.behind > monitor.too_near:
            self._plan.popleft()
        return self._plan.popleft()

    def forget_plan(self) -> None:
        self._plan.clear()
        self._leaving_turn = None

    def _wander(self, in_view: bool) -> None:
        if self._uniform:
            self._plan = deque([self._unwinding(self._random.choice(self._actions), slack=1.5 * _SLACK)])
        elif not in_view and self._random.random() < 0.6:
            self._hold((self._top, self._top), 5, 25)
        else:  # Holds are short near an obstacle, since what each action does there is the scarcest knowledge.
            self._hold(self._unwinding(self._random.choice(self._actions)), 1, 3 if in_view else 6)

    def _back_away(self) -> None:
        self._escaping = True
        self._way_out = self._spin()
        self._hold(self._way_out, 1, 8)
        self._plan.extendleft([(-self._top, -self._top)] * self._random.randint(2, 3))

    def _leave_lamp(self, turn: Speeds) -> None:
        bearing = self._monitor.light.bearing
        if not self._monitor.at_lamp or math.cos(bearing) < -0.7:
            self._leaving_turn = None
            self._hold((self._top, self._top), 15, 35)
        else:
            self._plan = deque([turn])
            if self._random.random() < 0.03:  # Right under a lamp it may never be behind.
                self._leaving_turn = None

    def _hold(self, speeds: Speeds, shortest: int, longest: int) -> None:
        self._plan = deque([speeds] * self._random.randint(shortest, longest))

    def _spin(self) -> Speeds:
        return self._unwinding(self._random.choice([(-self._top, self._top), (self._top, -self._top)]))

    def _unwinding(self, speeds: Speeds, slack: float = _SLACK) -> Speeds:
        """Mirror a turn that winds the tether further, the more often the more it is wound."""
        left, right = speeds
        wound = self._monitor.winding.radians
        winds = (right - left) * wound > 0
        return (right, left) if winds and self._random.random() < (wound / slack) ** 2 else speeds
