"""The paper's experiment on many logs, beside its nulls, and the search that chose its settings.

python tools/benchmark_paper.py score [--logs 20] [--tables FOLDER]
python tools/benchmark_paper.py search --tables FOLDER

FOLDER holds Evorobot's tables of a real Khepera I. The search uses no log that `score` does.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scenarios import HELD_OUT, MODELS
from table_world import table_world

import khepera
from khepera.agents.loading import new_agent
from khepera.agents.maps.paper import Paper
from khepera.evaluation.judges import SUCCESS
from khepera.evaluation.trials import run_trials
from khepera.ports.protocol_sim import Serial
from khepera.sim.emulator import Emulator
from khepera.sim.wire import Wire
from khepera.sim.world import World, build_unit
from khepera.tables import percent
from khepera.tasks.dataset import Dataset, dataset_of

ARENA = khepera.load_arena("corner")
WALL = 0.5  # a unit with a larger proximity input shows a wall
SPINS = [[1, 1], [-1, 1], [1, -1]]
CANDIDATES = {  # each is tried in place of its default
    "actions": (SPINS, [[1, 1], [-0.6, 1], [1, -0.6]]),
    "light_scale": (0.3, 0.8),
    "light_knee": (0.1, 10),
    "map_rate": ([0.3, 0.01], [0.9, 0.003], [0.9, 0.03]),
    "neighbour_share": (0.3, 0.6),
    "radial_width": (0.3, 1.2),
    "discount": (0.7, 0.99),
}


class Recorded(NamedTuple):
    seed: int
    world: type[World]
    unit: np.ndarray
    dataset: Dataset

    def trained(self, changes: dict, seed: int = 0) -> Paper:
        agent = new_agent(Paper, khepera.load_settings("genov", changes), self.dataset.logs[0].dialect, seed=seed)
        agent.metadata = replace(agent.metadata, calibration=self.dataset.calibration)
        agent.fit(self.dataset)
        return agent

    def success(self, agent: khepera.Agent, trials: int) -> float:
        return np.mean(run_trials(agent, self.world(ARENA, self.unit, trials, self.seed)).causes == SUCCESS)


def record(folder: Path, seed: int, model: str, world: type[World]) -> Recorded:
    settings, path = khepera.load_settings("genov", model=model), folder / f"{world.__name__}-{model}-{seed}.log"
    if not path.exists():
        port = Serial()
        port.port, port.wire = "sim://", Wire(Emulator(ARENA, settings, seed, None, world), settings.line, seed)
        khepera.collect(khepera.Connection(port, unpaced=True), path, seed=seed, settings=settings)
    log = khepera.load_log(path)
    dataset = dataset_of([log], new_agent(Paper, settings, log.dialect).task, settings, 0)
    return Recorded(seed, world, build_unit(settings.robot, seed), dataset)


def walls_and_corners(agent: Paper) -> tuple[int, int]:
    """The units that show a wall, and those that show one on both sides."""
    near, layout = agent.map_views()[0].proximity.reshape(-1, agent.dialect.ring), agent.dialect.layout
    left, right = (near[:, list(side)].max(axis=1) > WALL / 2 for side in (layout.left, layout.right))
    return int((near.max(axis=1) > WALL).sum()), int((left & right).sum())


def score(logs: list[Recorded], label: str) -> None:
    rows = []
    for log in logs:
        agent = log.trained({})
        changed = (log.trained({"paper": change}) for change in ({"maps": 1}, {"actions": SPINS}))
        agents = agent, *changed, agent.untrained(), agent.randomised(log.seed)
        rows.append([100 * log.success(one, 200) for one in agents] + [*walls_and_corners(agent)])
    names = (
        "success, %",
        "with one map",
        "with spins",
        "untrained",
        "random Q values",
        "units with a wall",
        "on both sides",
    )
    print(f"{label}, {len(logs)} logs")
    for name, values in zip(names, np.transpose(rows), strict=True):
        print(f"  {name}: mean {values.mean():.1f}, from {values.min():g} to {values.max():g}", flush=True)


def search(logs: list[Recorded]) -> None:
    """One setting at a time, on single maps, so that none leans on the choice among several."""
    for change in [{}, *({name: value} for name, values in CANDIDATES.items() for value in values)]:
        agents = [(log, log.trained({"paper": change | {"maps": 1}}, seed)) for log in logs for seed in range(2)]
        success = np.mean([log.success(agent, 16) for log, agent in agents])
        walls = np.mean([walls_and_corners(agent)[0] for _, agent in agents])
        print(f"{change or 'the defaults'}: {percent(success)}, and {walls:.0f} units with a wall", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["score", "search"])
    parser.add_argument("--logs", type=int, default=20, help="to score, in the simulator and again with the tables")
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which the logs are kept for the next time")
    arguments = parser.parse_args()
    tables = table_world(arguments.tables) if arguments.tables else None
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        if arguments.study == "search":
            logs = [record(folder, seed, MODELS[seed % 3 == 2], World) for seed in range(12)]
            return search(logs + [record(folder, seed, MODELS[0], tables) for seed in range(100, 104) if tables])
        seeds = range(HELD_OUT, HELD_OUT + arguments.logs)
        score([record(folder, seed, MODELS[seed % 2], World) for seed in seeds], "The simulator")
        if tables:
            score([record(folder, seed, MODELS[0], tables) for seed in seeds], "Real sensor tables")


if __name__ == "__main__":
    main()
