"""The whole job on the simulator: collect, train, drive, replay, score and draw."""

from collections.abc import Callable

import numba

from khepera.agents.loading import load_agent
from khepera.agents.views import HasMaps
from khepera.api.driving import collect
from khepera.api.evaluating import evaluate
from khepera.api.outputs import unused_paths
from khepera.api.replaying import replay
from khepera.api.running import run
from khepera.api.training import train
from khepera.evaluation.judges import MAX_STEPS_AMONG_WALLS
from khepera.evaluation.results import Evaluation
from khepera.evaluation.twins import learned_map
from khepera.files import FilePath, make_folder
from khepera.logs.reader import load_log
from khepera.reports import figures, text
from khepera.reports.kohonen_figures import units_figure
from khepera.reports.policy_figures import mapping_figure
from khepera.runtime.session import Connection
from khepera.settings import Settings, load_settings

_FILES = ("explore.log", "lamp.policy", "run.log", "map.png", "trajectories.png", "arena.png")
_ARENA = "rooms"
_TRIALS = 2 if numba.config.DISABLE_JIT else 100  # As plain Python, for a debugger, each takes half a minute.


def demo(
    out: FilePath = "khepera-demo",
    *,
    seed: int = 0,
    settings: Settings | None = None,
    say: Callable[[str], None] = print,
) -> Evaluation:
    """Learn an arena in which the way to the lamp leads away from it, and then drive there from an unknown start."""
    settings = settings or load_settings()
    files = unused_paths(make_folder(out), *_FILES)
    explore_log, policy_file, run_log, map_picture, paths_picture, arena_picture = files

    port = Connection(f"sim://{_ARENA}?seed={seed}", unpaced=True)
    say(f"1. Exploring sim://{_ARENA} through the real driver.")
    say(text.run_summary(collect(port, explore_log, seed=seed, settings=settings)))

    say("\n2. Training.")
    policy = train(explore_log, policy_file, seed=seed, settings=settings)
    say(text.training_summary(policy.metadata.report))

    say("\n3. Driving from an unknown start.")
    say(text.run_summary(run(policy_file, port, steps=MAX_STEPS_AMONG_WALLS, log=run_log, settings=settings)))

    say("\n4. Replaying that run.")
    say(str(replay(run_log, policy_file)))

    say("\n5. Scoring.")
    evaluation = evaluate(policy, _ARENA, trials=_TRIALS, seed=seed, settings=settings)
    say(str(evaluation))

    agent = load_agent(policy)
    figures.save(units_figure(agent, *agent.map_views() if isinstance(agent, HasMaps) else ()), map_picture)
    figures.save(figures.trajectory_figure(evaluation.arena, evaluation.trials, evaluation.radius), paths_picture)
    if learned_map(agent):
        figures.save(mapping_figure(agent, load_log(explore_log), evaluation), arena_picture)
    else:
        files.remove(arena_picture)
    say(f"\nSaved in {out}:\n  {', '.join(file.name for file in files)}")
    return evaluation
