"""How near the explorer may go to a wall. It has no calibration, so it finds that out from the echoes as it drives."""

import math
import statistics
from collections import deque

from khepera.perception.floors import BEHIND, FRONT
from khepera.perception.monitor import Monitor
from khepera.perception.observation import Observation
from khepera.perception.stall import PUSH
from khepera.robot.dialects import Dialect
from khepera.settings import Settings

_STUCK_STEPS = 6
_LEFT_LAMP = 0.7  # of the level of arrival
_USUAL_FADING = 0.33  # wheel bases of approach, at most, over which a short-range sensor's echo grows e-fold
_LONGEST_TAIL = 0.17  # of full scale
_FORGETTING = 1.002  # for each step, by which a doubtful level of contact goes back up


class ObstacleMonitor(Monitor):
    """Its echoes are without the tail: what far-reaching sensors read from walls too distant to steer by."""

    def __init__(self, dialect: Dialect, settings: Settings) -> None:
        super().__init__(dialect, settings.period, settings.light_polarity, arrival=settings.task.arrival)
        self.in_view: float = self.walls.in_view
        self.strongest = self.front = self.ahead = 0.0  # the echoes of all sensors, of the front, and by threat
        self.pushing = self.at_lamp = self.just_reached_lamp = False
        self.cannot_reverse = False  # A safety rule has refused it, since the robot was last in the clear.
        self._dialect, self._arrival, self._sectors = dialect, settings.task.arrival, self.walls.strongest
        self._usual_too_near = settings.collect.too_near * dialect.echo_scale
        self._least_too_near = min(1.5 * self.in_view, self._usual_too_near)
        self._tail = self._strongest_yet = 0.0
        self._approach: list[float] = []  # the echoes dead ahead, on the present straight run
        self._step = 0.0  # wheel bases, on that run
        self._fadings: deque[float] = deque(maxlen=30)
        self._contact = math.inf  # what a wall read when the robot last pushed at one

    @property
    def echoes(self) -> list[float]:
        return self._without_tail(self.walls.echoes[: self._dialect.ring])

    @property
    def sector_echoes(self) -> list[float]:
        return self._without_tail(self._sectors[:BEHIND])

    def _without_tail(self, echoes: list[float]) -> list[float]:
        return [max(echo - self._tail, 0.0) for echo in echoes] if self._tail else echoes

    @property
    def behind(self) -> float:
        return float(self._sectors[BEHIND] - self._tail)

    @property
    def too_near(self) -> float:
        usual: float = (self._usual_too_near - self._tail) / (1 + self.motion.delay)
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
        return self.too_near if walls_are_dark else self._strongest_yet + self._tail

    def take_in(self, seen: Observation) -> None:
        self.update(seen)
        stall, level, (strongest, front) = self.stall, self.light.level, self._sectors[: FRONT + 1]
        if (
            self.in_view < front < self._usual_too_near
            and front > 0.8 * strongest
            and seen.speeds[0] == seen.speeds[1] > 0
        ):
            self._approach.append(front)
            self._step = self.motion.travel
        elif self._approach:
            self._measure_tail()
        self.strongest, self.front, self.ahead = strongest - self._tail, front - self._tail, stall.ahead
        if self.ahead > self._strongest_yet:
            self._strongest_yet = self.ahead
        self.just_reached_lamp = level > self._arrival and not self.at_lamp
        self.at_lamp = self.just_reached_lamp or (self.at_lamp and level > _LEFT_LAMP * self._arrival)
        # Dark walls never read high, but an echo dead ahead that stops growing while the robot drives on means contact.
        self.pushing = stall.level_steps > _STUCK_STEPS
        if self.pushing and stall.headway > PUSH / self._dialect.size and self.front > 0.9 * self.ahead:
            self._contact = min(self._contact, self.front)
        elif self._strongest_yet > 1.5 * self._contact:  # That was one dark wall, or a distant one.
            self._contact *= _FORGETTING

    def _measure_tail(self) -> None:
        """An echo that grows slowly on the way to a wall comes from afar, since echoes fall with distance squared."""
        run, self._approach = self._approach, []
        if len(run) > 1 and run[-1] > (1.5 if len(run) < 4 else 1.2) * run[0]:  # Far echoes take long to grow at all.
            self._fadings.append((len(run) - 1) * self._step / math.log(run[-1] / run[0]))
            if len(self._fadings) > 2:  # A wall that is met at a slant grows more slowly still.
                excess = (statistics.quantiles(self._fadings, n=3)[0] / _USUAL_FADING) ** 2 - 1
                self._tail = min(max(excess * 0.1, 0.0), _LONGEST_TAIL) * self._dialect.echo_scale
                self.stall.background = self._tail
