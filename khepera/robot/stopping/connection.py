"""A connection whose last command is a stop, whatever threads, signals and other programs do."""

import contextlib
import os
import threading
import time
from typing import Any, Self

import serial

from khepera.errors import Frozen, HungUp, KheperaError, PortBusy, PortError, ReplyError, RobotError, StopRequested
from khepera.files import FilePath
from khepera.robot.conversation import TIMEOUT, Conversation
from khepera.robot.dialects import Request
from khepera.robot.handshake import handshake
from khepera.robot.link import Link, name_of
from khepera.robot.stopping import requests, signals
from khepera.robot.stopping.guard import Guard
from khepera.robot.stopping.halting import halt, unconfirmed

_ATTEMPTS = 4  # enough to outlast a burst of noise, and few enough to give up within two seconds
_NAP = 0.05  # seconds; well within the guard's patience
_opening = threading.Lock()


class GuardedConnection:
    """One thread at a time has the line. Each command is checked, once it is its turn, for a reason not to send it."""

    def __init__(
        self,
        port: str | serial.SerialBase,
        baud: int | None = None,
        timeout: float = TIMEOUT,
        trace: FilePath | None = None,
    ) -> None:
        self.port = name_of(port)
        self._supervised = self._stepping = self._stepping_lapsed = False
        self._open = self._closing = self._dismissed = self._asked_while_away = False
        self._failure: KheperaError | None = None  # of a close that another thread made
        self._guard: Guard | None = None  # A simulated or replayed robot dies with this process, so it needs none.
        self._turn_to_speak = threading.RLock()
        self._tags = requests.tags_of(self.port)
        self._old_requests = requests.posted(self._tags)
        with self._turn_to_speak, contextlib.ExitStack() as undo:
            undo.callback(signals.unwatch, self._claim_port())
            self._link = undo.enter_context(Link(port, baud, trace))
            self.baud, self.dialect = handshake(self._link, baud, timeout)
            self.line = Conversation(self._link, self.dialect, timeout)
            self._halt()
            self._check_model()
            self.line.faults = self.line.restarts = 0
            undo.callback(self._end_guard)
            self._start_guard()
            self._release = undo.pop_all().close
            self._open = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, PortError | ReplyError | RobotError):
            self._close_quietly()  # The first failure says more than a failed stop would.
        else:
            self.close()

    def close(self) -> None:
        """Stop the wheels and release the port."""
        with signals.undisturbed():
            self._closing = True  # Before waiting for the line, so that no other thread's command comes first.
            with self._turn_to_speak:
                failure, self._failure = self._failure, None
                if failure:
                    raise failure
                if self._open:
                    try:
                        self._stop_for_good()
                    finally:
                        self._open = False
                        self._release()

    def stop(self) -> None:
        """Stop the wheels at once, whatever state the line is in, and make sure of it."""
        with self._turn_to_speak:
            if self._open:
                self._halt()
            elif not self._dismissed:
                raise self._closed()

    def supervise(self) -> None:
        """For a control loop, which from now on must call this driver at least every 0.4 s; `sleep` counts.

        After a longer silence the guard stops the wheels and the next call raises `Frozen`. A failed exchange is no
        longer repeated, since only the loop knows which of its readings that leaves stale.
        """
        self._supervised, self._stepping_lapsed = True, self._stepping

    def end_supervision(self) -> None:
        """The loop has ended, and the program may again take its time between calls."""
        self._supervised = False

    def step_by_command(self) -> None:
        """Ask `khepera emulate` to advance one period for each speed command. To any other robot this is a stop."""
        with self._turn_to_speak:
            self._stepping = self._guard is not None  # A robot in this process has been told in other ways.
            self._ask_for_stepping(True)

    def sleep(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self._link.while_waiting()
            self._check_wanted()
            time.sleep(min(left, _NAP))

    def reconnect(self) -> None:
        """Open the port again after its adapter has been away, and stop the wheels."""
        with self._turn_to_speak:
            if self._dismissed:
                return  # The next command says why it is closed.
            if self._closing:
                raise KheperaError(str(self._closed()))  # After a PortError the loop would try again.
            self._asked_while_away |= bool(requests.posted(self._tags) - self._old_requests)
            self._reopen()
            self._halt()
            self._dismissed |= self._asked_while_away
            if self._link.is_remote and not self._dismissed:
                raise HungUp(
                    f"The server at {self.port} hung up, perhaps to let another client in. The robot has been stopped "
                    "and any log is intact. Start again once it is yours."
                )

    def _check_model(self) -> None:
        """Raise if the robot is not what its answer to the greeting said."""

    def _claim_port(self) -> signals.Watched:
        watched = signals.Watched(self._tags, self._close_quietly, self._on_signal, self._dismiss)
        with _opening:
            if signals.holders(self._tags):
                raise PortBusy(
                    f"The port {self.port} is busy: this process (pid {os.getpid()}) has it open already, perhaps "
                    f"from an earlier cell of a notebook. Close that connection, or call khepera.stop({self.port!r})."
                )
            signals.watch(watched)
        return watched

    def _reopen(self) -> None:
        self._end_guard()
        self._link.close()
        self._link.open()
        if handshake(self._link, self.baud, TIMEOUT)[1] is not self.dialect:
            self._link.close()  # Not even a stop is safe to send in the wrong dialect.
            raise RobotError(f"Another kind of robot is now on {self.port}. Start again.")
        self.line.in_step, self._stepping_lapsed = False, self._stepping
        self._tags |= requests.tags_of(self.port)
        self._start_guard()

    @property
    def _attempts(self) -> int:
        return 1 if self._supervised and not self._closing else _ATTEMPTS

    def _halt(self) -> None:
        halt(self.line, self.dialect, self._attempts, self._dismissed, self._take_back_line)
        if self._guard:
            self._guard.set_moving(False)

    def _stop_for_good(self) -> None:
        try:
            self._ask_for_stepping(False)
            self._halt()
        except PortError as lost:  # The robot is still there, and may be reached again.
            try:
                self._reopen()
            except KheperaError:
                raise lost from lost.__cause__
            self._halt()

    def _ask_for_stepping(self, on: bool) -> None:
        if self._stepping:
            self._take_back_line()
            self._stepping_lapsed = False
            with contextlib.suppress(ReplyError):  # It is heard, or else means nothing to this robot.
                self.line.ask(self.dialect.stepping(on), urgent=True)

    def _start_guard(self) -> None:
        if self._link.handle is not None:
            watched = self._tags, self._old_requests
            self._guard = Guard(self._link, self.dialect, *watched, lambda: self._supervised, self._on_request)
            self._link.while_waiting = self._guard.beat

    def _end_guard(self) -> None:
        guard, self._guard = self._guard, None
        if guard:
            guard.close()

    def _on_signal(self) -> None:
        guard = self._guard
        if self._closing or not self._open:
            return
        if guard and guard.alive:
            guard.stop_now()
        elif self._turn_to_speak.acquire(timeout=TIMEOUT):
            try:
                self._stop_quietly()
            finally:
                self._turn_to_speak.release()

    def _on_request(self) -> None:
        """The program may be idle, as a notebook is, so the port is freed from a thread."""

        def close_and_tell_later() -> None:
            with self._turn_to_speak:
                self._failure = self._close_quietly()

        self._dismissed = True
        threading.Thread(target=close_and_tell_later, daemon=True).start()

    def _dismiss(self) -> None:
        self._dismissed = True
        self.close()

    def _close_quietly(self) -> KheperaError | None:
        try:
            self.close()
        except KheperaError as error:
            return error
        return None

    def _stop_quietly(self) -> None:
        with contextlib.suppress(KheperaError):
            self.stop()

    def _drive(self, request: Request) -> None:
        """Send a command that sets the wheels' speeds, or their goal."""
        with self._turn_to_speak:
            if request.line == self.dialect.stop.line:
                self._send_stop()
                return
            try:
                self._ask(request, moves=True)
            finally:
                if signals.interrupted():  # Ctrl-C came meanwhile, so its stop may have gone out before this command.
                    self._stop_quietly()

    def _send_stop(self) -> None:
        """One step of a run. Where its acknowledgement proves nothing, the guard stays on the alert."""
        if self._dismissed or not self._open:
            self.stop()
            return
        try:
            self._ask(self.dialect.stop, urgent=True)
        except ReplyError as error:
            raise unconfirmed(self.port) from error
        if self._guard and not (self.dialect.end_autonomy or self._dismissed):
            self._guard.set_moving(False)

    def _ask(self, request: Request, urgent: bool = False, moves: bool = False) -> tuple[Any, ...]:
        """Every command is safe to repeat, so a failed exchange is tried again."""
        failures = 0
        with self._turn_to_speak:
            while True:
                if urgent:
                    self._take_back_line()
                elif self._guard or self._dismissed or self._closing or signals.interrupted_threads:
                    self._consult(moves)
                try:
                    return self.line.ask(request, urgent)
                except ReplyError as error:
                    if (failures := failures + 1) >= self._attempts:
                        advice = "Check the battery and the cable; --trace records the line."
                        raise ReplyError(f"{error} {advice}") from error

    def _take_back_line(self) -> bool:
        """Whether the guard may have spoken on it."""
        if taken := bool(self._guard and self._guard.take_back_line()):
            self.line.in_step, self._stepping_lapsed = False, self._stepping
        return taken

    def _consult(self, moves: bool) -> None:
        """Before every command but a stop."""
        self._check_wanted()
        if not (guard := self._guard):
            return
        if self._take_back_line():
            self._stop_quietly()  # The guard's own stop may have been cut short.
            self._check_wanted()
            if self._supervised and guard.alive:
                raise Frozen("The control loop stood still, so the guard stopped the wheels.")
        if not guard.alive:
            raise RobotError("The guard process was killed, so a crash could leave the robot moving. Start again.")
        if self._stepping_lapsed:  # The emulator goes back to its clock after a silence.
            self._ask_for_stepping(True)
        if moves:
            guard.set_moving(True)

    def _check_wanted(self) -> None:
        if self._dismissed:
            raise StopRequested(f"The robot on {self.port} was stopped by `khepera stop`.")
        if self._closing:
            raise self._closed()
        if signals.interrupted():
            raise KeyboardInterrupt("Ctrl-C stopped the robot. Only a new thread, or the main one, can start it again.")

    def _closed(self) -> PortError:
        return PortError(f"The connection to {self.port} is closed. Open a new Khepera.")
