from learning.lanes import exp2, log2

__all__ = ["exp2", "log2"]
