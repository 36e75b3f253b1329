"""Sees in the wheel counters how soon the wheels obey a command."""

from khepera.perception.observation import Observation
from khepera.robot.dialects import Dialect

_MEMORY = 0.9  # the weight that earlier changes of speed keep at each new one


class Promptness:
    def __init__(self, dialect: Dialect, period: float) -> None:
        self._pulses = dialect.pulses_per_second * period  # in one step, at one unit of speed
        self._before = Observation((), ())
        self._was_steady = True
        self._obeyed = self._asked = 0.0

    @property
    def share(self) -> float | None:
        """How much of a change of speed takes effect in its own step; None until the counters have shown it."""
        return self._obeyed / self._asked if self._asked else None

    def take_in(self, seen: Observation) -> None:
        """Both wheels are summed, so swapped motors make no difference."""
        before, self._before = self._before, seen
        change = sum(seen.speeds) - sum(before.speeds)
        # Straight after another change, the late answer to that one could pass for a prompt answer to this.
        if change and self._was_steady and seen.counters and before.counters and not seen.gap:
            obeyed = (sum(seen.counters) - sum(before.counters)) / self._pulses - sum(before.speeds)
            self._obeyed = _MEMORY * self._obeyed + min(max(obeyed / change, 0), 1) * change**2
            self._asked = _MEMORY * self._asked + change**2
        self._was_steady = not change
