import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import unpaced, wait_until

import khepera
from khepera.gym import KheperaEnv


def towards_the_light(observation):
    ahead, aside = observation[8:10]
    if observation[1:5].max() > 0.4:
        return 5
    return 0 if ahead > 0.9 else 5 if aside > 0 else 6


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_gymnasiums_checker_passes_on_the_simulator_with_exact_seeding():
    with KheperaEnv() as env:
        check_env(env)


def test_gymnasiums_checker_passes_on_a_port(server):
    with gymnasium.make("Khepera-v0", port=unpaced(server.port)) as env:
        check_env(env.unwrapped)
    assert not server.emulator.moving


@pytest.mark.parametrize("kind", ["sim", "pty"])
def test_the_same_agent_reaches_the_lamp_and_its_steps_are_logged(server, tmp_path, kind):
    with KheperaEnv("sim://corner" if kind == "sim" else unpaced(server.port), log=tmp_path / "log") as env:
        observation, _ = env.reset(seed=1)
        earned, terminated, truncated = [], False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(towards_the_light(observation))
            earned.append(reward)
        assert terminated and (env.world or server.emulator.world).lamp_gaps()[0] < 200
        assert not server.emulator.moving
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0)
    assert np.mean(earned) > 0.3 and len(khepera.load_log(tmp_path / "log")) == len(earned)


def test_an_agent_that_stops_stepping_does_not_leave_the_robot_moving(server):
    with KheperaEnv(server.port) as env:
        env.reset()
        env.step(5)
        assert server.emulator.moving
        wait_until(lambda: not server.emulator.moving, 5)
        assert env.step(5)[4]["gap"]
