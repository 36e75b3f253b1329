"""Random exploration that needs nobody to lift the robot.

It works from raw readings, since there is no calibration yet, and it never relies on which way a turn goes:
a robot with its motors swapped explores as well as any.
"""

import math
import random
from collections import deque
from collections.abc import Sequence
from itertools import compress
from operator import mul, ne, or_, sub

from khepera.control.controller import Controller, Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.settings import Settings

_FLOOR_CAP = 0.2  # A sound sensor rests below this share of full scale.
_FLOOR_WINDOW = 50  # steps; a sensor that stays higher for this long is taken to rest there
_NEAR = 0.06  # of full scale: something is in view
_SIDE_WEIGHT = 0.5  # A wall alongside is less of a threat than one ahead.
_STUCK_STEPS = 8
_SLACK = 2 * math.pi  # of net rotation, before every turn unwinds
_COMPASS_RATE = 0.03
_COMPASS_COUNTS = 30


class Explorer(Controller):
    def __init__(self, dialect: Dialect, settings: Settings, seed: int) -> None:
        self.lamp_visits = 0
        self.bumps = 0
        self._dialect = dialect
        self._period = settings.period
        self._random = random.Random(seed)
        self._uniform = settings.collect.explorer == "uniform"
        self._top = top = settings.robot.top_speed
        self._actions = [(round(left * top), round(right * top)) for left, right in settings.task.actions]
        self._too_near = settings.collect.too_near * dialect.full_scale
        self._lamp_level = settings.task.arrival
        angles = [math.radians(bearing) for bearing in dialect.bearings]
        self._ahead = [math.cos(angle) for angle in angles]
        self._aside = [math.sin(angle) for angle in angles]
        self._front = [1.0 if abs(b) < 60 else _SIDE_WEIGHT if abs(b) <= 90 else 0.0 for b in dialect.bearings]
        self._rear = [float(abs(bearing) > 90) for bearing in dialect.bearings]
        self._floors = [_FLOOR_CAP * dialect.full_scale] * dialect.sensors
        self._lowest = [math.inf] * dialect.sensors
        self._steps = 0
        self._first_light: tuple[int, ...] = ()
        self._light_works = [False] * dialect.sensors
        self._plan: deque[Speeds] = deque()
        self._escaping = False
        self._at_lamp = False
        self._leaving_turn: Speeds | None = None
        self._pressing = 0
        self._rotation = 0.0
        self._lamp_heading: float | None = None

    def status(self) -> str:
        return f"lamp visits {self.lamp_visits}, bumps {self.bumps}"

    def act(self, observation: Observation) -> Speeds:
        nearness = self._nearness(observation.proximity)
        ahead = max(map(mul, nearness, self._front))
        behind = max(map(mul, nearness, self._rear))
        light_ahead = self._watch_light(observation)

        in_view = ahead > _NEAR * self._dialect.full_scale
        # Dark walls never read high, so a long push with something in view counts as a bump too.
        self._pressing = self._pressing + 1 if in_view and sum(observation.speeds) > 0 else 0
        blocked = ahead > self._too_near or self._pressing > _STUCK_STEPS
        if blocked and not (self._plan and sum(self._plan[0]) <= 0 and self._escaping):
            self._back_away()
        elif self._leaving_turn and not self._plan:
            self._leave_lamp(self._leaving_turn, light_ahead)
        elif not self._plan or (in_view and len(self._plan) > 4 and not self._escaping):
            self._escaping = False
            self._wander(in_view)
        while len(self._plan) > 1 and sum(self._plan[0]) < 0 and behind > self._too_near:
            self._plan.popleft()
        return self._plan.popleft()

    def _nearness(self, proximity: tuple[int, ...]) -> list[float]:
        self._steps += 1
        if self._steps % _FLOOR_WINDOW == 0:
            self._floors, self._lowest = self._lowest, list(proximity)
        self._lowest = list(map(min, self._lowest, proximity))
        return list(map(sub, proximity, map(min, self._floors, self._lowest)))

    def _working_light(self, light: tuple[int, ...]) -> Sequence[int]:
        """A sensor counts as dark until its reading has changed: a dead one may be stuck at bright."""
        if all(self._light_works):
            return light
        self._first_light = self._first_light or light
        self._light_works = list(map(or_, self._light_works, map(ne, light, self._first_light)))
        dark = max(compress(light, self._light_works), default=0)
        return [reading if works else dark for reading, works in zip(light, self._light_works, strict=True)]

    def _wander(self, in_view: bool) -> None:
        if self._uniform:
            self._plan = deque([self._unwinding(self._random.choice(self._actions), slack=3 * _SLACK)])
        elif in_view:  # Short holds: what each action does near an obstacle is the scarcest knowledge.
            self._hold(self._unwinding(self._random.choice(self._actions)), 1, 3)
        elif self._random.random() < 0.6:
            self._hold((self._top, self._top), 5, 25)
        else:
            self._hold(self._unwinding(self._random.choice(self._actions)), 1, 6)

    def _back_away(self) -> None:
        self.bumps += not self._escaping
        self._escaping, self._pressing = True, 0
        self._hold(self._spin(), 1, 8)
        self._plan.extendleft([(-self._top, -self._top)] * self._random.randint(2, 3))

    def _leave_lamp(self, turn: Speeds, light_ahead: float) -> None:
        if light_ahead < -0.7 or not self._at_lamp:
            self._leaving_turn = None
            self._hold((self._top, self._top), 15, 35)
        else:
            self._plan = deque([turn])
            if self._random.random() < 0.03:  # Right under a lamp it may never be behind.
                self._leaving_turn = None

    def _watch_light(self, observation: Observation) -> float:
        """Count lamp visits, keep track of the net rotation, and return the cosine of the light's bearing."""
        self._rotation += self._dialect.turn(*observation.speeds, self._period)
        light = self._working_light(observation.light)
        dimmest, brightest = max(light), min(light)
        level = (dimmest - brightest) / max(dimmest - self._dialect.brightest, 100)
        if level > self._lamp_level and not self._at_lamp:
            self.lamp_visits += 1
            self._at_lamp, self._leaving_turn = True, self._spin()
        elif level < 0.7 * self._lamp_level:
            self._at_lamp = False
        if dimmest - brightest < _COMPASS_COUNTS:
            return 0.0
        glow = [(dimmest - reading) ** 2 for reading in light]
        bearing = math.atan2(sum(map(mul, glow, self._aside)), sum(map(mul, glow, self._ahead)))
        # Unequal wheels wind a tether without any command showing it. The lamp stays put, so it is a compass.
        if self._lamp_heading is None:
            self._lamp_heading = self._rotation + bearing
        self._rotation += _COMPASS_RATE * math.sin(self._lamp_heading - self._rotation - bearing)
        return math.cos(bearing)

    def _hold(self, speeds: Speeds, shortest: int, longest: int) -> None:
        self._plan = deque([speeds] * self._random.randint(shortest, longest))

    def _spin(self) -> Speeds:
        return self._unwinding(self._random.choice([(-self._top, self._top), (self._top, -self._top)]))

    def _unwinding(self, speeds: Speeds, slack: float = _SLACK) -> Speeds:
        """Mirror a turn that winds the tether further, the more often the more it is wound."""
        left, right = speeds
        winds = (right - left) * self._rotation > 0
        return (right, left) if winds and self._random.random() < (self._rotation / slack) ** 2 else speeds
