"""Learning on the moving robot, with nobody to put it back."""

from collections.abc import Callable

import numpy as np

from khepera.control.controller import Controller, Observation, Speeds
from khepera.controllers.explorer import Explorer
from khepera.policies.learners.base import Pupil
from khepera.policies.policy import Metadata
from khepera.settings import Settings
from khepera.tasks.calibration import Calibration
from khepera.tasks.experience import experience_between
from khepera.tasks.senses import Cues, Senses

CALIBRATION_STEPS = 500
_LONGEST_EPISODE = 200  # steps
_WANDER = (40, 120)  # steps


class OnlineLearner(Controller):
    """The learner drives until the lamp, or for a while; then the explorer takes the robot to a new start.

    It learns from every step, whoever chose it. `calibrate`, if given, is called once with the explorer's first
    steps. A `teacher` drives in the learner's place during the passive phase.
    """

    def __init__(
        self,
        pupil: Pupil,
        about: Metadata,
        settings: Settings,
        seed: int,
        calibrate: Callable[[list[Observation]], Calibration] | None,
        teacher: Controller | None,
        after_step: Callable[[int], None],
    ) -> None:
        self.calibration = about.calibration
        self.steps = self.arrivals = 0
        self._pupil, self._about, self._settings = pupil, about, settings
        self._calibrate, self._teacher, self._after_step = calibrate, teacher, after_step
        self._explorer = Explorer(pupil.brain.dialect, settings, seed)
        self._first_steps: list[Observation] = []
        self._senses = self._new_senses()
        self._last: tuple[Observation, Cues] | None = None
        self._own: Speeds | None = None
        self._wander_left = self._episode_steps = 0
        self._compile()

    def status(self) -> str:
        return "calibrating" if self._calibrate else f"arrivals {self.arrivals}"

    def act(self, observation: Observation) -> Speeds:
        speeds = self._explorer.act(observation)
        self.notice, self._explorer.notice = self._explorer.notice, ""
        if self._calibrate:
            self._first_steps.append(observation)
            if len(self._first_steps) == CALIBRATION_STEPS:
                self.calibration, self._calibrate = self._calibrate(self._first_steps), None
                self._senses = self._new_senses()
        else:
            cues = self._senses.observe(observation)
            if self._last and not observation.gap:
                step = experience_between(*self._last, observation, cues, self._about.top_speed)
                self._pupil.watch(step, own=observation.speeds == self._own)
            self._last, self._own = (observation, cues), None
            speeds = self._next_speeds(observation, cues) or speeds
        self.steps += 1
        self._after_step(self.steps)
        return speeds

    def _next_speeds(self, observation: Observation, cues: Cues) -> Speeds | None:
        """None leaves the step to the explorer."""
        learn, pupil, top_speed = self._settings.learn, self._pupil, self._about.top_speed
        taught = self._teacher.act(observation) if self._teacher and self.steps < learn.passive_steps else None
        if self._wander_left:
            self._wander_left -= 1
            return None
        self._episode_steps += 1
        arrived = self._about.goal == "lamp" and bool(cues.arrived[0])
        if arrived or self._episode_steps > _LONGEST_EPISODE or self._explorer.tether_is_wound:
            self.arrivals += arrived
            self._wander_left, self._episode_steps = int(pupil.random.integers(*_WANDER)), 0
            return None
        if taught and pupil.random.random() > learn.randomness:
            return taught
        state = pupil.brain.states(cues, np.array([observation.speeds]) / top_speed)
        left, right = (
            pupil.brain.explore(state, 1.0 if taught else learn.randomness, pupil.random) * top_speed
        ).tolist()
        self._own = round(left), round(right)
        return self._own

    def _new_senses(self) -> Senses:
        return Senses(self.calibration, self._pupil.brain.dialect, self._about.period, self._about.arrival)

    def _compile(self) -> None:
        """Run every kernel now, before the wheels turn. Standing still is no action, so nothing is learned."""
        zeros = (0,) * self._about.sensors
        still = Observation(zeros, zeros)
        cues = self._new_senses().observe(still)
        self._pupil.watch(experience_between(still, cues, still, cues, self._about.top_speed), own=False)
        self._pupil.brain.choose(self._pupil.brain.states(cues, np.zeros((1, 2))))
