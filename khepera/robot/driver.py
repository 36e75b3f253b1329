"""The robot as a small library: `with Khepera(port) as robot:`."""

import functools
from collections.abc import Callable

from khepera.errors import ForeignReply, ForeignRobot, ReplyError
from khepera.robot.conversation import TIMEOUT as TIMEOUT
from khepera.robot.dialects import Request
from khepera.robot.stopping.connection import GuardedConnection

_MOVE_SPEED = 80.0  # mm/s; the default top speed
_ON_TARGET = 0.4  # mm; five pulses of the coarsest counter


class Khepera(GuardedConnection):
    """A Khepera I, II, III or IV on a serial port, a pySerial URL, sim://ARENA or replay://LOG.

    Connecting finds the baud rate and the model, and stops the wheels. They are stopped again by `close`, at the end
    of a `with` block, and when the program exits, is interrupted, is killed or is suspended. `timeout` is the deadline
    of one exchange, in seconds. `trace` names a file for every byte sent and received.
    """

    _target: tuple[int, ...] = ()
    _lit: frozenset[int] = frozenset()

    def versions(self) -> tuple[str, ...]:
        """Those of the BIOS and the protocol or, on a Khepera III or IV, the firmware's version and revision."""
        return self._ask(self.dialect.versions)

    def proximity(self) -> tuple[int, ...]:
        """Reflected infrared, clockwise from the left, and then from any sensors that look down. High is near."""
        return self._readings(self.dialect.proximity)

    def light(self) -> tuple[int, ...]:
        """Ambient light, in the same order. On a Khepera I or II, low is bright."""
        return self._readings(self.dialect.light)

    def set_speeds(self, left: int, right: int) -> None:
        """Drive until told otherwise. Positive is forward; a unit is `dialect.mm_per_second`, 8 on a I or II."""
        self._drive(self._speed_command(left, right))

    def speeds(self) -> tuple[int, ...]:
        """The measured (left, right) speeds."""
        return self._ask(self.dialect.speeds)

    def counters(self) -> tuple[int, int]:
        """The (left, right) wheel counters, in pulses of `dialect.mm_per_pulse`."""
        return self._ask(self.dialect.counters)

    def set_counters(self, left: int = 0, right: int = 0) -> None:
        self._ask(self.dialect.set_counters(left, right))

    def move_to(self, left: int, right: int, speed: int | None = None) -> None:
        """Start to drive until the counters have these values, by default at 80 mm/s."""
        move = self.dialect.move_to(left, right)
        if speed is not None and speed < 1:
            raise ValueError(f"The speed of a move must be at least 1, not {speed}")
        self._ask(self.dialect.set_move_speed(speed or self.dialect.speed_units(_MOVE_SPEED)))
        self._drive(move)
        self._target = left, right

    def on_target(self) -> bool:
        """Whether the last `move_to` has arrived."""
        misses = (abs(wanted - now) for wanted, now in zip(self._target, self.counters(), strict=False))
        return max(misses, default=0) * self.dialect.mm_per_pulse <= _ON_TARGET

    def set_led(self, led: int, on: bool) -> None:
        self._ask(self.dialect.set_led(led, on, self._lit))
        self._lit = self._lit | {led} if on else self._lit - {led}

    def battery(self) -> float | None:
        """Volts, or None on a robot that cannot tell."""
        return self.dialect.volts(self._ask(self.dialect.battery)) if self.dialect.battery else None

    def reset_motors(self) -> None:
        """Clear the error that a blocked wheel leaves in a Khepera III. Other robots need nothing."""
        if self.dialect.reset_motors:
            self._ask(self.dialect.reset_motors)

    @functools.cached_property
    def _speed_command(self) -> Callable[[int, int], Request]:
        return functools.lru_cache(maxsize=1024)(self.dialect.set_speeds)  # A run repeats a few speeds.

    def _check_model(self) -> None:
        """A Koala may answer the greeting like a robot that is supported."""
        try:
            self.proximity()
            self.battery()
        except ReplyError as error:
            if not isinstance(error.__cause__, ForeignReply):
                raise
            raise ForeignRobot(
                f"The robot on {self.port} is not a {self.dialect.title}, though it gives its version like one, so it "
                f"was not moved. If it is one, send the authors a --trace. {error.__cause__}"
            ) from error
        self.reset_motors()

    def _readings(self, request: Request) -> tuple[int, ...]:
        """A model that may read just past its full scale is held to it."""
        values, most = self._ask(request), self.dialect.full_scale
        return values if request.high <= most else tuple(min(value, most) for value in values)
