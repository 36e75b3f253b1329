"""Runs trials in the simulator and judges them. This alone sees poses and contacts."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from khepera.robot.dialects import Dialect
from khepera.sim.world import World

MAX_STEPS = 600
ARRIVAL_GAP = 100.0  # mm from the rim to the lamp
ESCAPE_START, ESCAPE_GAP = (60.0, 200.0), 350.0
WALL_GAP = 50.0
TRAVEL_SHARE = 0.5  # of a straight run at top speed, for the tasks that have no end
CAUSES = ("success", "contact", "dithering", "lost in the dark")
_SUCCESS, _CONTACT, _DITHERING, _LOST = range(len(CAUSES))
_LAST_STEPS = 100


class Steering(Protocol):
    def steer(self, proximity: np.ndarray, light: np.ndarray, last_speeds: np.ndarray) -> tuple[np.ndarray, Any]: ...

    def keep(self, robots: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Trials:
    causes: np.ndarray  # how each trial ended, as an index into CAUSES
    time_ratios: np.ndarray  # a failure counts as having taken all its steps
    paths: list[np.ndarray]  # (steps, 2) positions of the first few trials


def run_trials(
    world: World, pilot: Steering, dialect: Dialect, *, goal: str, period: float, top_speed: int, paths: int = 0
) -> Trials:
    """One trial for each robot of the world."""
    if goal == "dark":
        world.scatter(*ESCAPE_START)
    count = len(world.bodies)
    stride = top_speed * dialect.mm_per_second * period
    to_go = {"lamp": world.lamp_gaps() - ARRIVAL_GAP, "dark": ESCAPE_GAP - world.lamp_gaps()}.get(goal)
    causes, steps = np.full(count, _DITHERING), np.full(count, MAX_STEPS)
    travel, lit_steps = np.zeros(count), np.zeros(count)
    trail = np.full((MAX_STEPS + 1, min(paths, count), 2), np.nan)
    running = np.arange(count)
    speeds = np.zeros((count, 2), np.int32)

    def positions() -> np.ndarray:
        return np.column_stack([world.bodies["x"], world.bodies["y"]])

    trail[0] = positions()[:paths]
    for step in range(1, MAX_STEPS + 1):
        speeds, _ = pilot.steer(world.proximity, world.light, speeds)
        world.step(speeds * dialect.pulses_per_second, period)
        if running[0] < paths:
            trail[step, running[running < paths]] = positions()[running < paths]
        ended = touched = world.bodies["touched"]
        if to_go is None:
            counts = world.clearances() < WALL_GAP if goal == "wall" else True
            travel[running] += counts * speeds.mean(axis=1) / top_speed
        else:
            ended = touched | (world.lamp_gaps() < ARRIVAL_GAP if goal == "lamp" else world.lamp_gaps() > ESCAPE_GAP)
            if step > MAX_STEPS - _LAST_STEPS:
                lit_steps[running] += np.ptp(world.light[:, : world.ring], axis=1) > 5 * world.bodies["light_noise"]
        if ended.any():
            causes[running[ended]] = np.where(touched[ended], _CONTACT, _SUCCESS)
            steps[running[ended & ~touched]] = step
            running, speeds = running[~ended], speeds[~ended]
            world.keep(~ended)
            pilot.keep(~ended)
            if not len(running):
                break

    if to_go is None:
        causes[running[travel[running] >= TRAVEL_SHARE * MAX_STEPS]] = _SUCCESS
        ratios = MAX_STEPS / travel.clip(1)
    else:
        causes[running[lit_steps[running] < _LAST_STEPS / 2]] = _LOST
        ratios = steps * stride / to_go
    return Trials(causes, ratios, [path[~np.isnan(path[:, 0])] for path in trail.swapaxes(0, 1)])
