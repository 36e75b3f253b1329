"""The tasks, by the goal that the settings or the arena name."""

import os
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from khepera.errors import SettingsError, TrainingError
from khepera.logs.reader import Log
from khepera.perception.senses import Cues
from khepera.runtime.controller import STOP
from khepera.settings import Arena, Source, load_arena
from khepera.settings.arena import plain_name
from khepera.tasks.base import Moves, Task

_LONGEST_TRIAL = 60.0  # seconds in a maze: several times the way to either end
_CALIBRATION_TURN = 0.09  # radians a step: slow, so that each sensor has a long look down the corridor
_AHEAD = 0.7  # the cosine of 45 degrees


class SeekLamp(Task):
    seeks_lamp = True
    destination = "the lamp"
    attraction = 1.0
    stops = 1

    @property
    def rewards_a_place(self) -> bool:
        return not self.weights.keys() & {"function", "wall", "shelter"}

    def is_done(self, cues: Cues) -> np.ndarray:
        return cues.arrived


class FleeLight(Task):
    attraction = -1.0


class FollowWall(Task):
    follows_walls = True


class GoTo(Task):
    """The task of `run --to`: visit some points of the map, in order.

    Only an agent with a map can tell when it is there. `points` are x + iy in that map's frame, in mm.
    """

    def __init__(self, usual: Task, points: Sequence[complex], labels: Sequence[str]) -> None:
        super().__init__(usual.all_settings, usual.dialect)
        self.points, self.labels = list(points), list(labels)
        self.destination = self.labels[-1]

    @property
    def stops(self) -> int:
        return len(self.points)


class ArenaTask(Task):
    """A task that a table in an arena's file sets. That arena is its `plan`, and it has a reward of its own."""

    table: ClassVar[str]
    preset: ClassVar[str]  # an arena that has the table

    @classmethod
    def plan_from(cls, source: Source | Arena | None, method: str) -> Arena:
        plan = load_arena(source or cls.preset)
        if plan.goal != cls.table:
            named = f"'{source}'" if isinstance(source, str | os.PathLike) else "this one"
            raise SettingsError(
                f"{method} needs an arena with a [{cls.table}] table, and {named} has none. "
                f"Use the arena {cls.preset}, or a copy of it."
            )
        return plan


class Maze(ArenaTask):
    """A trial ends when the lamp ahead lights, at a dead end, or on a mark. The robot then waits to be carried back."""

    table, preset = "maze", "t-maze"
    destination = "the lamp"
    stops = 1
    uses_marks = True
    carried_back = "Whenever the robot stops, put it at the start and set a cue. Space pauses, if you need longer."

    def is_paid(self, cues: Cues) -> np.ndarray:
        """Bright light from ahead. It counts only after a turn, so a cue cannot pass for it."""
        return (cues.level >= self.settings.arrival) & (cues.light_ahead > _AHEAD)

    def is_truncated(self, steps: int, mark: int) -> bool:
        return bool(mark) or steps * self.all_settings.period > _LONGEST_TRIAL

    def reset_moves(self, random: np.random.Generator) -> Moves:
        return [STOP] * round(self.all_settings.rl_lstm.rest / self.all_settings.period)

    def calibration_moves(self) -> Moves:
        """One turn each way, on the spot. Elsewhere in a maze the side sensors nearly always see a wall."""
        spin = self.dialect.turn(-1, 1, self.all_settings.period)
        speed = min(max(round(_CALIBRATION_TURN / spin), 1), self._top_speed)
        circle = round(2 * np.pi / (spin * speed))
        return [move for move in ((-speed, speed), (speed, -speed)) for _ in range(circle)]

    def calibration_log(self, logs: Sequence[Log], main: Log) -> Log:
        for log in reversed(logs):
            spinning = int(np.append(log.speeds.prod(axis=1) < 0, False).argmin())
            if np.abs(log.dialect.turn(0, 1, log.header.period) * np.diff(log.speeds[:spinning])).sum() > 2 * np.pi:
                return log.first(spinning)
        raise TrainingError(
            "No log starts with a full turn on the spot, which calibrates the sensors in a maze. "
            "Record one with `khepera learn --method rl-lstm`."
        )


class Route(ArenaTask):
    """The robot goes round and round by itself, so learning is one endless episode."""

    table, preset = "route", "waypoints"

    @property
    def stops(self) -> int:
        assert self.plan and self.plan.route
        return len(self.plan.route.order)

    def pays(self, stage: int, place: str) -> bool:
        """Whether coming to this place ends the stage. This reward is all that a learner is told of the order."""
        assert self.plan and self.plan.route
        return plain_name(place) == plain_name(self.plan.route.order[stage])

    def is_truncated(self, steps: int, mark: int) -> bool:
        return False


TASKS = {"lamp": SeekLamp, "dark": FleeLight, "roam": Task, "wall": FollowWall, "maze": Maze, "route": Route}
