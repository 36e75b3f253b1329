"""A Gymnasium environment over any port. Importing this module registers it as Khepera-v0."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsFloat, cast

import numpy as np
from msgspec.structs import replace

from khepera.agents.interface import LARGEST_CUE
from khepera.agents.loading import new_metadata
from khepera.agents.runner import FunctionAgent, Runner
from khepera.api.connecting import connect, open_port, settings_for
from khepera.api.driving import wanderer
from khepera.api.outputs import unused_paths
from khepera.errors import KheperaError, MissingExtra
from khepera.evaluation.judges import MAX_STEPS
from khepera.files import FilePath
from khepera.logs.reader import Log, load_log
from khepera.perception.calibration import calibrate
from khepera.ports.addresses import is_simulated
from khepera.robot.dialects import dialect_named
from khepera.runtime.controller import STOP, Controller, Observation
from khepera.runtime.rules import Unsticking
from khepera.runtime.session import Connection
from khepera.settings import Settings
from khepera.tasks.experience import experience_over
from khepera.tasks.goals import TASKS
from khepera.tasks.rewards import RewardFunction

try:
    import gymnasium
except ImportError as error:
    raise MissingExtra("gymnasium") from error


class KheperaEnv(gymnasium.Env):
    """The product's task on the product's loop, with its guard, timing, safety rules and log.

    An observation is each sensor's closeness, the light's cosine, sine and brightness, and the last wheel speeds.
    An action is one of the task's. An episode ends at the lamp. It is cut short after `max_steps`, 600 by default,
    or when the robot is stuck, so that no escape of the loop's is credited to the agent.

    `reset` lifts a simulated robot to a random start. A real one calls `place`, if given, for a person to do that,
    and otherwise wanders off by itself. `calibration` is a log of this robot. The port opens at the first `reset`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 - Gymnasium's own attribute

    def __init__(
        self,
        port: str | Connection = "sim://corner",
        *,
        settings: Settings | None = None,
        calibration: FilePath | Log | None = None,
        reward: RewardFunction | None = None,
        log: FilePath | None = None,
        place: Callable[[], object] | None = None,
        max_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f'render_mode must be "rgb_array" or None, not {render_mode!r}.')
        self._connection = port if isinstance(port, Connection) else Connection(port, unpaced=is_simulated(port))
        self._settings = settings = settings or settings_for(port)
        if is_simulated(self._connection.port) and "tether" not in settings.given:
            self._settings = replace(settings, tether=False)  # Lifting the robot at each reset would unwind one.
        # Gymnasium's checker opens a second environment for each mode, which one port or log does not allow.
        can_copy = is_simulated(self._connection.port) and log is None
        modes = self.metadata["render_modes"] if render_mode or can_copy else []
        self.render_mode, self.metadata = render_mode, {"render_modes": modes, "render_fps": round(1 / settings.period)}
        self._film: Any = None
        self._loop: Any = None
        recorded = None if calibration is None else load_log(calibration)
        self._dialect = recorded.dialect if recorded else dialect_named(settings.robot.dialect)
        self._metadata = new_metadata("gymnasium", settings, self._dialect)
        if recorded:
            self._metadata = replace(self._metadata, calibration=calibrate(recorded, settings.light_polarity))
        self.task = TASKS[settings.task.goal](settings, self._dialect, reward=reward)
        self.world: Any = None  # the simulator's, on a sim:// port; for scoring only
        self.action_space = gymnasium.spaces.Discrete(len(self.task.actions))
        self._actions = [(left, right) for left, right in self.task.actions.tolist()]
        self._log, self._place, self._max_steps = log, place, max_steps
        self.default_max_steps = MAX_STEPS
        self.steps_taken = 0  # in all the episodes
        self._hit = False
        self._cleanup: contextlib.ExitStack | None = None
        self._steps: int | None = None
        self._stand_in = self.agent(lambda observation: 0)  # It senses for the user's agent, and is never asked to act.
        self._runner, zeros = Runner(self._stand_in), (0,) * self._dialect.sensors
        shape = self._read(Observation(zeros, zeros)).shape  # Compiles now, before any wheel turns.
        self.observation_space = gymnasium.spaces.Box(-LARGEST_CUE, LARGEST_CUE, shape, np.float32)

    def agent(self, function: Callable[[np.ndarray], Any]) -> FunctionAgent:
        """A trained function with this environment's task, speed and calibration, for `evaluate` and `run`."""
        return FunctionAgent(replace(self._metadata, method=getattr(function, "__name__", "function")), function)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        first = self._cleanup is None
        if first:
            self._open()
        self._loop.rest()
        if self.world is not None:
            self.world.restart(int(self.np_random.integers(2**31)))
            self._loop.start_afresh()
        elif self._place:
            self._place()
        elif not first:
            self._wander()
        self._runner, self._steps, self._hit = Runner(self._stand_in), 0, False
        return self._read(self._observe()._replace(speeds=STOP)), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("Call reset before the first step, and after an episode has ended.")
        if not self.action_space.contains(action):
            raise ValueError(f"The action must be a whole number below {len(self._actions)}, not {action!r}")
        before, cues = self._seen, self._cues
        self._loop.command(self._actions[int(action)])
        observation = self._read(self._observe())
        reward = self.task.rewards(experience_over((before, self._seen), (cues, self._cues), self._metadata.top_speed))
        self._steps += 1
        self.steps_taken += 1
        is_stuck = self._summary.override == Unsticking.name
        touched = is_stuck or (self.world is not None and bool(self.world.bodies["touched"][0]))
        self._hit |= touched
        terminated = bool(self.task.is_done(self._cues)[0])
        truncated = not terminated and (is_stuck or self._steps >= (self._max_steps or self.default_max_steps))
        executed = {"speeds": self._summary.speeds, "override": self._summary.override}
        info = self._info() | executed | {"touched": touched, "is_success": terminated and not self._hit}
        if terminated or truncated:
            self.stop()
        return observation, float(reward[0]), terminated, truncated, info

    def render(self) -> Any:
        """In the mode "rgb_array", the robot and what it senses; a simulated one is shown in its arena."""
        bearings = np.radians(self._dialect.bearings)
        return self._film.robot(self.world, bearings, self._cues.closeness[0]) if self._film else None

    def stop(self) -> None:
        """End the episode, and stop the wheels."""
        self._loop.rest()
        self._steps = None

    def close(self) -> None:
        cleanup, self._cleanup, self._steps = self._cleanup, None, None
        if cleanup:
            cleanup.close()

    def _open(self) -> None:
        port, log = open_port(self._connection, self._settings), self._log
        if log is not None and self._loop:  # It was closed, and a log is never overwritten.
            (log,) = unused_paths(Path(log).parent, Path(log).name)
        with contextlib.ExitStack() as cleanup:
            connection = dataclasses.replace(self._connection, port=port)
            session = cleanup.enter_context(connect(connection, self._settings, log))
            if session.dialect is not self._dialect:
                raise KheperaError(f"The robot is a {session.dialect.title}. Give a log of it as `calibration`.")
            session.settle_period(fixed=True)
            self._loop, self._summary = cleanup.enter_context(session.loop(Controller(), None, command="gymnasium"))
            self._cleanup = cleanup.pop_all()
        self.world = port.wire.emulator.world if hasattr(port, "wire") else None
        if self.render_mode:
            from khepera.reports.film import Film  # Matplotlib is slow to import.

            self._film = Film(self.world and self.world.arena)

    def _observe(self) -> Observation:
        if (observation := self._loop.observe()) is None:
            self.close()
            raise KheperaError(f"The run was {self._summary.outcome}.")
        return observation

    def _wander(self) -> None:
        explorer = wanderer(self._dialect, self._settings, int(self.np_random.integers(2**31)))
        for move in self.task.reset_moves(self.np_random):
            explorers = explorer.act(self._observe())
            self._loop.command(move or explorers)
        self._loop.rest()

    def _read(self, seen: Observation) -> np.ndarray:
        observations = self._runner.perceive_one(seen)
        self._seen, self._cues = seen, observations.cues
        return observations.flat()[0]

    def _info(self) -> dict[str, Any]:
        return {"proximity": self._seen.proximity, "light": self._seen.light, "gap": self._seen.gap}


class StopWhenTruncated(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Goes outside `TimeLimit`, which does not tell an environment its limit, or that it has ended an episode."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)
        self._robot = cast(KheperaEnv, env.unwrapped)
        if env.spec and env.spec.max_episode_steps:
            self._robot.default_max_steps = env.spec.max_episode_steps

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            self._robot.stop()
        return observation, reward, terminated, truncated, info


gymnasium.register(
    "Khepera-v0",
    "khepera.gym:KheperaEnv",
    nondeterministic=True,
    additional_wrappers=(StopWhenTruncated.wrapper_spec(),),
)
