"""Algorithms: arrays in, arrays out. Nothing here knows of a robot, a port, a file or a terminal."""

from learning.kohonen import KohonenMap, MapQuality, train_map
from learning.planning import Solution, value_iteration

__all__ = ["KohonenMap", "MapQuality", "Solution", "train_map", "value_iteration"]
