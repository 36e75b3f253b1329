"""The work of `compare`. Each function depends on its arguments alone, so that any worker gives the same result."""

import contextlib
import dataclasses
import functools
import math
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from khepera.agents import registry
from khepera.agents.base import Agent
from khepera.agents.loading import hand_written_beside, load_agent
from khepera.agents.policy import Policy
from khepera.agents.registry import is_training_function
from khepera.agents.seeding import seeded
from khepera.api.connecting import connect
from khepera.api.driving import explorer_for
from khepera.api.online_learning import learn
from khepera.api.training import train
from khepera.errors import MismatchError, RobotError, TrainingError
from khepera.evaluation.comparison import NULLS, Run
from khepera.evaluation.judges import DITHERING
from khepera.evaluation.trials import Trials, trials_in
from khepera.evaluation.twins import robot_for
from khepera.experiments.digests import digest_of_logs
from khepera.experiments.plan import Setup
from khepera.logs.reader import Log, log_of
from khepera.ports.protocol_sim import Serial
from khepera.runtime.session import Connection
from khepera.settings import Settings
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire
from khepera.sim.world import build_unit
from khepera.tasks.skills import NOT_LEARNED

_CALIBRATING_STEPS = 900  # of a random walk
_CHECKPOINTS = (750, 1500, 3000, 6000, 12_000, 24_000, 45_000, 90_000, 180_000)  # about even, on a log scale


class RunPlan(NamedTuple):
    setup: Setup
    seed: int
    trials: int
    curve: bool  # whether it is scored at checkpoints on the way, too
    nulls: bool
    baselines: bool
    on_twin: bool  # whether it drives a twin of the robot in its policy's logs, and not the seed's own


def _port(setup: Setup, settings: Settings, seed: int) -> Connection:
    """With the arena itself in it, since a worker may not have its file."""
    port = Serial()
    port.port, port.wire = "sim://", Wire(Emulator(setup.learn_in.arena, settings, seed, None), settings.line, seed)
    return Connection(port, unpaced=True)


def explored(setup: Setup, steps: int, seed: int) -> Log:
    """The log that `collect` records with this seed, on a simulated robot of this seed."""
    settings = setup.exploring_settings
    with connect(_port(setup, settings, seed), settings) as session:
        explorer = explorer_for(steps, session.dialect, settings, seed)
        with session.loop(explorer, steps, command="collect", seed=seed) as (loop, _):
            loop.kept = []
            loop.run()
    log = log_of("explored.log", session.header, iter(loop.kept))
    return dataclasses.replace(log, digest=digest_of_logs([log]))


def carry_out(plan: RunPlan, pickled_logs: bytes) -> Run:
    """Without logs, a method learns on the moving robot."""
    with seeded(plan.seed):
        return _run(plan, shared_logs(pickled_logs) if pickled_logs else [])


@functools.lru_cache(1)
def shared_logs(pickled: bytes) -> list[Log]:
    """A worker keeps them for its next run, with all that training has worked out from them."""
    return [log.shared() for log in pickle.loads(pickled)]


