"""The robot as a small library: `with Khepera(port) as robot:`."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Self, TypeVar

import serial

from khepera.errors import ForeignReply, Frozen, KheperaError, PortError, ReplyError, RobotError, StopRequested
from khepera.files import FilePath
from khepera.robot import exits
from khepera.robot.conversation import Conversation
from khepera.robot.dialects import Request
from khepera.robot.guard import Guard, guard_for
from khepera.robot.handshake import BAUD_RATES, handshake
from khepera.robot.link import Link
from khepera.robot.trace import Trace

Values = TypeVar("Values")

TIMEOUT = 0.25
_ATTEMPTS = 4
_MOVE_SPEED = 80.0  # mm/s
_ON_TARGET = 0.4  # mm
_NAP = 0.05


class Khepera:
    """A Khepera I, II or III on a serial port, a pySerial URL, sim://ARENA or replay://LOG.

    Connecting finds the baud rate and the model, and stops the wheels. They are stopped again by `close`, at the end
    of a `with` block, and when the program exits, is killed or is suspended. `timeout` is the deadline of one
    exchange, in seconds. `trace` names a file for every byte sent and received.
    """

    def __init__(
        self,
        port: str | serial.SerialBase,
        baud: int | None = None,
        timeout: float = TIMEOUT,
        trace: FilePath | None = None,
    ) -> None:
        self._attempts = _ATTEMPTS
        self._supervised = self._closed = self._stop_requested = False
        self._guard: Guard | None = None
        self._target: tuple[int, int] | None = None
        self._turn_to_speak = threading.RLock()
        with contextlib.ExitStack() as undo:
            tracer = None if trace is None else Trace(trace)
            if tracer:
                undo.callback(tracer.close)
            self._link = Link(port, baud or BAUD_RATES[0], tracer)
            undo.callback(self._link.close)
            self.port = self._link.name
            self.baud, self.dialect = handshake(self._link, [baud] if baud else BAUD_RATES, timeout)
            self.line = Conversation(self._link, self.dialect, timeout)
            self.stop()
            self._check_model()
            self.line.faults = self.line.restarts = 0
            self._start_guard()
            self._release = undo.pop_all().close
        self._watched = exits.Watched(self._close_quietly, self._halt)
        exits.watch(self._watched)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, PortError | ReplyError | RobotError):
            self._close_quietly()  # The first failure says more than a failed stop would.
        else:
            self.close()

    def close(self) -> None:
        """Stop the wheels and release the port."""
        if self._closed:
            return
        try:
            with exits.undisturbed():
                try:
                    self._attempts = _ATTEMPTS
                    self.stop()
                finally:
                    self._closed = True
                    self._end_guard()
                    self._release()
        finally:
            exits.unwatch(self._watched)

    def stop(self) -> None:
        """Stop the wheels at once, whatever state the line is in."""
        self.set_speeds(0, 0)

    def versions(self) -> tuple[str, ...]:
        """Those of the BIOS and the protocol or, on a Khepera III, the firmware's version and revision."""
        request = self.dialect.versions
        return tuple(field.decode() for field in self._ask(request, request.fields))

    def proximity(self) -> tuple[int, ...]:
        """Reflected infrared, clockwise from the left. High is near."""
        return self._integers(self.dialect.proximity)

    def light(self) -> tuple[int, ...]:
        """Ambient light, in the same order. On a Khepera I or II, low is bright."""
        return self._integers(self.dialect.light)

    def set_speeds(self, left: int, right: int) -> None:
        """Drive until told otherwise. Positive is forward; a unit is `dialect.mm_per_second`, 8 on a I or II."""
        request = self.dialect.set_speeds(left, right)
        if left or right:
            self._move(request)
            return
        try:
            self._ask(request, request.fields, urgent=True)
        except ReplyError as error:
            raise ReplyError(
                f"The robot on {self.port} did not confirm the stop. If it is still moving, lift it or "
                "switch it off. Then check the cable and the battery."
            ) from error
        if self._guard:
            self._guard.set_moving(False)

    def speeds(self) -> tuple[int, ...]:
        """The measured (left, right) speeds."""
        return self._integers(self.dialect.speeds)

    def counters(self) -> tuple[int, ...]:
        """The (left, right) wheel counters, in pulses of `dialect.mm_per_pulse`."""
        return self._integers(self.dialect.counters)

    def set_counters(self, left: int = 0, right: int = 0) -> None:
        self._integers(self.dialect.set_counters(left, right))

    def move_to(self, left: int, right: int, speed: int | None = None) -> None:
        """Start to drive until the counters have these values, by default at 80 mm/s."""
        move = self.dialect.move_to(left, right)
        if speed is not None and speed < 1:
            raise ValueError(f"The speed of a move must be at least 1, not {speed}")
        self._integers(self.dialect.set_move_speed(speed or self.dialect.speed_units(_MOVE_SPEED)))
        self._move(move)
        self._target = left, right

    def on_target(self) -> bool:
        """Whether the last `move_to` has arrived."""
        misses = (abs(wanted - now) for wanted, now in zip(self._target or (), self.counters(), strict=False))
        return max(misses, default=0) * self.dialect.mm_per_pulse <= _ON_TARGET

    def set_led(self, led: int, on: bool) -> None:
        self._integers(self.dialect.set_led(led, on))

    def battery(self) -> float | None:
        """Volts, or None on a robot that cannot tell."""
        if self.dialect.battery is None:
            return None
        volts, fraction = self._integers(self.dialect.battery)
        return volts + fraction / 10_000

    def reset_motors(self) -> None:
        """Clear the error that a blocked wheel leaves in a Khepera III. Other robots need nothing."""
        if self.dialect.reset_motors:
            self._integers(self.dialect.reset_motors)

    def supervise(self) -> None:
        """For a control loop, which from now on must call this driver at least every 0.4 s; `sleep` counts.

        After a longer silence the guard stops the wheels and the next call raises `Frozen`. A failed exchange is no
        longer repeated, since only the loop knows which of its readings that leaves stale.
        """
        self._supervised, self._attempts = True, 1
        if self._guard:
            self._guard.beats_by_itself = False

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._guard:
                self._guard.beat()
            self._obey_stop_request()
            time.sleep(min(left, _NAP))

    def reconnect(self) -> None:
        """Open the port again after its adapter has been away, and stop the wheels."""
        self._end_guard()
        self._link.close()
        self._link.open()
        if handshake(self._link, [self.baud], TIMEOUT)[1] is not self.dialect:
            raise RobotError(f"Another kind of robot is now on {self.port}. Start again.")
        self.line.in_step = False
        self._start_guard()
        self.stop()

    def _check_model(self) -> None:
        """A Koala or a Khepera IV may answer B like a robot that is supported."""
        try:
            self.proximity()
            self.battery()
        except ReplyError as error:
            if not isinstance(error.__cause__, ForeignReply):
                raise
            raise RobotError(
                f"The robot on {self.port} is not a Khepera I, II or III, though it answers B like one, so it was "
                f"not moved. If it is one, send the authors a --trace. {error.__cause__}"
            ) from error
        self.reset_motors()

    def _start_guard(self) -> None:
        self._guard = guard_for(self._link, self.dialect.set_speeds(0, 0).line)
        if self._guard:
            self._guard.beats_by_itself = not self._supervised
            self._link.while_waiting = self._guard.beat

    def _end_guard(self) -> None:
        guard, self._guard = self._guard, None
        if guard:
            guard.close()
            self._stop_requested |= guard.stop_requested  # It must outlast a new connection's guard.

    def _halt(self) -> None:
        if self._guard:
            self._guard.stop_now()

    def _close_quietly(self) -> None:
        with contextlib.suppress(KheperaError):
            self.close()

    def _move(self, request: Request) -> None:
        if self._guard:
            self._guard.set_moving(True)
        self._integers(request)

    def _integers(self, request: Request) -> tuple[int, ...]:
        return self._ask(request, request.integers)

    def _ask(self, request: Request, parse: Callable[[bytes], Values], urgent: bool = False) -> Values:
        """Every command is safe to repeat, so a failed exchange is tried again."""
        attempts = self._attempts
        with self._turn_to_speak:
            while True:
                if self._closed:
                    raise PortError(f"The connection to {self.port} is closed. Open a new Khepera.")
                if self._guard:
                    self._consult(self._guard, urgent)
                try:
                    return self.line.ask(request, parse, urgent)
                except ReplyError as error:
                    attempts -= 1
                    if attempts == 0:
                        raise ReplyError(
                            f"{error} Check the battery and the cable; --trace records the line."
                        ) from error

    def _obey_stop_request(self) -> None:
        if self._stop_requested or (self._guard and self._guard.stop_requested):
            raise StopRequested(f"The robot on {self.port} was stopped by `khepera stop`.")

    def _consult(self, guard: Guard, stopping: bool) -> None:
        guard.beat()
        tripped = guard.tripped
        if tripped:
            guard.take_back_line()
            self.line.in_step = False
        if stopping:
            return
        self._obey_stop_request()
        if not guard.alive:
            raise RobotError("The guard process was killed, so a crash could leave the robot moving. Start again.")
        if tripped and self._supervised:
            raise Frozen("The control loop stood still, so the guard stopped the wheels.")
