"""What the commands that score and compare give back."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from khepera.agents.registry import BUG, HAND_WRITTEN
from khepera.evaluation.intervals import median_interval, wilson_interval
from khepera.evaluation.trials import Trials
from khepera.settings import Arena
from khepera.tables import Table, Tabular, percent, percent_within


@dataclass(frozen=True)
class Score:
    success: float
    success_interval: tuple[float, float]  # 95%, Wilson's
    time_ratio: float
    time_ratio_interval: tuple[float, float]  # 95%, from the order statistics
    failures: dict[str, int]
    sct: float = 0.0  # the mean of `Trials.scts`
    mark: float | None = None  # the mean, from a user's own judge. The time ratio and SCT are then NaN.


def score_of(trials: Trials) -> Score:
    count = len(trials.causes)
    successes, *failures = np.bincount(trials.causes, minlength=len(trials.names)).tolist()
    return Score(
        success=successes / count,
        success_interval=wilson_interval(successes, count),
        time_ratio=trials.time_ratio,
        time_ratio_interval=median_interval(trials.time_ratios.tolist()),
        failures=dict(zip(trials.names[1:], failures, strict=True)),
        sct=float(trials.scts.mean()),
        mark=None if trials.marks is None else float(trials.marks.mean()),
    )


@dataclass(frozen=True, repr=False)
class Evaluation(Tabular):
    """pandas takes it as a table with a row for each trial."""

    score: Score
    hand_written: Score
    robot: str
    radius: float
    arena: Arena
    arena_name: str
    trials: Trials
    bug: Score | None = None  # where the goal is the lamp
    to: tuple[str, ...] = ()  # the stops of a trip. `hand_written` is then the null, which wanders.

    @property
    def success(self) -> float:
        return self.score.success

    @property
    def time_ratio(self) -> float:
        return self.score.time_ratio

    @property
    def sct(self) -> float:
        return self.score.sct

    @property
    def baselines(self) -> dict[str, Score]:
        scores = {"wandering null" if self.to else HAND_WRITTEN: self.hand_written, BUG: self.bug}
        return {name: score for name, score in scores.items() if score}

    @property
    def subject(self) -> str:
        return f"trips to {' and '.join(self.to)}" if self.to else "trials"

    def __iter__(self) -> Iterator[dict[str, object]]:
        return iter(self.trials)

    def __repr__(self) -> str:
        measure = f"SCT {self.sct:.2f}" if self.score.mark is None else f"mark {self.score.mark:.3g}"
        return f"<Evaluation in {self.arena_name!r}: success {percent(self.success, 1)}, {measure}>"

    def facts(self) -> dict[str, object]:
        """As plain values, for JSON."""
        where = {"trials": len(self.trials.causes), "arena": self.arena_name, "robot": self.robot}
        baselines = {"hand_written": asdict(self.hand_written), "bug": self.bug and asdict(self.bug)}
        trips = {"to": self.to, "null": asdict(self.hand_written)} if self.to else {}
        return asdict(self.score) | where | baselines | trips

    def tables(self) -> list[Table]:
        count, scores, failures = len(self.trials.causes), [], []
        for name, one in ({"policy": self.score} | self.baselines).items():
            time = "{:.2f} ({:.2f} to {:.2f})".format(one.time_ratio, *one.time_ratio_interval), f"{one.sct:.2f}"
            measures = time if one.mark is None else [f"{one.mark:.3g}"]
            scores.append((name, percent_within(one.success, *one.success_interval, 1), *measures))
            failures.append((name, ", ".join(f"{cause} {n}" for cause, n in one.failures.items() if n) or "none"))
        title = f"{count} {self.subject} of a simulated {self.robot} in {self.arena_name}, with 95% intervals"
        if self.score.mark is not None:
            return [Table(title, scores, ("", "success", "mean mark"))]
        return [
            Table(title, scores, ("", self.trials.names[0], "time ratio", "SCT")),
            Table("Their failures", failures),
        ]