def _run(plan: RunPlan, logs: list[Log]) -> Run:
    setup, seed, settings = plan.setup, plan.seed, plan.setup.settings
    steps = min(setup.steps or math.inf, sum(map(len, logs)) or math.inf) if setup.learns else 0
    has_curve = plan.curve and not is_training_function(setup.method)
    checkpoints = [*(point for point in _CHECKPOINTS if has_curve and point < steps), int(steps)]
    agents: dict[int, Agent] = {}
    note = ""
    try:
        if is_training_function(setup.method):
            agent, used = _trained_in_gymnasium(setup, seed)
            agents, checkpoints = {used: agent}, [used]
        elif setup.learns:
            _learn(setup, seed, logs, checkpoints, agents)
        else:
            agents[0] = load_agent(setup.method, settings)
    except (TrainingError, RobotError) as error:
        note = str(error)

    def score(agent: Agent | None, beside: Agent | None = None) -> Trials:
        """A null or a baseline drives the robot of the agent that it stands `beside`."""
        if agent is None:  # Without a policy, the robot gets nowhere.
            return Trials(np.full(plan.trials, DITHERING), np.full(plan.trials, np.inf), [])
        body = robot_for((beside or agent).policy, settings)[1] if plan.on_twin else build_unit(settings.robot, seed)
        return trials_in(setup.score_in.arena, agent, body, plan.trials, seed)

    beside: dict[str, Agent] = {}
    last = agents.get(checkpoints[-1])
    if last and plan.nulls and last.learned_arrays():
        beside |= zip(NULLS, (last.untrained(), last.randomised(seed)), strict=True)
    if last and plan.baselines:
        names = registry.BASELINES if last.task.seeks_lamp else [registry.HAND_WRITTEN]
        beside |= {name: load_agent(hand_written_beside(last.policy, name)) for name in names}
    period = logs[0].header.period if logs else settings.period
    minutes = [point * period / 60 for point in checkpoints]
    scores = [score(agents.get(point)) for point in checkpoints]
    lacks = "; ".join(_own_shortcomings(last)) if last else ""
    return Run(minutes, scores, {name: score(agent, last) for name, agent in beside.items()}, note, lacks)


def _own_shortcomings(agent: Agent) -> list[str]:
    """What training said of the method. What it said of the logs holds for every method alike."""
    said = agent.metadata.report.shortcomings
    return [lack for lack in said if lack.startswith(NOT_LEARNED) or lack in agent.shortcomings()]


def _learn(setup: Setup, seed: int, logs: Sequence[Log], checkpoints: list[int], agents: dict[int, Agent]) -> None:
    """Put the agent of each checkpoint into `agents`. One whose steps are too poor to train from has none."""
    kind, settings = registry.find(setup.method), setup.settings
    arena: Any = setup.learn_in.arena if kind.own_task else None

    def keep(steps: int, policy: Policy) -> None:
        if steps in checkpoints:
            with seeded(seed):  # Scoring on the way must not take random numbers from the learner.
                agents[steps] = kind(policy.metadata)
            agents[steps].load(policy.arrays)

    if not logs:
        port, steps = _port(setup, settings, seed), checkpoints[-1]
        keep(steps, learn(kind, port, steps=steps, seed=seed, arena=arena, settings=settings, on_snapshot=keep).policy)
        return
    for steps in checkpoints:
        with contextlib.suppress(*[TrainingError] * (steps < checkpoints[-1])):
            keep(steps, train(_first(logs, steps), method=kind, seed=seed, arena=arena, settings=settings))


def _trained_in_gymnasium(setup: Setup, seed: int) -> tuple[Agent, int]:
    """Also the steps that it really took. Like the built-in methods, it gets calibrated cues."""
    from khepera.gym import KheperaEnv  # Gymnasium is an extra.

    walk = explored(setup, _CALIBRATING_STEPS, seed)
    settings = replace(setup.settings, tether=setup.settings.tether and "tether" in setup.settings.given)
    with KheperaEnv(_port(setup, settings, seed), settings=settings, calibration=walk) as env:
        env.reset(seed=seed)
        env.action_space.seed(seed)
        function = setup.method(env=env, steps=setup.steps, seed=seed)
    if not callable(function):
        raise MismatchError(
            f"{setup.label} must return a function from an observation to an action, not {function!r:.80}."
        )
    return env.agent(function), env.steps_taken


def _first(logs: Sequence[Log], steps: int) -> list[Log]:
    parts = []
    for log in logs:
        if steps > 0:
            parts.append(log if len(log) <= steps else log.once(_shared_start, steps))
        steps -= len(log)
    return parts


def _shared_start(log: Log, steps: int) -> Log:
    return log.first(steps).shared()
