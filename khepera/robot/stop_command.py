"""Stops a robot, whoever holds its port."""

import contextlib
import sys
import time
from typing import TYPE_CHECKING

from khepera.errors import KheperaError, PortBusy, PortError, PortLost, ReplyError, RobotError
from khepera.robot.conversation import TIMEOUT, Conversation
from khepera.robot.dialects import Dialect
from khepera.robot.handshake import handshake
from khepera.robot.link import Link
from khepera.robot.stopping import signals
from khepera.robot.stopping.halting import LIFT, halt, unconfirmed
from khepera.robot.stopping.requests import StopRequest, tags_of

if TYPE_CHECKING:  # The robot drives on while these load.
    from khepera.files import FilePath

_ATTEMPTS = 6  # of each exchange; another program may be taking the replies
_CONNECTIONS = 3  # A holder that was thrown off a server comes back once to stop the robot, and throws this off.
# Seconds.
_HOLDER_PATIENCE = 1.0  # for a holder to notice the request, on a busy computer
_SERVER_PATIENCE = 0.15  # likewise, where there may be no holder and the robot drives meanwhile
_CONFIRMATION_PATIENCE = 2.5  # just over the guard's own
_WATCH = 2.0  # for another program to start the wheels again, after it has got over the disturbance
_NAP = 0.05

_HOLDER_ENDS = "The robot is stopped, and the khepera that holds the port was told to end."


def stop(port: str, baud: int | None = None, trace: "FilePath | None" = None) -> str:
    """Stop the wheels, and say how. A khepera that holds the port, in this process or another, has to let go of it.

    It returns only once the robot has confirmed the stop, and raises otherwise.
    """
    tags = tags_of(port)
    try:
        if holders := signals.holders(tags):
            for holder in holders:
                holder.dismiss()
            return "The robot is stopped, and this process was told to end its connection. The port is free."
        with contextlib.closing(StopRequest(tags)) as request:
            return _stop_elsewhere(port, baud, trace, request)
    except (PortError, ReplyError, RobotError) as error:
        if "lift it" in str(error).lower():
            raise
        raise type(error)(f"{error} The robot has not confirmed a stop. {LIFT}") from error


def _stop_elsewhere(port: str, baud: int | None, trace: "FilePath | None", request: StopRequest) -> str:
    def holder_has_stopped(patience: float) -> bool:
        return request.taken(patience) and request.confirmed(_CONFIRMATION_PATIENCE)

    # A serial server does not say that it is busy: it keeps a second client waiting, or throws the first off.
    if "://" in port and holder_has_stopped(_SERVER_PATIENCE):
        return _HOLDER_ENDS
    tries = _CONNECTIONS
    while True:
        try:
            with Link(port, baud, trace) as link:
                _halt(link, baud)
            return _HOLDER_ENDS if request.taken() else "The robot is stopped."
        except KheperaError as error:
            if holder_has_stopped(_HOLDER_PATIENCE):
                return _HOLDER_ENDS
            if isinstance(error, PortBusy):
                return _stop_past_the_lock(port, baud, trace, request)
            tries -= 1
            if not (tries and isinstance(error, PortLost)):
                raise


def _halt(link: Link, baud: int | None) -> tuple[Conversation, Dialect]:
    _, dialect = handshake(link, baud, TIMEOUT, hurry=True)
    line = Conversation(link, dialect, TIMEOUT)
    halt(line, dialect, _ATTEMPTS, check_wheels=True)
    return line, dialect


def _stop_past_the_lock(port: str, baud: int | None, trace: "FilePath | None", request: StopRequest) -> str:
    held = f"Another program holds the port {port}"
    if sys.platform == "win32":
        raise PortBusy(f"{held}, so the robot cannot be reached. {LIFT} Then end that program.")
    try:
        with Link(port, baud, trace, lock=False) as link:
            line, dialect = _halt(link, baud)
            deadline, restarted = time.perf_counter() + _WATCH, False
            while time.perf_counter() < deadline and not (restarted or request.taken()):
                time.sleep(_NAP)
                with contextlib.suppress(ReplyError):
                    restarted = max(map(abs, line.ask(dialect.speeds))) > dialect.still
            if not request.taken():
                halt(line, dialect, _ATTEMPTS)
                if not restarted:
                    return "The robot is stopped, but another program holds the port and may start it again."
    except (PortError, ReplyError) as error:
        if not request.taken():
            raise PortBusy(f"{held}, and the robot has not confirmed a stop. {LIFT} Then end that program.") from error
    if not request.taken():
        raise RobotError(f"{held} and goes on driving the robot. Lift it or switch it off. Then end that program.")
    if not request.confirmed(_CONFIRMATION_PATIENCE):  # It is a khepera after all, which was still connecting.
        raise unconfirmed(port)
    return _HOLDER_ENDS
