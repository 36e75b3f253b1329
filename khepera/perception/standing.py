"""The faults of a robot that stands still."""

from khepera.perception.health import standing_faults

__all__ = ["standing_faults"]
