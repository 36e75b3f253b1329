"""Shows that Stable-Baselines3 learns the lamp task through the Gymnasium environment.

pip install stable-baselines3
python examples/learn_with_sb3.py
"""

import click
import torch
from stable_baselines3 import PPO

import khepera
from khepera.gym import KheperaEnv
from khepera.tables import percent


def success(agent: PPO, trials: int = 100) -> float:
    """By the judge of every other method."""
    return khepera.evaluate(lambda observation: agent.predict(observation, deterministic=True), trials=trials).success


@click.command(help=__doc__)
@click.option("--steps", default=45_000, show_default=True)
def main(steps: int) -> None:
    torch.set_num_threads(1)
    with KheperaEnv("sim://corner") as env:
        agent = PPO("MlpPolicy", env, gamma=0.9, seed=0)
        click.echo(f"Success before learning: {percent(success(agent, 20))}")
        agent.learn(steps)
    click.echo(f"Success after {steps} steps: {percent(success(agent))}")


if __name__ == "__main__":
    main()
