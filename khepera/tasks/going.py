"""The task of `run --to`."""

from khepera.tasks.goals import GoTo

__all__ = ["GoTo"]
