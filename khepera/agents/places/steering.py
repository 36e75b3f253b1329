"""The reflexes that follow the map's directions and keep off the walls meanwhile.

They are the default method's Kohonen maps and values, trained on a light that is made up: a beacon in a random
direction, which swings as the wheels turn. So they need no lamp, and no reward but their own. The numbers came from a
search for short ways without contact, in simulated arenas.
"""

from dataclasses import replace

import numpy as np

from khepera.agents.base import Agent
from khepera.agents.maps import fitting
from khepera.agents.maps.kohonen import Reflexes
from khepera.perception.odometry import Gauges
from khepera.perception.senses import AHEAD, ASIDE, BRIGHTNESS, Cues
from khepera.robot.dialects import Dialect
from khepera.settings import Settings, load_settings
from khepera.tasks.base import Task
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience

PREFIX = "steering_"
_MOST_TRANSITIONS = 20_000  # The values have stopped improving by then.
_OPTIONS, _DISCOUNT = {"obstacle_map": [6, 6]}, 0.92
_MOSTLY_AHEAD = 0.8  # how closely the beacons gather in front, where the light map needs most of its units
_SAFE, _SAFE_IF_BLIND = 1.27, 1.42  # from the centre to a wall, in wheel bases, or in saturating ranges
_SECTORS = {"front": 1.0, "diagonal": 0.8, "sides": 0.6}  # The way leads round thin walls' ends, so sides count too.
_ADVANCE, _OBSTACLE, _CHARGE = 0.05, 9.0, 5.0  # weights beside that of `approach`, as in a task's settings


class _FollowBeacon(Task):
    def __init__(self, settings: Settings, dialect: Dialect, gauges: Gauges) -> None:
        super().__init__(settings, dialect)
        safe, contact = _SAFE * dialect.wheel_base, gauges.ring(dialect).radius
        if blind_from := dialect.saturating_range:  # Any nearer, it cannot tell how near contact is.
            safe, contact = _SAFE_IF_BLIND * blind_from, blind_from
        self._levels = [0, *gauges.closeness]
        self._nearness = [0, *((safe - np.array(gauges.ranges)) / (safe - contact)).clip(0)]

    def rewards(self, steps: Experience) -> np.ndarray:
        cost = _OBSTACLE * self._danger(steps.after) + _CHARGE * steps.forward.clip(0) * self._danger(steps.before)
        return self.reward_terms(steps)["approach"] + _ADVANCE * steps.forward - cost

    def _danger(self, cues: Cues) -> np.ndarray:
        """By millimetres, which mean the same on every robot, as closeness does not."""
        nearness = np.interp(cues.closeness, self._levels, self._nearness)
        return (nearness**2 * self.dialect.layout.weights(**_SECTORS)).max(axis=1)


def towards(cues: Cues, bearings: np.ndarray) -> Cues:
    """The cues, with the light replaced by a beacon at these bearings, which are complex and of length 1."""
    rows = cues.rows.copy()
    rows[:, AHEAD], rows[:, ASIDE], rows[:, BRIGHTNESS] = bearings.real, bearings.imag, 0
    return Cues(rows)


def fit_steering(dataset: Dataset, task: Task, gauges: Gauges, seed: int) -> dict[str, np.ndarray]:
    random, dialect, settings = np.random.default_rng(seed), task.dialect, task.all_settings
    steps = dataset.transitions.take(random.permutation(len(dataset.transitions))[:_MOST_TRANSITIONS])
    prompt = dataset.calibration.prompt_share
    left, right = (prompt * steps.speeds + (1 - prompt) * steps.last_speeds).T * dataset.top_speed
    turns = gauges.command_sense * dialect.turn(0, 1, settings.period) * (right - left)
    beacons = np.exp(1j * random.vonmises(0, _MOSTLY_AHEAD, len(steps)))
    before, after = towards(steps.before, beacons), towards(steps.after, beacons * np.exp(-1j * turns))
    dataset = replace(dataset, transitions=replace(steps, cues=before.rows, next_cues=after.rows))
    options = _OPTIONS | {"discount": _DISCOUNT ** (1 / dialect.size)}  # A larger robot must look further ahead.
    own = load_settings({"top_speed": settings.top_speed, "kohonen": options})
    arrays = fitting.fit(dataset, _FollowBeacon(own, dialect, gauges), own, seed)[0]
    return {PREFIX + name: arrays[name] for name in Reflexes.ARRAYS} | {f"{PREFIX}actions": np.array(own.task.actions)}


def load_steering(agent: Agent) -> Reflexes:
    shares = agent.checked(f"{PREFIX}actions", float, None, 2).clip(-1, 1)
    return Reflexes(agent, agent.task.wheel_speeds(shares), PREFIX)
