"""What the explorer makes of its readings, before there is any calibration."""

import cmath
import math
import statistics
from collections import deque
from operator import mul

from khepera.perception.floors import FloorTracker
from khepera.perception.light import LightMeter
from khepera.perception.observation import Observation, Speeds
from khepera.perception.winding import Winding
from khepera.robot.dialects import Dialect
from khepera.settings import Settings

IN_VIEW = 0.06  # of full scale
_SIDE_WEIGHT = 0.5  # A wall alongside is less of a threat than one ahead.
_STUCK_STEPS = 6
_PUSH = 0.45  # wheel bases of driving, over which even a far-reaching sensor's echo would grow by half
_LIT_STEPS = 3  # in a row, which noise does not give
_LEFT_LAMP = 0.7  # of the level of arrival
_USUAL_FADING = 0.33  # wheel bases of approach, at most, over which a short-range sensor's echo grows e-fold
_LONGEST_TAIL = 0.17  # of full scale
_FORGETTING = 1.002  # for each step, by which a doubtful level of contact goes back up
_LONGEST_DELAY = 4  # steps
_SURE_SWING = 1.5  # radians by which walls have swung one way rather than the other


class Surroundings:
    def __init__(self, dialect: Dialect, settings: Settings) -> None:
        self.meter = LightMeter(dialect, settings.light_polarity)
        self.winding = Winding(dialect, settings.period)
        self.echoes = [0.0] * dialect.ring
        self.ahead = self.behind = 0.0  # the strongest echoes now
        self.strongest_echo = 0.0  # so far
        self.in_view = IN_VIEW * dialect.echo_scale
        self._usual_too_near = settings.collect.too_near * dialect.echo_scale
        self._least_too_near = min(1.5 * self.in_view, self._usual_too_near)
        self.pushing = self.at_lamp = self.just_reached_lamp = self.saw_light = False
        self.cannot_reverse = False  # A safety rule has refused it, since the robot was last in the clear.
        self._lit_steps = 0
        self.handedness = 0  # +1 if the motors are wired as documented, -1 if swapped; 0 until turns have shown it
        self.last_turn = 0.0  # radians, as commanded
        self.delay = 0  # steps by which the echoes follow the commands
        self._dialect, self._settings = dialect, settings
        self._floors = FloorTracker(dialect, settings.period)
        self._threats = dialect.layout.weights(front=1, diagonal=1, sides=_SIDE_WEIGHT)
        self._directions = [cmath.rect(1, math.radians(bearing)) for bearing in dialect.bearings]
        self._level, self._level_steps, self._headway = 0.0, 0, 0.0
        self._walls = 0j
        self._spins: deque[float] = deque([0.0] * (_LONGEST_DELAY + 1), maxlen=_LONGEST_DELAY + 1)  # the latest first
        self._swings = [0.0] * (_LONGEST_DELAY + 1)  # with the spins, if the readings were so many steps late
        self._tail = 0.0  # counts that far-reaching sensors read from walls too distant to steer by
        self._approach: list[float] = []  # the echoes dead ahead, on the present straight run
        self._step = 0.0  # wheel bases, on that run
        self._fadings: deque[float] = deque(maxlen=30)
        self._contact = math.inf  # what a wall read when the robot last pushed at one

    @property
    def too_near(self) -> float:
        usual = (self._usual_too_near - self._tail) / (1 + self.delay)
        return max(min(usual, 0.55 * self._contact), self._least_too_near)

    @property
    def near(self) -> float:
        """Where a crossing ends. One that has had a wall ahead for long goes on, to show how the echo grows."""
        return (0.8 if len(self._approach) > 2 and not self._tail else 0.4) * self.too_near

    @property
    def is_wedged(self) -> bool:
        """Far-reaching sensors read this much only just before contact, though little of it may be dead ahead."""
        return self._tail > self.in_view and self.ahead > self.too_near

    @property
    def wall_echo(self) -> float:
        """What a near wall reads. Once contact has shown the walls to be dark, the strongest echo overstates it."""
        walls_are_dark = 0.55 * self._contact < self._usual_too_near - self._tail
        return self.too_near if walls_are_dark else self.strongest_echo + self._tail

    def take_in(self, seen: Observation) -> None:
        layout, arrival = self._dialect.layout, self._settings.task.arrival
        echoes = self._floors.echoes(seen)
        self._watch_fading(max(echoes[sensor] for sensor in layout.front), max(echoes), seen.speeds)
        self.echoes = echoes = [max(echo - self._tail, 0.0) for echo in echoes] if self._tail else echoes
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
        if max(map(abs, self._swings)) < 20 * _SURE_SWING:
            self._watch_swing(turn if sum(seen.speeds) == 0 else 0.0)
        swing = max(self._swings, key=abs)
        by_walls = 0 if abs(swing) < _SURE_SWING else 1 if swing > 0 else -1
        self.delay = self._swings.index(swing) if abs(swing) > max(_SURE_SWING, 1.15 * abs(self._swings[0])) else 0
        self.handedness = by_walls or self.winding.handedness or self.handedness
        self.last_turn = turn
        self._feel_for_contact(max(echoes[sensor] for sensor in layout.front), seen.speeds)

    def _watch_swing(self, spin: float) -> None:
        """A robot that spins left sees a wall swing right, though perhaps some steps later."""
        before, self._walls = self._walls, sum(map(mul, self.echoes, self._directions))
        self._spins.appendleft(spin)
        if min(abs(before), abs(self._walls)) > self.in_view:
            swing = cmath.phase(before / self._walls)
            for delay, turn in enumerate(self._spins):
                self._swings[delay] += math.copysign(min(abs(swing), abs(turn)), swing * turn)

    def _watch_fading(self, dead_ahead: float, strongest: float, speeds: Speeds) -> None:
        """An echo that grows slowly on the way to a wall comes from afar, since echoes fall with distance squared."""
        run = self._approach
        if speeds[0] == speeds[1] > 0 and max(self.in_view, 0.8 * strongest) < dead_ahead < self._usual_too_near:
            run.append(dead_ahead)
            self._step = self._dialect.turn(0, speeds[0], self._settings.period)
            return
        if len(run) > 1 and run[-1] > (1.5 if len(run) < 4 else 1.2) * run[0]:  # Far echoes take long to grow at all.
            self._fadings.append((len(run) - 1) * self._step / math.log(run[-1] / run[0]))
        if len(self._fadings) > 2 and run:  # A wall that is met at a slant grows more slowly still.
            excess = (statistics.quantiles(self._fadings, n=3)[0] / _USUAL_FADING) ** 2 - 1
            self._tail = min(max(excess * 0.1, 0.0), _LONGEST_TAIL) * self._dialect.echo_scale
        run.clear()

    def _feel_for_contact(self, dead_ahead: float, speeds: Speeds) -> None:
        """Dark walls never read high, but an echo that stops growing while the robot drives on means contact."""
        if sum(speeds) <= 0 or self.ahead < self.in_view or abs(self.ahead - self._level) > 0.2 * self._level:
            self._level, self._level_steps, self._headway = self.ahead, 0, 0.0
        self._level_steps += 1
        self._headway += self._dialect.turn(0, min(speeds), self._settings.period)  # Circling keeps an echo level too.
        self.pushing = self._level_steps > _STUCK_STEPS
        if (
            self.pushing and self._headway > _PUSH / self._dialect.size and dead_ahead > 0.9 * self.ahead
        ):  # It is not merely a wall alongside.
            self._contact = min(self._contact, dead_ahead)
        elif self.strongest_echo > 1.5 * self._contact:  # That was one dark wall, or a distant one.
            self._contact *= _FORGETTING
