"""The one online training loop: calibrate, then episodes and resets in turn, as the task has them."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.interface import Observations
from khepera.agents.policy import Metadata
from khepera.agents.runner import Runner, rehearsal
from khepera.logs.reader import Log
from khepera.logs.records import Episode, Robot, new_header
from khepera.navigation.exploring.explorer import Explorer
from khepera.perception.calibration import Calibration, calibrate
from khepera.perception.monitor import CLEAR_OF_LAMP
from khepera.perception.senses import Cues
from khepera.runtime.controller import STOP, Controller, Observation, Speeds
from khepera.tasks.experience import Experience, experience_over, joined
from khepera.tasks.skills import arriving, unlearned

_MOST_KEPT = 4500  # steps, as in a usual log
_FEWEST_STEPS = 2000  # With fewer, many policies fail, and the steps are too few to tell which.


class Trainer(Controller):
    """The agent drives the episodes, and learns from every step, whoever chose it.

    The explorer drives where the task asks for it. A teacher drives in the agent's place during the passive phase.
    """

    def __init__(
        self,
        agent: Agent,
        explorer: Explorer,
        *,
        teacher: Controller | None = None,
        calibrates: bool = False,
        after_step: Callable[[int], None] = lambda steps: None,
    ) -> None:
        self.agent = agent
        self.steps = self.arrivals = 0
        self.episodes: list[tuple[int, int, bool]] = []  # the last step, the length, and whether it arrived
        self._task, self._explorer, self._teacher, self._after_step = agent.task, explorer, teacher, after_step
        self._is_calibrating, self._remeasures = calibrates, calibrates and not self._task.carried_back
        self._moves = deque(self._task.calibration_moves() if calibrates else ())
        self._seen: list[Observation] = []  # to calibrate from
        self._batch_size = agent.replay_interval if agent.learns_in_batches else 1
        self._stretch: list[tuple[Observation, Cues, bool]] = []  # not learned yet, and whether the agent chose each
        self._recent: deque[Experience] = deque(maxlen=_MOST_KEPT // self._batch_size + 1)
        self._chosen: Speeds | None = None  # by the agent, at the last step
        self._episode_steps = self._mark = 0
        self._start, self._farthest = 0j, 0.0  # of the episode, by dead reckoning in wheel bases
        self._outcome = self._status = ""
        agent.prepare()
        self._rehearse()
        if not calibrates:
            self._begin()

    def status(self) -> str:
        return "calibrating" if self._is_calibrating else self._status or f"arrivals {self.arrivals}"

    def measure_lamp_again(self) -> None:
        """Call this once the wheels stand. The first steps may have seen the lamp only from afar."""
        if self._remeasures and not self._is_calibrating:
            about, approach = self.agent.metadata, self._calibration().lamp_approach
            self.agent.metadata = replace(about, calibration=replace(about.calibration, lamp_approach=approach))

    def shortcomings(self, from_scratch: bool) -> list[str]:
        """Why the policy may not work yet, in words."""
        if self._is_calibrating:
            needed = len(self._task.calibration_moves())
            return [f"it stopped while calibrating, which takes {needed} steps, so nothing is learned yet"]
        if from_scratch and self._task.seeks_lamp and not self.arrivals:
            return ["it never drove to the lamp; give it more steps, or check the lamp with `khepera doctor`"]
        skills = self.agent.skills(joined(list(self._recent))) if self._recent else []
        if self._task.seeks_lamp:
            skills = [*skills, arriving([arrived for *_, arrived in self.episodes])]
        lacks = [*self.agent.shortcomings(), *unlearned(skills)]
        if from_scratch and not lacks and self.steps < _FEWEST_STEPS:
            return [f"only {self.steps} steps, too few to tell whether it has learned its task; go on with `--from`"]
        return lacks

    def act(self, observation: Observation) -> Speeds:
        self.episode = None
        explorers = self._explorer.act(observation)  # It must see every step, to be ready for the next reset.
        if self._is_calibrating or (self._remeasures and self.steps < _MOST_KEPT):
            self._seen.append(observation)
        speeds = self._calibration_step() if self._is_calibrating else self._learn(observation)
        if self._task.needs_light and not self._task.seeks_lamp:  # For a lamp to seek, the loop itself watches.
            self.notice, self._explorer.notice = self.notice or self._explorer.notice, ""
        self.steps += 1
        self._after_step(self.steps)
        return speeds or explorers

    def _calibration_step(self) -> Speeds | None:
        move = self._moves.popleft()
        if not self._moves:
            self.agent.metadata = replace(self.agent.metadata, calibration=self._calibration())
            self._is_calibrating = False
            self._begin()
        return move

    def _calibration(self) -> Calibration:
        return calibrate(log_of_steps(self._seen, self.agent.metadata), self.agent.settings.light_polarity)

    def _begin(self) -> None:
        self._runner = Runner(self.agent)
        if self._task.carried_back:
            self.notice = self._task.carried_back
            self._moves.extend(self._task.reset_moves(self.agent.random))

    def _hand_over(self, least: int = 1, ends: bool = False) -> None:
        """Give the agent the stretch's transitions, once so many are ready. SARSA's wait for the next action."""
        agent, unready = self.agent, 1 + self.agent.needs_next_actions
        if len(self._stretch) >= least + unready:
            seen, cues, chosen = zip(*self._stretch, strict=True)
            steps = experience_over(seen, cues, agent.top_speed)
            self._recent.append(steps.take(slice(-1)) if agent.needs_next_actions else steps)
            agent.observe(self._recent[-1], on_policy=all(chosen[1:]) and not agent.learns_in_batches)
            del self._stretch[:-unready]
        if ends:
            self._stretch.clear()

    def _learn(self, observation: Observation) -> Speeds | None:
        observations = self._runner.perceive_one(observation)
        if observation.gap:
            self._hand_over(ends=True)
        self._stretch.append((observation, observations.cues, observation.speeds == self._chosen))
        self._hand_over(self._batch_size)
        self._chosen, self._mark = None, observation.mark or self._mark
        is_passive = self.steps < self.agent.settings.learn.passive_steps
        taught = self._teacher.act(observation) if self._teacher and is_passive else None
        if not self._moves and (speeds := self._episode_step(observations, taught)):
            return speeds
        move = self._moves.popleft() if self._moves else STOP
        if not self._moves and not self._task.carried_back and self._task.is_done(observations.cues)[0]:
            self._moves.extend(self._task.reset_moves(self.agent.random))  # It has not got away from the lamp yet.
        elif not self._moves:
            self._next_episode()
        return move

    def _episode_step(self, observations: Observations, taught: Speeds | None) -> Speeds | None:
        """None once the episode is over."""
        epsilon = self.agent.settings.learn.randomness
        decision = self._runner.act(observations, 1.0 if taught else epsilon)
        self._status, self.notice = decision.status, self.notice or decision.notice
        here = complex(self._explorer.motion.x, self._explorer.motion.y)
        if not self._episode_steps:
            self._start, self._farthest = here, 0.0
        self._episode_steps, self._farthest = self._episode_steps + 1, max(self._farthest, abs(here - self._start))
        if decision.is_done or self._task.is_truncated(self._episode_steps, observations.marks[0]):
            self._outcome = decision.outcome if decision.is_done else ""
            self._count_episode(self._outcome == "arrived")
            self._moves.extend(self._task.reset_moves(self.agent.random))
            return None
        if taught and self.agent.random.random() > epsilon:
            return taught
        self._chosen = decision.first_speeds
        return self._chosen

    def _count_episode(self, arrived: bool) -> None:
        """An attempt that began at the lamp, because the reset did not lead away, is no episode."""
        if not (arrived and self._task.seeks_lamp and self._farthest < CLEAR_OF_LAMP):
            self.arrivals += arrived
            self.episodes.append((self.steps, self._episode_steps, arrived))
            self.episode = Episode(self._episode_steps, arrived)

    def _next_episode(self) -> None:
        if self._episode_steps:  # Only now, since a mark may come at any time in the reset.
            self.agent.finish_episode(self._outcome, self._mark)
        self._episode_steps = self._mark = 0
        if self._task.carried_back:  # Its senses, too, start afresh.
            self._hand_over(ends=True)
            self._runner = Runner(self.agent)
        else:
            self._runner.state = self.agent.initial_state(1)

    def _rehearse(self) -> None:
        """Have a spare agent explore and learn one step, so that nothing compiles while the wheels turn."""
        spare, still = rehearsal(self.agent)
        observations = spare.perceive_one(still)
        for epsilon in (0.0, 1.0):
            spare.act(observations, epsilon)
        moved = still._replace(speeds=tuple(self.agent.actions[0].tolist()))
        steps = experience_over((still, moved, moved), [observations.cues] * 3, self.agent.top_speed)
        spare.agent.replay_interval = 1  # so that it replays too
        spare.agent.observe(steps.take(slice(1)), on_policy=True)


def log_of_steps(seen: Sequence[Observation], about: Metadata) -> Log:
    """The steps of a run so far, as a log that has no file."""
    robot = Robot(name="", dialect=about.dialect, versions=[], port="", baud=0, top_speed=about.top_speed)
    header, steps = new_header(command="learn", robot=robot, period=about.period, paced=False), np.arange(len(seen))
    proximity, light, last_speeds, counted, marks, gaps, _, moved, *_ = zip(*seen, strict=True)
    near, glow, speeds = (np.array(rows, np.int32) for rows in (proximity, light, (*last_speeds[1:], STOP)))
    counters = np.array(counted) if all(counted) else None
    flags, drove_on = (np.array(marks), np.array(gaps), np.zeros(len(steps), bool)), np.array(gaps) & ~np.array(moved)
    return Log("this run", header, steps, steps * about.period, near, glow, speeds, counters, *flags, drove_on=drove_on)
