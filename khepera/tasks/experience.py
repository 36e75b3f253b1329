"""Logs as transitions to learn from. No transition spans a pause, a gap or two logs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration
from khepera.perception.senses import ASIDE, Cues, Senses
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Observation

MARK_DELAY = (0.2, 0.5)  # seconds from an event to the person's key press


@dataclass
class Experience:
    """One row for each transition. A reward function gets one of these, and returns a number for each row."""

    cues: np.ndarray  # read these two through `before` and `after`
    next_cues: np.ndarray
    proximity: np.ndarray  # raw, before the step
    light: np.ndarray
    next_proximity: np.ndarray  # raw, after the step
    next_light: np.ndarray
    speeds: np.ndarray  # (left, right) as commanded, in shares of the top speed
    last_speeds: np.ndarray
    marks: np.ndarray  # the person's key presses, moved back to the steps that they were meant for
    next_speeds: np.ndarray  # NaN for a step that has only just been taken

    def __len__(self) -> int:
        return len(self.marks)

    @property
    def before(self) -> Cues:
        return Cues(self.cues)

    @property
    def after(self) -> Cues:
        return Cues(self.next_cues)

    @property
    def forward(self) -> np.ndarray:
        return (self.speeds[:, 0] + self.speeds[:, 1]) / 2

    def take(self, rows: np.ndarray | slice) -> "Experience":
        numbers = np.arange(len(self))[rows]
        return Experience(*[column.take(numbers, axis=0) for column in vars(self).values()])

    def mirrored(self, dialect: Dialect) -> "Experience":
        """The same steps in a world with left and right exchanged."""
        opposite = dialect.layout.mirror

        def mirror(cues: np.ndarray) -> np.ndarray:
            flipped = cues.copy()
            flipped[:, : dialect.ring] = cues[:, opposite[: dialect.ring]]
            flipped[:, ASIDE] *= -1
            return flipped

        raw = ("proximity", "light", "next_proximity", "next_light")
        return replace(
            self,
            cues=mirror(self.cues),
            next_cues=mirror(self.next_cues),
            speeds=self.speeds[:, ::-1],
            last_speeds=self.last_speeds[:, ::-1],
            next_speeds=self.next_speeds[:, ::-1],
            **{name: getattr(self, name)[:, opposite] for name in raw},
        )


def joined(parts: Sequence[Experience]) -> Experience:
    if len(parts) == 1:
        return parts[0]
    return Experience(*(np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])))


def usable_steps(log: Log) -> np.ndarray:
    """The steps that have an unbroken step on both sides."""
    return 1 + np.flatnonzero(~log.gaps[1:-1] & ~log.gaps[2:])


def _cues_of(log: Log, calibration: Calibration, arrival: float) -> np.ndarray:
    senses = Senses(calibration, log.dialect, log.header.period, arrival)
    return senses.read(log.proximity, log.light, log.last_speeds).rows.astype(np.float32)


def experience_of(log: Log, steps: np.ndarray, calibration: Calibration, arrival: float, top_speed: int) -> Experience:
    last_speeds, cues = log.last_speeds, log.once(_cues_of, calibration, arrival)
    return Experience(
        cues=cues.take(steps, axis=0),  # `take` copies rows several times as fast as indexing does.
        next_cues=cues.take(steps + 1, axis=0),
        proximity=log.proximity.take(steps, axis=0),
        light=log.light.take(steps, axis=0),
        next_proximity=log.proximity.take(steps + 1, axis=0),
        next_light=log.light.take(steps + 1, axis=0),
        speeds=log.speeds.take(steps, axis=0) / top_speed,
        last_speeds=last_speeds.take(steps, axis=0) / top_speed,
        marks=_credited_marks(log)[steps],
        next_speeds=log.speeds.take(steps + 1, axis=0) / top_speed,
    )


def experience_over(seen: Sequence[Observation], cues: Sequence[Cues], top_speed: int) -> Experience:
    """The transitions of some steps in a row, as they happen. A mark goes to the step of the press."""
    proximity, light, speeds, _, marks, *_ = zip(*seen, strict=True)
    raw, rows = np.array((proximity, light)), np.concatenate([one.rows for one in cues])
    shares = np.array((*speeds, (np.nan, np.nan))) / top_speed
    sensed = [rows[:-1], rows[1:], *raw[:, :-1], *raw[:, 1:]]
    return Experience(*[*sensed, shares[1:-1], shares[:-2], np.array(marks[1:], float), shares[2:]])


def _credited_marks(log: Log) -> np.ndarray:
    """Share each key press among the steps that came a reaction time before it, in the same unbroken stretch."""
    soonest, latest = (max(1, round(seconds / log.header.period)) for seconds in MARK_DELAY)
    stretch = np.cumsum(log.gaps)
    credit = np.zeros(len(log))
    for delay in range(soonest, latest + 1):
        credit[:-delay] += log.marks[delay:] * (stretch[delay:] == stretch[:-delay])
    return credit / (latest - soonest + 1)
