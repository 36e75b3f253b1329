"""A stop that the robot has confirmed."""

import contextlib
import time
from collections.abc import Callable

from khepera.errors import ReplyError, RobotError
from khepera.robot.conversation import Conversation
from khepera.robot.dialects import Dialect, Request

LIFT = "If it is still moving, lift it or switch it off."
_BRAKING = 2.0  # seconds; ten times what the wheels need to come to rest
_NAP = 0.005  # seconds between looks at wheels that are slowing down


def unconfirmed(port: str) -> ReplyError:
    return ReplyError(f"The robot on {port} did not confirm the stop. {LIFT} Then check the cable and the battery.")


def halt(
    line: Conversation,
    dialect: Dialect,
    attempts: int,
    check_wheels: bool = False,
    before_each: Callable[[], object] = lambda: None,
) -> None:
    """The first and the last command are the stop, whether this succeeds or not.

    A robot that can drive by itself acknowledges a stop and drives on, so its measured speeds are always checked.
    """

    def ask(request: Request, attempts: int = attempts) -> tuple[int, ...]:
        for _ in range(attempts - 1):
            with contextlib.suppress(ReplyError):
                return ask(request, 1)
        before_each()
        return line.ask(request, urgent=True)

    def end_autonomy(attempts: int) -> None:
        if dialect.end_autonomy:
            with contextlib.suppress(ReplyError):  # The wheels will show whether it mattered.
                ask(dialect.end_autonomy, attempts)

    def turning() -> bool:
        try:
            return max(map(abs, ask(dialect.speeds))) > dialect.still
        except ReplyError:
            if dialect.end_autonomy:
                raise
            return False  # Some emulators have no such query, and the acknowledgement is proof enough.

    try:
        ask(dialect.stop)
        if dialect.end_autonomy:
            end_autonomy(attempts)
            ask(dialect.stop)
        deadline, moving = time.perf_counter() + _BRAKING, check_wheels or dialect.end_autonomy is not None
        while moving:
            late = time.perf_counter() > deadline
            if moving := turning():
                end_autonomy(1)  # K-Team's servers nest that mode, and each request leaves one level of it.
                time.sleep(_NAP)
            ask(dialect.stop)
            if moving and late:
                raise RobotError(
                    f"The robot on {line.link.name} was told to stop, but its wheels still turn. Lift it or switch "
                    "it off. Then end any other program that drives it."
                )
    except ReplyError as error:
        end_autonomy(1)  # The robot may hear, though it is not heard.
        line.in_step = False
        line.link.send(dialect.stop.line)
        raise unconfirmed(line.link.name) from error
