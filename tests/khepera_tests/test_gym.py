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
    server.emulator.world.restart(1)  # on open floor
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


def test_driving_straight_on_is_not_saved_by_the_escape_and_info_says_what_happened():
    with KheperaEnv() as env:
        endings = []
        for seed in range(12):
            env.reset(seed=seed)
            infos, terminated, truncated = [], False, False
            while not (terminated or truncated):
                *_, terminated, truncated, info = env.step(0)
                infos.append(info)
            assert all((info["speeds"], info["override"]) == ((10, 10), "") for info in infos[:-1])
            assert info["is_success"] == (terminated and not any(info["touched"] for info in infos))
            endings.append(info)
    stuck = [info for info in endings if info["override"] == "stuck"]
    assert len(stuck) >= 6 and all(info["speeds"] != (10, 10) and info["touched"] for info in stuck)
    assert sum(info["is_success"] for info in endings) <= 2


def episode(env, seed, actions):
    steps = [env.reset(seed=seed)[0].tolist()]
    for action in actions:
        observation, reward, terminated, truncated, info = env.step(action)
        steps.append((observation.tolist(), reward, info))
        if terminated or truncated:
            break
    return steps


@pytest.mark.parametrize("model", ["khepera1", "khepera4"])
def test_an_episode_is_the_same_whatever_came_before(model):
    options = {"port": f"sim://corner?model={model}", "settings": khepera.load_settings({"tether": True}, model=model)}
    with KheperaEnv(**options) as fresh, KheperaEnv(**options) as used:
        actions = [5] * 60 + [0] * 100
        expected, overrides = episode(fresh, 7, actions), set()
        for seed, action in enumerate([0, 5, 0]):
            overrides |= {info["override"] for *_, info in episode(used, seed, [action] * 200)[1:]}
            assert episode(used, 7, actions) == expected
    assert overrides >= {"stuck", "tether"}


def test_an_escape_does_not_go_on_once_a_person_has_placed_the_robot(server):
    with KheperaEnv(unpaced(server.port), place=lambda: server.emulator.world.restart(0)) as env:
        episodes = [episode(env, 0, [0] * 200) for _ in range(6)]
    assert all(len(steps) > 20 and steps[-1][2]["override"] == "stuck" for steps in episodes)


@pytest.mark.parametrize("limit", [3, 650])
def test_max_episode_steps_lowers_or_raises_the_limit(limit):
    with gymnasium.make("Khepera-v0", max_episode_steps=limit, render_mode=None) as env:
        env.reset(seed=0)
        assert [env.step(5)[3] for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_the_wheels_stop_when_the_time_limit_wrapper_truncates(server):
    with gymnasium.make("Khepera-v0", port=unpaced(server.port), max_episode_steps=2, max_steps=50) as env:
        env.reset()
        assert not env.step(5)[3] and server.emulator.moving
        assert env.step(5)[3] and not server.emulator.moving


def test_reset_after_close_starts_a_new_log(tmp_path):
    env = KheperaEnv(log=tmp_path / "gym.log")
    for steps in (2, 3):
        env.reset()
        for _ in range(steps):
            env.step(5)
        env.close()
    assert [len(khepera.load_log(tmp_path / name)) for name in ("gym.log", "gym-2.log")] == [2, 3]


def test_a_function_sees_the_same_in_run_as_in_the_environment(log, tmp_path):
    seen = []
    with KheperaEnv(calibration=log, log=tmp_path / "log") as env:
        observations = [env.reset(seed=3)[0], *(env.step(step % 7)[0] for step in range(20))]
        khepera.replay(tmp_path / "log", env.agent(lambda observation: seen.append(observation) or 0))
    assert np.array_equal(seen[-20:], observations[:20])
