from learning.lanes import LANES, Lanes, if_less, load, spread, sqrt, store

__all__ = ["LANES", "Lanes", "if_less", "load", "spread", "sqrt", "store"]
