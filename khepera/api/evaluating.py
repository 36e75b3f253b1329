"""Scores a policy in the simulator, beside the hand-written controller."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from khepera.agents.loading import Driver, hand_written_beside, load_agent
from khepera.agents.places.agent import with_map
from khepera.agents.policy import Policy
from khepera.agents.registry import BUG, HAND_WRITTEN
from khepera.agents.seeding import follows_seed
from khepera.errors import SettingsError
from khepera.evaluation.judges import JUDGES, MAX_STEPS, ByFunction, Judge
from khepera.evaluation.results import Evaluation, Score, score_of
from khepera.evaluation.trials import trials_in
from khepera.evaluation.trips import ByChance, Course, OnTrips
from khepera.evaluation.twins import NamedArena, arena_for, robot_for
from khepera.navigation.map import Place, stops_of
from khepera.settings import Arena, Settings, Source, load_settings
from khepera.sim.truth import JudgeFunction
from khepera.sim.world import World

MAX_TRIALS, LONGEST_TRIAL = 100_000, 20_000
_DRAWN_PATHS = 24  # More would hide one another.


@follows_seed
def evaluate(
    policy: Driver,
    arena: Source | Arena | NamedArena | None = None,
    *,
    to: Place | Sequence[Place] = (),
    judge: JudgeFunction | None = None,
    steps: int | None = None,
    trials: int = 200,
    seed: int = 0,
    unit: int | None = None,
    settings: Settings | None = None,
) -> Evaluation:
    """Run trials from random starts. Each is a fresh `run`, with nothing remembered from the last.

    `policy` may also be an `Agent`, a `Controller`, or a function from a Gymnasium observation to an action.
    The arena is the policy's own, or else `corner`. One with a maze or a route sets the task.
    The simulated robot is a twin of the one in the policy's logs, unless `unit` gives the seed of another.
    Unless the settings name a model, it is the one whose sensors are most like that robot's.
    With `to` each trial is a trip, as in `run`. A `judge` is given each trial's `TruePath`, and returns its mark.
    `steps` is the limit of either kind of trial.
    """
    if not 1 <= trials <= MAX_TRIALS:
        raise ValueError(f"trials must be from 1 to {MAX_TRIALS}, not {trials}")
    if steps is not None and not (1 <= steps <= LONGEST_TRIAL and (judge or len(to))):
        raise SettingsError(f"`steps` must be from 1 to {LONGEST_TRIAL}, and needs a place to go to or a judge.")
    settings = settings or load_settings()
    agent = load_agent(policy, settings)
    policy, (arena, name) = agent.policy, arena_for(agent) if arena is None else NamedArena.of(arena)
    if agent.own_task:
        arena = agent.own_task.plan_from(arena, agent.name)
    model, body = robot_for(policy, settings, unit)
    fitted = arena.fitted_to(model.radius)
    course = Course(with_map(agent, "go to a place"), stops_of(to), fitted, model.radius) if len(to) else None

    def judging(world: World, kind: type[OnTrips] = OnTrips) -> Judge:
        on_trips = course and kind(world, course, steps)
        if judge:
            return ByFunction(world, judge, on_trips.max_steps if on_trips else steps or MAX_STEPS)
        return on_trips or JUDGES[arena.goal or policy.metadata.goal](world)

    own = trials_in(arena, agent, body, trials, seed, _DRAWN_PATHS, judging)

    def baseline(method: str) -> Score:
        if policy.metadata.method == method:
            return score_of(own)
        other = _wandering(policy) if course else hand_written_beside(policy, method)
        return score_of(trials_in(arena, load_agent(other), body, trials, seed, 0, partial(judging, kind=ByChance)))

    bug = baseline(BUG) if agent.task.seeks_lamp and not (arena.goal or course or judge) else None
    labels = course.labels if course else ()
    return Evaluation(score_of(own), baseline(HAND_WRITTEN), model.name, model.radius, fitted, name, own, bug, labels)


def _wandering(policy: Policy) -> Policy:
    """The hand-written controller, with nothing to do but avoid obstacles."""
    return Policy(replace(hand_written_beside(policy).metadata, goal="roam"), {})
