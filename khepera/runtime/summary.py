"""How a run is going, or how it went. Another thread may read it at any time."""

from dataclasses import dataclass, field

from khepera.robot.dialects import Dialect
from khepera.runtime.controller import STOP, Controller, Observation, Speeds
from khepera.runtime.timing import Timing as Timing

FINISHED, TIMED_OUT = "finished", "timed out"  # The steps ran out: in a run without a goal, and in one with.
_NOTHING_YET = Observation((), ())


@dataclass
class Summary:
    controller: Controller
    dialect: Dialect
    period: float
    limit: int | None = None
    timing: Timing = field(default_factory=Timing)
    log: str | None = None  # the file that records the run
    steps: int = 0
    observation: Observation = _NOTHING_YET  # the latest
    volts: float | None = None  # of the battery, if the robot can tell
    speeds: Speeds = STOP
    override: str = ""  # the safety rule that chose those speeds, if one did
    gaps: int = 0
    line_faults: int = 0
    escapes: int = 0
    rewards: int = 0
    punishments: int = 0
    paused: bool = False
    blind: bool = False
    notices: list[str] = field(default_factory=list)  # for the person, as soon as possible
    faults: list[str] = field(default_factory=list)  # of the sensors, each named once
    outcome: str = ""  # why the run ended; another thread may set it to end the run
    reason: str = ""  # in a sentence, if it failed to reach its goal

    def __repr__(self) -> str:
        return f"<Summary: {self.outcome or 'running'} after {self.steps} steps, with {self.gaps} gaps>"
