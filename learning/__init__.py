"""Algorithms: arrays in, arrays out. Nothing here knows of a robot, a port, a file or a terminal."""

from learning.batch.planning import Solution, value_iteration
from learning.states.aravq import Aravq, train_aravq
from learning.states.kohonen import KohonenMap, MapQuality, train_map

__all__ = ["Aravq", "KohonenMap", "MapQuality", "Solution", "train_aravq", "train_map", "value_iteration"]
