"""The safety rule that backs a robot off when it has pushed against something for seconds.

Any of three signs is enough: a sensor that stays pressed (blocked wheels may keep counting), counters that stand
still (a black obstacle shows on no sensor), or a wall alongside and a lamp that looks the same however far the
robot is told to drive (a glancing push looks like wall following).
"""

from collections import deque
from collections.abc import Callable

from khepera.errors import RobotError
from khepera.perception.health import Health
from khepera.perception.observation import Observation, Speeds
from khepera.robot.dialects import Dialect
from khepera.runtime.rules import Rule

PUSH_SECONDS = 2.0  # A controller that is merely near a wall has turned away by then.
MAX_FAILURES = 4  # two to each side
_BACK_SECONDS, _TURN = 0.6, 1.5  # about a body's length, and a quarter turn in radians
# Shares of full scale above the floor. A diagonal sensor also reads high along a wall, so it needs more.
_PRESSED_AHEAD, _PRESSED_DIAGONAL = 0.2, 0.55
_SATURATED = 0.85  # of full scale; a sensor with a high floor can rise no further
_CLEAR_LIGHT, _SAME_LIGHT = 0.09, 0.06  # of the range from dark to saturated; noise stays within the second
_STALLED = 0.2  # of the pulses that a wheel should have made; lag and reversals cost less


class Unsticking(Rule):
    name = "stuck"

    def __init__(
        self, dialect: Dialect, period: float, top_speed: int, health: Health, on_escape: Callable[[], None]
    ) -> None:
        self._escapes = 0
        self._dialect = dialect
        self._period = period
        self._top = top_speed
        self._health = health
        self._on_escape = on_escape
        self._patience = max(round(PUSH_SECONDS / period), 1)
        layout = dialect.layout
        shares = layout.weights(front=_PRESSED_AHEAD, diagonal=_PRESSED_DIAGONAL, rear=_PRESSED_AHEAD)
        self._limits = {
            sensor: min(share * dialect.echo_scale, _SATURATED * dialect.full_scale)
            for sensor, share in enumerate(shares)
            if share
        }
        self._rear = layout.rear
        self._sides = layout.left + layout.right
        self._stalls = 0
        self._culprit: int | None = None  # the sensor that set off the last escape, which worked if it is released
        self._failures = 0
        self._plan: deque[Speeds] = deque()
        self.forget_place()

    def forget_place(self) -> None:
        """An escape that is cut short has not failed. Earlier ones still count, since nobody may have freed it."""
        self._failures = max(self._failures - bool(self._plan), 0)
        self._plan.clear()
        self._pushes: dict[int, int] = {}  # steps, for each sensor that has been pressed without a break
        self._stalls, self._glances = min(self._stalls, 1), 0
        self._same_light = (0,) * self._dialect.ring
        self._counters: tuple[int, ...] | None = None

    def apply(self, observation: Observation, speeds: Speeds) -> Speeds | None:
        """The speeds of an escape, while one is under way."""
        pressed = [sensor for sensor, limit in self._limits.items() if self._health.echoes[sensor] > limit]
        left, right = observation.speeds
        self._pushes = {
            sensor: self._pushes.get(sensor, 0) + (left + right < 0 if sensor in self._rear else bool(left or right))
            for sensor in pressed
        }
        self._count_stalls(observation)
        self._count_glances(observation)
        pushes = max(self._pushes.values(), default=0)
        if self._culprit not in pressed and not self._stalls:
            self._failures = 0
        if not self._plan and max(pushes, self._stalls, self._glances) >= self._patience:
            self._culprit = max(self._pushes, key=self._pushes.__getitem__) if pushes >= self._patience else None
            behind = left + right < 0 if self._culprit is None else self._culprit in self._rear
            self._escape(1 if behind else -1)
        if not self._plan:
            return None
        # The counts start afresh after an escape, but that of stalls stays above zero until the wheels turn.
        self._pushes, self._stalls = {}, min(self._stalls, 1)
        return self._plan.popleft()

    def _count_stalls(self, observation: Observation) -> None:
        before, self._counters = self._counters, observation.counters
        if before is None or observation.counters is None or not any(observation.speeds):
            return
        least = _STALLED * self._dialect.pulses_per_second * self._period
        wheels = zip(before, observation.counters, observation.speeds, strict=True)
        stalled = any(abs(now - then) < least * abs(speed) for then, now, speed in wheels)
        self._stalls = self._stalls + 1 if stalled else 0

    def _count_glances(self, observation: Observation) -> None:
        dialect, light = self._dialect, observation.light[: self._dialect.ring]
        span, limit = dialect.darkest - dialect.brightest, _PRESSED_AHEAD * dialect.echo_scale
        if (
            sum(observation.speeds) > 1.5 * self._top
            and any(self._health.echoes[sensor] > limit for sensor in self._sides)
            and max(light) - min(light) > _CLEAR_LIGHT * span
            and max(abs(now - then) for now, then in zip(light, self._same_light, strict=True)) < _SAME_LIGHT * span
        ):
            self._glances += 1
        else:
            self._glances, self._same_light = 0, light

    def _escape(self, direction: int) -> None:
        if self._failures == MAX_FAILURES:
            raise RobotError(
                f"The robot is stuck: {MAX_FAILURES} attempts to back off have failed, so it has been stopped. "
                "Free it, check its wheels and cable, and start again. If it is free, check it with `khepera doctor`."
            )
        self._failures += 1
        self._escapes += 1
        self._on_escape()
        turn = self._top if self._escapes % 2 else -self._top
        self._plan.extend([(direction * self._top,) * 2] * max(round(_BACK_SECONDS / self._period), 1))
        self._plan.extend(
            [(-turn, turn)] * max(round(_TURN / self._dialect.turn(-self._top, self._top, self._period)), 1)
        )
