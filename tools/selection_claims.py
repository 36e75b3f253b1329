"""`rl-lstm` and `cq-l` beside their nulls, and the search that chose their settings.

python tools/selection_claims.py [scores | orders | search] [--seeds 4]
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from scenarios import HELD_OUT, MODELS

import khepera
from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.trials import trials_in
from khepera.sim.world import build_unit

METHODS = {"t-maze": "rl-lstm", "double-t-maze": "rl-lstm", "waypoints": "cq-l", "two-doors": "cq-l"}
NEW_ORDERS = list(itertools.permutations("ABC"))[1:]
CANDIDATES = {"rate": (0.02, 0.05, 0.15), "kappa": (0.5, 1.0)}  # of rl-lstm


def port(arena: str, seed: int) -> khepera.Connection:
    return khepera.Connection(f"sim://{arena}?seed={seed}&model={MODELS[seed % 2]}", unpaced=True)


def success(agent: khepera.Agent, seed: int, trials: int = 50) -> float:
    body = build_unit(khepera.load_settings(model=MODELS[seed % 2]).robot, seed)
    return 100 * np.mean(trials_in(agent.metadata.plan, agent, body, trials, seed).causes == SUCCESS)


def show(label: str, values: list[float]) -> None:
    print(f"  {label}: mean {np.mean(values):.1f}, from {min(values):.0f} to {max(values):.0f}", flush=True)


def scores(seeds: range, folder: Path, arenas: list[str]) -> None:
    for arena in arenas:
        method = METHODS[arena]
        agents = {
            seed: khepera.load_agent(khepera.learn(method, port(arena, seed), seed=seed).policy) for seed in seeds
        }
        print(f"{method} in {arena}, % success")
        show("learn", [success(agent, seed) for seed, agent in agents.items()])
        show("untrained", [success(agent.untrained(), seed, 12) for seed, agent in agents.items()])
        draws = range(20 if method == "rl-lstm" else 1)
        show("random", [success(agent.randomised(seed + n), seed, 12) for seed, agent in agents.items() for n in draws])
        if method == "cq-l":
            logs = {seed: folder / f"{arena}-{seed}.log" for seed in seeds}
            for seed, log in logs.items():
                khepera.collect(port(arena, seed), log, steps=4500, seed=seed)
            trained = {seed: khepera.load_agent(khepera.train(log, method=method)) for seed, log in logs.items()}
            show("collect and train", [success(agent, seed) for seed, agent in trained.items()])


def steps_for_a_new_order(seed: int) -> float:
    """To the first snapshot whose gate is sure of the whole order."""
    arena, snapshots = msgspec.to_builtins(khepera.load_arena("waypoints")), {}
    arena["route"]["order"] = order = NEW_ORDERS[seed % len(NEW_ORDERS)]
    earlier = khepera.learn("cq-l", port("waypoints", seed), seed=seed).policy
    options = {"start": [earlier], "arena": arena, "on_snapshot": snapshots.__setitem__}
    khepera.learn("cq-l", port("waypoints", seed), steps=1500, seed=seed, **options)
    rules = {steps: khepera.load_agent(policy).describe() for steps, policy in snapshots.items()}
    return next((steps for steps in rules if tuple(rule.split()[-2] for rule in rules[steps]) == order), np.inf)


def search(seeds: range, folder: Path) -> None:
    """Each setting learns from the same logs of the harder maze."""
    logs = {seed: folder / f"{seed}.log" for seed in seeds}
    for seed, log in logs.items():
        khepera.learn("rl-lstm", port("double-t-maze", seed), seed=seed, log=log)
    for values in itertools.product(*CANDIDATES.values()):
        settings = khepera.load_settings({"rl_lstm": (table := dict(zip(CANDIDATES, values, strict=True)))})
        policies = {seed: khepera.train(log, method="rl-lstm", settings=settings) for seed, log in logs.items()}
        show(str(table), [success(khepera.load_agent(policy), seed) for seed, policy in policies.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["scores", "orders", "search"], nargs="?", default="scores")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--arenas", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    held_out = range(HELD_OUT, HELD_OUT + arguments.seeds)
    with tempfile.TemporaryDirectory() as temporary:
        if arguments.study == "scores":
            scores(held_out, Path(temporary), arguments.arenas)
        elif arguments.study == "orders":
            show("steps to learn a new order", [steps_for_a_new_order(seed) for seed in held_out])
        else:
            search(range(arguments.seeds), Path(temporary))
