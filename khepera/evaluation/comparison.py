"""What `compare` gives back: every run, the means over the seeds, and the paired differences."""

import json
import math
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from khepera.errors import SettingsError
from khepera.evaluation.intervals import Estimate, mean_over_seeds, share_over_seeds
from khepera.evaluation.judges import CONTACT
from khepera.evaluation.trials import Trials
from khepera.tables import Table, Tabular, counted, percent

GOOD_ENOUGH = 0.9  # the success that `minutes_to_90` is named for
NULLS = ("untrained", "random")
_NOT_TRAINED = "These were not trained anew for each seed, so their intervals leave out the luck of training:"


class Run(msgspec.Struct):
    """One method, with one choice of settings and one seed."""

    minutes: list[float]  # of robot time, at each checkpoint
    checkpoints: list[Trials]
    beside: dict[str, Trials]  # its nulls and the baselines, by name, if this run scored them
    note: str = ""  # why it has no policy at the end
    lacks: str = ""  # why the policy that it has may not work yet


class Lead(NamedTuple):
    """How far one is ahead of another, from the same starts."""

    success: Estimate
    sct: Estimate


class LearningCurve(Mapping[str, Any]):
    """One method with one choice of settings, over all the seeds. As a mapping, it is a row of the comparison's table.

    `minutes`, `success`, `sct_intervals` and `time_ratio` have an entry for each checkpoint.
    """

    def __init__(self, method: str, varied: dict[str, Any], arena: str, task: str, runs: list[Run]) -> None:
        self.method, self.varied, self.arena, self.task, self.runs = method, varied, arena, task, runs
        self.minutes = runs[0].minutes
        points = list(zip(*(run.checkpoints for run in runs), strict=True))
        successes = np.array([[one.successes for one in point] for point in points])  # checkpoint, seed, trial
        self.successes, self.scts = successes[-1], np.array([one.scts for one in points[-1]])
        self.intervals = [share_over_seeds(point) for point in successes]
        self.sct_intervals = [share_over_seeds(np.array([one.scts for one in point])) for point in points]
        self.sct = self.sct_intervals[-1]
        self.success = [estimate.value for estimate in self.intervals]
        self.time_ratio = [statistics.fmean(one.time_ratio for one in point) for point in points]
        self.worst_success = float(self.successes.mean(axis=1).min())
        good = successes.mean(axis=2).T >= GOOD_ENOUGH
        first = statistics.median_high(self.minutes[seed.argmax()] if seed.any() else math.inf for seed in good)
        self.minutes_to_90 = None if first == math.inf else first  # the median seed's first checkpoint at 90%
        beside = {
            name: LearningCurve(name, {}, arena, task, [Run([0.0], [run.beside[name]], {}) for run in runs])
            for name in runs[0].beside
            if all(name in run.beside for run in runs)
        }
        self.nulls = {name: curve for name, curve in beside.items() if name in NULLS}
        self.baselines = {name: curve for name, curve in beside.items() if name not in NULLS}

    @property
    def beside(self) -> dict[str, "LearningCurve"]:
        return self.nulls | self.baselines

    @property
    def name(self) -> str:
        return self.name_without()

    def name_without(self, left_out: str = "") -> str:
        """The method and its varied settings, but for one. A key need not repeat that it is in the method's table."""
        table = self.method.rpartition(":")[2].lower().replace("-", "_")
        own = re.compile(rf"^(agents\.)?{re.escape(table)}\.", re.IGNORECASE)
        settings = (f"{own.sub('', key)}={cell(value)}" for key, value in self.varied.items() if key != left_out)
        return " ".join([self.method, *settings])

    def lead_over(self, other: "LearningCurve") -> Lead:
        """Each trial is set against the other's from the same start, so the luck of the starts cancels."""
        if (self.arena, self.task) != (other.arena, other.task):
            raise SettingsError(f"{self.name} and {other.name} had different trials. Take two of one arena and task.")
        return Lead(mean_over_seeds(1.0 * self.successes - other.successes), mean_over_seeds(self.scts - other.scts))

    def __repr__(self) -> str:
        return f"<{self.name} in {self.arena}: success {_percent(self.intervals[-1])}>"

    def __getitem__(self, column: str) -> Any:
        return self._row()[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._row())

    def __len__(self) -> int:
        return len(self._row())

    def _row(self) -> dict[str, Any]:
        estimates = {"success": self.intervals[-1], "sct": self.sct}
        return {
            "method": self.method,
            **{key: cell(value) for key, value in self.varied.items()},
            **{name + end: one[at] for name, one in estimates.items() for at, end in enumerate(("", "_low", "_high"))},
            **{name: getattr(self, name) for name in ("worst_success", "minutes_to_90")},
            **{"time_ratio": self.time_ratio[-1], "arena": self.arena, "task": self.task},
            **{_column(name): other.success[-1] for name, other in self.beside.items()},
        }


