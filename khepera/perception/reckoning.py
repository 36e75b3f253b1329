"""Dead reckoning."""

from khepera.perception.odometry import DeadReckoning as Reckoning

__all__ = ["Reckoning"]
