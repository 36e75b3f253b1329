"""Shows that Stable-Baselines3 learns the lamp task through the Gymnasium environment.

python tools/learn_with_sb3.py
"""

import click
import torch
from stable_baselines3 import PPO

from khepera.gym import KheperaEnv
from khepera.sim.world import ARRIVAL_GAP


def success(agent: PPO, trials: int = 100) -> float:
    """By the simulator's own pose and contact flag, which the agent never sees."""
    arrivals = 0
    with KheperaEnv("sim://corner") as env:
        for trial in range(trials):
            observation, _ = env.reset(seed=1000 + trial)
            ended = False
            while not ended:
                observation, _, terminated, truncated, _ = env.step(agent.predict(observation, deterministic=True)[0])
                touched, arrived = env.world.bodies["touched"][0], env.world.lamp_gaps()[0] < ARRIVAL_GAP
                ended = terminated or truncated or touched or arrived
            arrivals += arrived and not touched
    return arrivals / trials


@click.command(help=__doc__)
@click.option("--steps", default=45_000, show_default=True)
def main(steps: int) -> None:
    torch.set_num_threads(1)
    with KheperaEnv("sim://corner") as env:
        agent = PPO("MlpPolicy", env, gamma=0.9, seed=0)
        click.echo(f"Success before learning: {success(agent, 20):.0%}")
        agent.learn(steps)
    click.echo(f"Success after {steps} steps: {success(agent):.0%}")


if __name__ == "__main__":
    main()
