"""What the explorer makes of its readings, before there is any calibration."""

import cmath
import math
from collections import deque
from operator import mul

from khepera.perception.floors import FloorTracker
from khepera.perception.light import LightMeter
from khepera.perception.observation import Observation
from khepera.perception.winding import Winding
from khepera.robot.dialects import Dialect
from khepera.settings import Settings

IN_VIEW = 0.06  # of full scale
_SIDE_WEIGHT = 0.5  # A wall alongside is less of a threat than one ahead.
_STUCK_STEPS = 6
_LIT_STEPS = 3  # in a row, which noise does not give
_LEFT_LAMP = 0.7  # of the level of arrival
_SURE_SWING = 1.5  # radians by which walls have swung one way rather than the other


class Surroundings:
    def __init__(self, dialect: Dialect, settings: Settings) -> None:
        self.meter = LightMeter(dialect, settings.light_polarity)
        self.winding = Winding(dialect, settings.period)
        self.echoes = [0.0] * dialect.ring
        self.ahead = self.behind = 0.0  # the strongest echoes now
        self.strongest_echo = 0.0  # so far
        self.in_view = IN_VIEW * dialect.echo_scale
        self.too_near = settings.collect.too_near * dialect.echo_scale
        self.pushing = self.at_lamp = self.just_reached_lamp = self.saw_light = False
        self.cannot_reverse = False  # A safety rule has refused it, since the robot was last in the clear.
        self._lit_steps = 0
        self.handedness = 0  # +1 if the motors are wired as documented, -1 if swapped; 0 until turns have shown it
        self.last_turn = 0.0  # radians, as commanded
        self._dialect, self._settings = dialect, settings
        self._floors = FloorTracker(dialect, settings.period)
        self._threats = dialect.layout.weights(front=1, diagonal=1, sides=_SIDE_WEIGHT)
        self._directions = [cmath.rect(1, math.radians(bearing)) for bearing in dialect.bearings]
        self._level, self._level_steps = 0.0, 0
        self._walls: deque[complex] = deque([0j, 0j], maxlen=2)
        self._swing = 0.0

    @property
    def wall_echo(self) -> float:
        """What a near wall reads. Once contact has shown the walls to be dark, the strongest echo overstates it."""
        walls_are_dark = self.too_near < self._settings.collect.too_near * self._dialect.echo_scale
        return self.too_near if walls_are_dark else self.strongest_echo

    def take_in(self, seen: Observation) -> None:
        layout, arrival = self._dialect.layout, self._settings.task.arrival
        self.echoes = echoes = self._floors.echoes(seen)
        self.ahead = max(map(mul, echoes, self._threats))
        self.strongest_echo = max(self.strongest_echo, self.ahead)
        self.behind = max((echoes[sensor] for sensor in layout.backward), default=0.0)
        self.meter.read(seen.light)
        self._lit_steps = 0 if self.meter.bearing is None else self._lit_steps + 1
        self.saw_light |= self._lit_steps >= _LIT_STEPS
        self.winding.update(seen, self.meter)
        self.just_reached_lamp = self.meter.level > arrival and not self.at_lamp
        self.at_lamp = self.just_reached_lamp or (self.at_lamp and self.meter.level > _LEFT_LAMP * arrival)
        turn = self._dialect.turn(*seen.speeds, self._settings.period)
        if abs(self._swing) < 3 * _SURE_SWING:
            self._watch_swing(spinning=sum(seen.speeds) == 0 and turn * self.last_turn > 0, turn=turn)
        by_walls = 0 if abs(self._swing) < _SURE_SWING else 1 if self._swing > 0 else -1
        self.handedness = by_walls or self.winding.handedness or self.handedness
        self.last_turn = turn
        self._feel_for_contact(max(echoes[sensor] for sensor in layout.front), sum(seen.speeds) > 0)

    def _watch_swing(self, spinning: bool, turn: float) -> None:
        """A robot that spins left sees a wall swing right."""
        self._walls.append(sum(map(mul, self.echoes, self._directions)))
        before, now = self._walls
        if spinning and min(abs(before), abs(now)) > self.in_view:
            self._swing += math.copysign(
                min(abs(cmath.phase(before / now)), abs(turn)), cmath.phase(before / now) * turn
            )

    def _feel_for_contact(self, dead_ahead: float, forwards: bool) -> None:
        """Dark walls never read high, but an echo that stops growing while the robot drives on means contact."""
        if not forwards or self.ahead < self.in_view or abs(self.ahead - self._level) > 0.2 * self._level:
            self._level, self._level_steps = self.ahead, 0
        self._level_steps += 1
        self.pushing = self._level_steps > _STUCK_STEPS
        if (
            self.pushing and dead_ahead > 0.9 * self.ahead
        ):  # Not merely a wall alongside, so this is what contact reads.
            self.too_near = max(min(self.too_near, 0.55 * dead_ahead), 1.5 * self.in_view)
