"""What a run is for."""

from khepera.runtime.supervisor import Expectations, GotNowhere

__all__ = ["Expectations", "GotNowhere"]
