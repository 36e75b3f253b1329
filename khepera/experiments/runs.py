"""The work of `compare`. Each function depends on its arguments alone, so that any worker gives the same result."""

import contextlib
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from khepera.agents import registry
from khepera.agents.adapters import is_training_function
from khepera.agents.base import Agent
from khepera.agents.loading import hand_written_beside, load_agent, trained_policy
from khepera.agents.policy import Policy
from khepera.agents.seeding import seeded
from khepera.api.driving import explorer_for
from khepera.api.online_learning import learn
from khepera.api.training import train
from khepera.errors import MismatchError, RobotError, TrainingError
from khepera.evaluation.comparison import NULLS, Outcomes, Run
from khepera.evaluation.judges import DITHERING
from khepera.evaluation.trials import trials_in
from khepera.evaluation.twins import robot_for
from khepera.experiments.plan import Place, Setup
from khepera.logs.reader import Log, load_log
from khepera.perception.health import examine
from khepera.ports.protocol_sim import Serial
from khepera.robot.driver import Khepera
from khepera.runtime.session import Connection, Session
from khepera.settings import Settings
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire
from khepera.sim.world import build_unit
from khepera.tasks.goals import TASKS
from khepera.tasks.skills import NOT_LEARNED

_SURVEY_STEPS = 900  # of a random walk, to calibrate from
_CHECKPOINTS = (750, 1500, 3000, 6000, 12_000, 24_000, 45_000, 90_000, 180_000)  # about even, on a log scale


class Order(NamedTuple):
    """What one run is to do."""

    setup: Setup
    seed: int
    trials: int
    curve: bool  # whether it is scored at checkpoints on the way, too
    nulls: bool
    baselines: bool


def _bypass_line(robot: Khepera, emulator: Emulator) -> None:
    """Take each step's values straight from the emulator. Spelling and parsing them is a third of a step's time."""
    world = emulator.world
    vars(robot).update(
        proximity=lambda: tuple(world.proximity[0].tolist()),
        light=lambda: tuple(world.light[0].tolist()),
        counters=lambda: tuple(emulator.counters()),
        set_speeds=emulator.drive,
    )


def _port(place: Place, settings: Settings, seed: int) -> Serial:
    """With the arena itself in it, since a worker may not have its file."""
    port = Serial()
    port.port, port.wire = "sim://", Wire(Emulator(place.arena, settings, seed, None), settings.line, seed)
    return port


def explored(place: Place, settings: Settings, steps: int, seed: int) -> list[Log]:
    """The log that `collect` records with this seed, on a simulated robot of this seed."""
    port = _port(place, settings, seed)
    with tempfile.TemporaryDirectory() as folder, Khepera(port) as robot:
        session = Session(robot, Connection(port, unpaced=True), settings, path := Path(folder, "explored.log"))
        if not settings.line.fault_rate:
            _bypass_line(robot, port.wire.emulator)
        session.run(explorer_for(steps, robot.dialect, settings, seed), steps, command="collect", seed=seed)
        return examined([load_log(path)], settings)


def examined(logs: Sequence[Log], settings: Settings) -> list[Log]:
    """Checking the sensors takes longer than most trainings, so it is done before the logs go to the runs."""
    shared = [log.shared() for log in logs]
    for log in shared:
        needs_light = TASKS[settings.task.goal](settings, log.dialect).needs_light
        log.once(examine, polarity=settings.light_polarity, needs_light=needs_light)
    return shared


def carry_out(orders: Sequence[Order], logs: Sequence[Log], simulated: bool) -> list[Run]:
    """Without logs, a method learns on the moving robot. Logs that are not `simulated` are scored on their twin."""
    return [seeded(order.seed)(_run)(order, logs, simulated) for order in orders]


def _run(order: Order, logs: Sequence[Log], simulated: bool) -> Run:
    setup, seed, settings = order.setup, order.seed, order.setup.settings
    steps = min(setup.steps or math.inf, sum(map(len, logs)) or math.inf) if setup.learns else 0
    has_curve = order.curve and not is_training_function(setup.method)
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

    def score(agent: Agent | None, beside: Agent | None = None) -> Outcomes:
        """A null or a baseline drives the robot of the agent that it stands `beside`."""
        if agent is None:  # Without a policy, the robot gets nowhere.
            return Outcomes([DITHERING] * order.trials, [math.nan] * order.trials)
        is_twin = trained_policy(setup.method) or (setup.learns and not simulated)
        body = robot_for((beside or agent).policy, settings)[1] if is_twin else build_unit(settings.robot, seed)
        trials = trials_in(setup.score_in.arena, agent, body, order.trials, seed)
        return Outcomes(trials.causes.tolist(), trials.time_ratios.tolist())

    beside: dict[str, Agent] = {}
    last = agents.get(checkpoints[-1])
    if last and order.nulls and last.learned_arrays():
        beside |= zip(NULLS, (last.untrained(), last.randomised(seed)), strict=True)
    if last and order.baselines:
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
    plan: Any = setup.learn_in.arena if setup.own_task else None

    def keep(steps: int, policy: Policy) -> None:
        if steps in checkpoints:
            with seeded(seed):  # Scoring on the way must not take random numbers from the learner.
                agents[steps] = kind(policy.metadata)
            agents[steps].load(policy.arrays)

    if not logs:
        port, steps = Connection(_port(setup.learn_in, settings, seed), unpaced=True), checkpoints[-1]
        keep(steps, learn(kind, port, steps=steps, seed=seed, arena=plan, settings=settings, on_snapshot=keep).policy)
        return
    for steps in checkpoints:
        with contextlib.suppress(*[TrainingError] * (steps < checkpoints[-1])):
            keep(steps, train(_first(logs, steps), method=kind, seed=seed, arena=plan, settings=settings))


def _trained_in_gymnasium(setup: Setup, seed: int) -> tuple[Agent, int]:
    """Also the steps that it really took. Like the built-in methods, it gets calibrated cues."""
    from khepera.gym import KheperaEnv  # Gymnasium is an extra.

    (survey,) = explored(setup.learn_in, setup.settings, _SURVEY_STEPS, seed)
    port = Connection(_port(setup.learn_in, setup.settings, seed), unpaced=True)
    settings = replace(setup.settings, tether=setup.settings.tether and "tether" in setup.settings.given)
    with KheperaEnv(port, settings=settings, calibration=survey) as env:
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
