"""Errors, arranged by what the user can do next. Each message names the cause and the next step."""


class KheperaError(Exception):
    """Anything that the user can put right. The command line prints it without a traceback."""


class PortError(KheperaError):
    """The port cannot be opened, or has gone away."""


class PortBusy(PortError):
    """Another program holds the port."""


class PortLost(PortError):
    """The port was open, and has gone away."""


class NoServer(PortError):
    """The port leads to the robot's Linux console, where K-Team's server has yet to be started."""


class ReplyError(KheperaError):
    """The robot's reply was missing, late or malformed. Asking again may work."""


class ForeignReply(ReplyError):
    """A whole reply came, but it is a refusal or not of the shape that the dialect expects."""


class RobotError(KheperaError):
    """The robot needs a person: its battery is flat, it is stuck, or it does not stop."""


class ForeignRobot(RobotError):
    """The robot is of a kind that no dialect speaks to. It was not moved."""


class HungUp(RobotError):
    """The serial server ended the connection, perhaps for someone else's sake, so the run must not go on."""


class Frozen(KheperaError):
    """This process stood still for a while, so the guard may have stopped the wheels."""


class StopRequested(KheperaError):
    """`khepera stop` was run elsewhere."""


class FileError(KheperaError):
    """A log, policy or output file cannot be read or written."""


class MissingExtra(KheperaError):
    def __init__(self, extra: str) -> None:
        super().__init__(f"This needs the optional package {extra}. Install it with `pip install {extra}`.")


class SettingsError(KheperaError):
    """A setting, arena or robot description is wrong."""


class TrainingError(KheperaError):
    """The logs cannot teach the task."""


class MismatchError(KheperaError):
    """A policy, log or robot does not belong with the other."""


class EndOfReplay(KheperaError):
    """A replayed log has no more steps."""


def wrong_kind(given: object, wanted: str) -> FileError:
    """For a Python caller who has passed the wrong sort of object."""
    return FileError(f"This cannot take an object of the type {type(given).__name__}. Give {wanted}.")
