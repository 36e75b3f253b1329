import numpy as np
import pytest
from helpers import command, record, unpaced

import khepera
from khepera.tasks.dataset import dataset_of
from khepera.tasks.skills import arriving, unlearned

NO_MAP = {"places": {"learn": False}}


def complaints(policy):
    return " ".join(lack for lack in policy.metadata.report.shortcomings if "has not learned its task" in lack)


@pytest.fixture(scope="module")
def loaded(log):
    return khepera.load_log(log)


@pytest.mark.parametrize(
    ("method", "task"),
    [("kohonen", task) for task in ("seek-lamp", "flee-light", "avoid-obstacles", "follow-wall")]
    + [("q-table", "seek-lamp"), ("srv", "seek-lamp")],
)
def test_a_sound_policy_passes_and_one_of_noise_does_not(loaded, method, task):
    policy = khepera.train(loaded, method=method, settings=khepera.load_settings(task, NO_MAP))
    agent = khepera.load_agent(policy)
    steps = dataset_of([loaded], agent.task, agent.settings, 0).transitions
    assert not complaints(policy) and unlearned(agent.randomised().skills(steps))


def test_train_says_so_when_a_rate_is_too_low_to_learn_anything(log, tmp_path):
    (tmp_path / "slow.toml").write_text("[q_net]\nrate = 1e-9")
    done = command("train", log, "--method", "q-net", "--config", "slow.toml", "--out", "policy", cwd=tmp_path)
    assert "Lacking: it has not learned its task" in done.stdout + done.stderr
    assert khepera.evaluate(tmp_path / "policy", trials=20).success < 0.5


def test_learn_says_so_too(log):
    settings = khepera.load_settings({"q_net": {"rate": 1e-9}})
    learned = khepera.learn("q-net", unpaced("sim://corner"), steps=2500, start=[log], settings=settings)
    assert "would stop or turn in only" in complaints(learned.policy)


def test_a_short_run_is_not_passed_as_sound():
    assert khepera.learn("mataric", unpaced("sim://corner"), steps=900).policy.metadata.report.shortcomings


def test_swapped_motors_and_a_reward_of_ones_own_are_no_failure(loaded, tmp_path):
    swapped = record(tmp_path / "log", 2000, {"robot": {"wheels": {"swapped": True}}})
    assert not complaints(khepera.train(swapped, method="q-table"))
    assert not complaints(khepera.train(loaded, method="q-table", reward=lambda steps: -steps.forward))


def test_only_late_episodes_count_and_a_few_prove_nothing():
    assert not unlearned([arriving([False] * 8)]) and not unlearned([arriving(np.arange(60) > 40)])
    assert "reached the lamp in only 1 of 30 late episodes" in unlearned([arriving(np.arange(60) <= 30)])[0]
