"""The ticks."""

from khepera.runtime.timing import Pacer

__all__ = ["Pacer"]
