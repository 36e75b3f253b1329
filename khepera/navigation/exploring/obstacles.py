"""How near the explorer may go to a wall. It has no calibration, so it finds that out from the echoes as it drives."""

import math
import statistics

from khepera.perception.floors import BEHIND, FRONT
from khepera.perception.monitor import Monitor
from khepera.perception.observation import Observation
from khepera.perception.stall import PUSH
from khepera.robot.dialects import Dialect
from khepera.settings import Settings

_STUCK_STEPS = 6
_LEFT_LAMP = 0.7  # of the level of arrival
_USUAL_FADING = 0.38  # wheel bases, at most, over which a short-range sensor's strong echo grows faint
_TAIL_GROWTH, _LONGEST_TAIL = 0.6, 0.17  # of full scale: for each wheel base more, and at most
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
        self.faint, self.strong = self._least_too_near, self._usual_too_near  # echoes, with their tail
        self.fadings: list[float] = []  # the ways over which a strong echo has grown faint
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
        """Where a crossing ends."""
        return 0.4 * self.too_near

    @property
    def whole_front(self) -> float:
        return self.front + self._tail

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

    def fit_tail(self, retreat: list[tuple[float, float]]) -> None:
        """From the travel and the echo of each step between a wall and the open. Slow fading comes from afar."""
        self.fadings.append(sum(abs(way) for way, echo in retreat if self.faint < echo < self.strong))
        excess = (statistics.median_high(self.fadings) - _USUAL_FADING) * _TAIL_GROWTH
        self.stall.background = self._tail = min(max(excess, 0.0), _LONGEST_TAIL) * self._dialect.echo_scale
