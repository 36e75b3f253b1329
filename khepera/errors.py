"""Errors, arranged by what the user can do next. Each message names the cause and the next step."""


class KheperaError(Exception):
    """Anything that the user can put right. The command line prints it without a traceback."""


class PortError(KheperaError):
    """The port cannot be opened, or has gone away."""


class ReplyError(KheperaError):
    """The robot's reply was missing, late or malformed. Asking again may work."""


class FileError(KheperaError):
    """A log, policy or output file cannot be read or written."""


class SettingsError(KheperaError):
    """A setting, arena or robot description is wrong."""


class TrainingError(KheperaError):
    """The logs cannot teach the task."""


class MismatchError(KheperaError):
    """A policy, log or robot does not belong with the other."""


class EndOfReplay(KheperaError):
    """A replayed log has no more steps."""
