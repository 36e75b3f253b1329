"""Measuring the line."""

from khepera.runtime.timing import measure

__all__ = ["measure"]
