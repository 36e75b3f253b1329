"""A bug algorithm (after Lumelsky and Stepanov): head for the lamp, and follow the wall of whatever is in the way.

It keeps no map and learns nothing. It leaves a wall where the way to the light is free and the light is brighter than
it has been, or once it has gone round an island. `python -m tools tune-bug` searched its numbers.
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from khepera.agents.hand_written import HandWritten
from khepera.agents.interface import Observations, State
from khepera.agents.policy import Metadata
from khepera.navigation.exploring.wall_following import turn_from_wall
from khepera.perception.features import wheels_for
from khepera.perception.senses import AHEAD, ASIDE, BRIGHTNESS
from khepera.tasks.rewards import RewardFunction
from learning.jit import inner, kernel


class BugGains(NamedTuple):
    """Turns are shares of a spin at top speed, and ways are in wheel bases."""

    # Heading for the light
    clear: float = 0.312  # the length of the light's averaged direction, from which it is believed
    faint: float = 0.119  # and the brightness
    pull: float = 0.784  # turn for each radian that the light is off
    faint_pull: float = 0.214  # the same, for a light that is not believed
    recall: float = 2.12  # way in the dark for which it goes by where the light last was
    push: float = 0.714  # turn away for each unit of closeness
    shyness: float = 1.6  # how much something on the light's side weakens the pull
    # Meeting a wall
    met: float = 0.404  # closeness ahead
    met_diagonal: float = 1.12  # how much a diagonal sensor counts as ahead
    light_side: float = 0.411  # weight of going round on the light's side, against turning away from the nearer side
    # Following it
    blocked: float = 0.364  # closeness ahead that starts a spin
    free: float = 0.328  # and that ends it
    blocked_diagonal: float = 0.844
    wanted: float = 0.349  # closeness of the wall
    beside_diagonal: float = 3.23  # how much the diagonal sensor counts as beside
    gain: float = 0.406  # turn for each unit that the closeness is off
    damping: float = 0.157  # and for its change in one step
    wary: float = 0.482  # and for the closeness ahead
    lost: float = 0.112  # closeness below which the wall has ended
    onward: float = 0.218  # way that it then drives on
    rounding: float = 0.529  # the turn that rounds the end
    # Leaving it
    brighter: float = 0.0149  # than the brightest so far
    open_way: float = 0.224  # closeness towards the light
    shortest: float = 0.207  # way along the wall
    island: float = 7.38  # radians of turning towards the wall
    patience: float = 87.6  # way along one wall


_MEMORY = ("side", "spinning", "beside", "lost_for", "followed", "wound", "brightest", "unlit")
_STATE = np.dtype([(name, float) for name in (*BugGains._fields, *_MEMORY)] + [("light", complex)])
_FRONT, _DIAGONAL, _SIDE = range(3)
_SMALL = 60.0  # mm between the wheels; the gains were searched on calibrated robots up to this size
_UNCALIBRATED_CAUTION, _LARGE_CAUTION = 1.3, 0.75  # Other robots did best with their closeness scaled by these.
_TOWARDS = 0.6  # the cosine within which a sensor looks towards the light


class Bug(HandWritten):
    """Where the goal is not the lamp, it drives as the hand-written controller does."""

    name = "bug"

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        super().__init__(metadata, reward)
        layout, turn = self.dialect.layout, self.dialect.turn(0, 1, self.metadata.period)
        self._moves = turn * np.array([[0.5, -1], [0.5, 1]])  # from the wheels' speeds to way and turn
        sectors = np.array([layout.weights(front=1), layout.weights(diagonal=1), layout.weights(sides=1)])
        self._sectors_by_side = self._halves[:, None] * sectors
        is_large, is_calibrated = self.dialect.wheel_base > _SMALL, any(metadata.calibration.floors)
        self._caution = np.ones(layout.ring - AHEAD)
        self._caution[:AHEAD] = _LARGE_CAUTION if is_large else 1.0 if is_calibrated else _UNCALIBRATED_CAUTION
        self._facing = np.exp(1j * np.radians(self.dialect.bearings))

    def initial_state(self, count: int) -> State:
        """Each robot has its own copy of the gains, so that a search can try many at once."""
        bugs = np.zeros(count, _STATE)
        bugs[list(BugGains._fields)] = tuple(BugGains())
        return super().initial_state(count) | {"bugs": bugs}

    def act(self, observations: Observations, state: State) -> np.ndarray:
        if not self.task.seeks_lamp:
            return super().act(observations, state)
        handedness = math.copysign(1, self.metadata.calibration.handedness)
        moves = observations.speeds @ self._moves * (1, handedness)
        steering = _steer(
            observations.cues.rows * self._caution, moves, state["bugs"], self._sectors_by_side, self._facing
        )
        return self.task.wheel_speeds(wheels_for(handedness * steering))


@kernel
def _steer(
    cues: np.ndarray, moves: np.ndarray, bugs: np.ndarray, sectors: np.ndarray, facing: np.ndarray
) -> np.ndarray:
    steering, near = np.zeros(len(cues)), np.zeros((2, 3))  # left and right, by sector
    for row in range(len(cues)):
        bug, light, brightness = bugs[row], complex(cues[row, AHEAD], cues[row, ASIDE]), cues[row, BRIGHTNESS]
        way, turn = abs(moves[row, 0]), moves[row, 1]
        is_lit = abs(light) > bug.clear and brightness > bug.faint
        bug.light, bug.unlit = (light, 0.0) if is_lit else (bug.light * cmath.rect(1.0, -turn), bug.unlit + way)
        if is_known := bug.light != 0 and (is_lit or bug.unlit < bug.recall):
            light = bug.light
        near[:], in_the_way = 0.0, 0.0
        for sensor in range(len(facing)):
            for half in range(2):
                for sector in range(3):
                    near[half, sector] = max(near[half, sector], sectors[half, sector, sensor] * cues[row, sensor])
            if (facing[sensor] * light.conjugate()).real > _TOWARDS * abs(light):
                in_the_way = max(in_the_way, cues[row, sensor])
        if bug.side:
            bug.followed += way
            bug.wound += bug.side * turn
            is_open = is_lit and in_the_way < bug.open_way
            is_nearer = brightness > bug.brightest + bug.brighter and bug.followed > bug.shortest
            if (is_open and is_nearer) or bug.wound > bug.island or bug.followed > bug.patience:
                bug.side = 0.0
        if not bug.side:
            bug.brightest = max(bug.brightest, brightness)
            steering[row] = _head_for(bug, near, light, is_known)
        if bug.side:
            steering[row] = -bug.side * _follow(bug, near, way)
    return steering


@inner
def _head_for(bug: Any, near: np.ndarray, light: complex, is_known: bool) -> float:
    """The turn towards the light. If a wall is met, `side` becomes 1 to keep it on the left, or -1."""
    left = max(near[0, _FRONT], bug.met_diagonal * near[0, _DIAGONAL])
    right = max(near[1, _FRONT], bug.met_diagonal * near[1, _DIAGONAL])
    if max(left, right) > bug.met:
        vote = sum(near[0]) - sum(near[1]) - is_known * bug.light_side * light.imag
        bug.side, bug.spinning, bug.beside = math.copysign(1.0, vote), 1.0, bug.wanted
        bug.followed = bug.wound = bug.lost_for = 0.0
    turn = min(max((bug.pull if is_known else bug.faint_pull) * cmath.phase(light) * abs(light), -1.0), 1.0)
    return turn * max(0.0, 1 - bug.shyness * max(near[1 if turn < 0 else 0])) + bug.push * (right - left)


@inner
def _follow(bug: Any, near: np.ndarray, way: float) -> float:
    """The turn away from the wall."""
    wall, front = near[0 if bug.side > 0 else 1], max(near[0, _FRONT], near[1, _FRONT])
    ahead = max(front, bug.blocked_diagonal * wall[_DIAGONAL])
    before, bug.beside = bug.beside, max(wall[_SIDE], bug.beside_diagonal * wall[_DIAGONAL])
    correction = bug.gain * (bug.beside - bug.wanted) + bug.damping * (bug.beside - before)
    return turn_from_wall(bug, ahead, correction, bug.wary * front, bug.beside < bug.lost, way)