class Comparison(Tabular, list[LearningCurve]):
    """A curve for each method and choice of settings. pandas takes it as a table, and takes `runs` too."""

    def __init__(self, curves: Sequence[LearningCurve], source: str, robot: str = "") -> None:
        super().__init__(curves)
        self.source = source  # what the methods learned from
        self.robot = robot  # its name, if all the runs had one model

    def __repr__(self) -> str:
        return f"<Comparison: {counted(len(self), 'row')} of {counted(len(self[0].runs), 'seed')}>"

    @property
    def runs(self) -> list[dict[str, Any]]:
        """A row for each method, choice of settings and seed. All have the same keys."""
        rows = [
            {"method": curve.method, "seed": seed, "success": float(last.successes.mean())}
            | {key: cell(value) for key, value in curve.varied.items()}
            | {"sct": float(last.scts.mean()), "time_ratio": None if run.note else last.time_ratio}
            | {"contacts": int(np.sum(last.causes == CONTACT)), "trials": len(last.causes)}
            | {"minutes": run.minutes[-1], "arena": curve.arena, "task": curve.task, "note": run.note or run.lacks}
            | {_column(name): float(one.successes[seed].mean()) for name, one in curve.beside.items()}
            for curve in self
            for seed, run in enumerate(curve.runs)
            for last in run.checkpoints[-1:]
        ]
        columns = dict.fromkeys(column for row in rows for column in row)
        return [columns | row for row in rows]

    def groups(self) -> list[list[LearningCurve]]:
        """The curves of each arena and task, and then their baselines. Only those of one group can be paired."""
        groups: dict[tuple[str, str], list[LearningCurve]] = {}
        for curve in self:
            groups.setdefault((curve.arena, curve.task), []).append(curve)
        for group in groups.values():
            baselines = {id(one): one for curve in group for one in curve.baselines.values()}.values()
            group += [one for one in baselines if one.method not in {curve.method for curve in group}]
        return list(groups.values())

    def facts(self) -> dict[str, Any]:
        """All of it as plain values, for JSON."""

        def lead(curve: LearningCurve, other: LearningCurve) -> dict[str, Any]:
            return {name: estimate._asdict() for name, estimate in curve.lead_over(other)._asdict().items()}

        def facts(curve: LearningCurve) -> dict[str, Any]:
            lists = {name: getattr(curve, name) for name in ("varied", "minutes", "success", "time_ratio")}
            leads = {name: lead(curve, other) for name, other in curve.beside.items()}
            return dict(curve) | lists | {"lead_over": leads}

        differences = [
            {"of": curve.name, "minus": first.name, **lead(curve, first)}
            for first, *others in self.groups()
            for curve in others
        ]
        return {"methods": list(map(facts, self)), "differences": differences, "runs": self.runs}

    def tables(self) -> list[Table]:
        tables = [table for group in self.groups() for table in self._tables_of(group)]
        if nulls := [_null_scores(curve) for curve in self if curve.nulls]:
            title = "The nulls' success: untrained, and with the learned part random. Leads are in points, and paired."
            tables.append(Table(title, nulls, ("method", "untrained", "lead over it", "random", "lead over it")))
        if fixed := [(curve.name,) for curve in self if not curve.minutes[-1]]:
            tables.append(Table(_NOT_TRAINED, fixed))
        seeds_of: dict[str, dict[str, list[str]]] = {}  # by remark, and then by curve
        for curve in self:
            for seed, run in enumerate(curve.runs):
                if run.note or run.lacks:
                    opening = "gave no policy, and score 0." if run.note else "fell short:"
                    named = seeds_of.setdefault(f"These runs {opening} {run.note or run.lacks}", {})
                    named.setdefault(curve.name, []).append(str(seed))
        for remark, named in seeds_of.items():
            tables.append(Table(remark, [(name, f"seeds {', '.join(seeds)}") for name, seeds in named.items()]))
        return tables

    def _tables_of(self, group: list[LearningCurve]) -> Iterator[Table]:
        first, *others = group
        seeds, trials = first.successes.shape
        counts = f"{seeds} seeds of {trials} trials" if seeds > 1 else f"{trials} trials of one seed"
        minutes = {curve.minutes[-1] for curve in group} - {0}
        how_long = f"{max(minutes):.3g} min of " if len(minutes) == 1 else ""
        learned = f", after {how_long}learning {self.source}" if minutes and first.baselines else ""
        title = f"The task {first.task} in {first.arena}{f' by a {self.robot}' * bool(self.robot)}{learned}."
        header = ["method", "success", "SCT", "worst", "time"]
        header += ["to 90%"] * any(len(curve.minutes) > 1 for curve in group)
        yield Table(f"{title} {counts}, with 95% intervals.", [_scores(one)[: len(header)] for one in group], header)
        if leads := [(curve.name, curve.lead_over(first)) for curve in others]:
            title = f"Each minus {first.name}, paired by start. A * marks an interval without 0."
            rows = [(name, _signed(lead.success, 100, 0), _signed(lead.sct, 1, 2)) for name, lead in leads]
            yield Table(title, rows, ("method", "success, in points", "SCT"))


def cell(value: Any) -> Any:
    """A setting's value for a table. A list becomes text, so that runs can be grouped by it."""
    return json.dumps(value, separators=(",", ":")) if isinstance(value, list | tuple) else value


def _column(name: str) -> str:
    return f"{name.replace('-', '_')}_success"


def _percent(estimate: Estimate) -> str:
    return f"{percent(estimate.value)} ({percent(estimate.low)[:-1]} to {percent(estimate.high)[:-1]})"


def _signed(estimate: Estimate, scale: int, digits: int) -> str:
    value, low, high = (f"{scale * one:+z.{digits}f}" for one in estimate)
    return f"{value} ({low} to {high})" + " *" * (estimate.low > 0 or estimate.high < 0)


def _scores(curve: LearningCurve) -> tuple[str, ...]:
    minutes = "-" if len(curve.minutes) == 1 else f"{curve.minutes_to_90:.3g} min" if curve.minutes_to_90 else "never"
    sct, ratio = "{:.2f} ({:.2f} to {:.2f})".format(*curve.sct), curve.time_ratio[-1]
    time = "-" if math.isinf(ratio) else f"{ratio:.2f}"
    return curve.name, _percent(curve.intervals[-1]), sct, percent(curve.worst_success), time, minutes


def _null_scores(curve: LearningCurve) -> list[str]:
    cells = [
        (percent(null.success[-1]), _signed(curve.lead_over(null).success, 100, 0)) for null in curve.nulls.values()
    ]
    return [curve.name, *(one for pair in cells for one in pair)]
