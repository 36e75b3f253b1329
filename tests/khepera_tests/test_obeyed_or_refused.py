"""A setting that a command is given is obeyed or refused, never ignored."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from helpers import edited, record, unpaced

import khepera
from khepera import load_settings
from khepera.errors import MismatchError, SettingsError
from khepera.settings.loading import nested, values_of

PORT = unpaced("sim://corner")
SLOW = load_settings({"top_speed": 24})


class Willing:
    def place(self, start, trial, trials):
        return True

    def judge(self, summary):
        return "arrived"


@pytest.fixture(scope="module")
def learned(log):
    return khepera.train(log, method="q-table", settings=load_settings("flee-light", {"learn": {"passes": 1}}))


def commands(policy, log, folder):
    return {
        "run": lambda settings: khepera.run(policy, PORT, steps=1, settings=settings),
        "evaluate": lambda settings: khepera.evaluate(policy, trials=1, settings=settings),
        "replay": lambda settings: khepera.replay(log, policy, settings=settings),
        "trials": lambda settings: khepera.trials([policy], PORT, folder, Willing(), settings=settings),
        "report": lambda settings: khepera.report(policy, folder / "page.html", settings=settings),
        "compare": lambda settings: khepera.compare([policy], settings=settings),
    }


def another(key, value):
    """A valid value other than this one."""
    words = {"task.name": "other", "task.goal": "dark", "task.reward_from": "both", "light_polarity": "rises"}
    if isinstance(value, list):
        return value[:-1] if key == "task.actions" else [3, 3]
    return words.get(key) or (not value if isinstance(value, bool) else value / 2 or 1.0)


@pytest.mark.parametrize("name", ["run", "evaluate", "replay", "trials", "report", "compare"])
def test_whatever_training_has_fixed_is_refused_by_name(name, policy, log, tmp_path):
    fixed = {
        key: value
        for key, value in values_of(load_settings()).items()
        if key.startswith(("task.", "kohonen.", "period", "light_polarity")) and key != "task.arrival"
    }
    assert len(fixed) > 20
    source = policy if name == "report" else khepera.load_policy(policy)
    for key, value in fixed.items():
        with pytest.raises(SettingsError, match=f"cannot follow {key} ="):
            commands(source, log, tmp_path)[name](load_settings(nested({key: another(key, value)})))


def test_a_task_is_refused_even_if_it_is_the_default_and_the_policys_own_is_not(learned):
    with pytest.raises(SettingsError, match=r"made with task\.name = 'flee-light'"):
        khepera.run(learned, PORT, settings=load_settings("seek-lamp"))
    assert (
        khepera.run(learned, PORT, steps=2, settings=load_settings("flee-light", {"collect": {"steps": 9}})).steps == 2
    )


def test_every_command_that_drives_obeys_the_top_speed(policy, learned, log, tmp_path):
    logs = [tmp_path / name for name in ("run", "hand", "own", "taught", "studied")]
    khepera.run(policy, PORT, steps=30, log=logs[0], settings=SLOW)
    khepera.run("hand-written", PORT, steps=30, log=logs[1], settings=SLOW)
    for start, path in zip((learned, policy, log), logs[2:], strict=True):
        khepera.learn("q-table", PORT, steps=30, start=[start], log=path, settings=SLOW)
    khepera.trials([policy], PORT, tmp_path, Willing(), starts=1, rounds=1, steps=30, settings=SLOW)
    for recorded in map(khepera.load_log, [*logs, tmp_path / "trial-001-1.log"]):
        assert np.abs(recorded.speeds).max() == recorded.header.robot.top_speed == 3
        assert recorded.header.settings["top_speed"] == 24
        assert '"override":"speed"' not in Path(recorded.path).read_text()  # Each asks for no more by itself.
    for path, driver in zip(logs, (policy, "hand-written"), strict=False):
        replayed = khepera.replay(path, driver)
        assert replayed.own_policy and replayed.agreed == 30
    paths = [khepera.evaluate(policy, trials=1, settings=settings).trials.paths[0] for settings in (None, SLOW)]
    assert len(paths[1]) > 2.5 * len(paths[0])
    assert khepera.train(log, method="hand-written", settings=SLOW).metadata.top_speed == 3


def test_run_obeys_the_arrival_level_and_replays_under_it(policy, tmp_path):
    early = khepera.run(policy, PORT, log=tmp_path / "log", settings=load_settings({"task": {"arrival": 0.15}}))
    assert early.outcome == "arrived" and early.steps < khepera.run(policy, PORT).steps
    assert khepera.replay(tmp_path / "log", policy).agreed == early.steps


def test_learning_on_keeps_the_task_and_rates_unless_others_are_given(learned):
    def after(*sources):
        return khepera.learn(
            "q-table", PORT, steps=1, start=[learned], settings=load_settings(*sources)
        ).policy.metadata

    kept, changed = after({"learn": {"discount": 0.5}}), after("seek-lamp")
    assert (kept.task, kept.goal, kept.settings["task"]["reward"]["approach"]) == ("flee-light", "dark", -0.7)
    assert (kept.settings["learn"]["passes"], kept.settings["learn"]["discount"]) == (1, 0.5)
    assert (changed.task, changed.goal, changed.settings["task"]["reward"]["approach"]) == ("seek-lamp", "lamp", 1)
    for source, key in [({"period": 0.2}, "period"), ("genov", "task.actions")]:
        with pytest.raises(SettingsError, match=f"cannot follow {key}"):
            after(source)


def test_train_refuses_another_period_and_another_task_for_a_route(log):
    with pytest.raises(MismatchError, match="cannot follow period"):
        khepera.train(log, settings=load_settings({"period": 0.2}))
    with pytest.raises(SettingsError, match="task of its own"):
        khepera.train(log, method="cq-l", arena="waypoints", settings=load_settings("flee-light"))


def test_a_given_discount_holds_for_a_reward_function(log):
    def values(**discounts):
        settings = load_settings({"kohonen": discounts})
        return khepera.train(short, reward=lambda steps: steps.forward, settings=settings).arrays["q"]

    short = khepera.load_log(log).first(1000)
    assert np.array_equal(values(discount=0.5), values(far_discount=0.5))
    assert values(discount=0.5).max() < values().max() / 5


@pytest.mark.parametrize("method", ["q-table", "q-net", "hedger", "srv", "fuzzy", "mataric", "hq-l", "w-learning"])
def test_each_rate_of_a_learner_changes_what_it_learns(log, method):
    def learned_with(table):
        settings = load_settings({method.replace("-", "_"): table, "learn": {"passes": 2}})
        return khepera.learn(method, PORT, steps=45, start=[start], settings=settings).policy.fingerprint

    start = khepera.train(
        khepera.load_log(log).first(900), method=method, settings=load_settings({"learn": {"passes": 2}})
    )
    usual, options = learned_with({}), msgspec.to_builtins(khepera.load_agent(start).options)
    for key, value in options.items():
        if key not in ("hidden", "capacity"):  # An earlier policy fixes these.
            other = {"replays": 3, "deviation": [0.5, 0.3], "slowest_rate": 0.9, "largest_td_error": 0.01}.get(key)
            assert learned_with({key: other or value / 2}) != usual, key


def test_a_period_that_no_robot_can_be_driven_at_is_refused(policy, tmp_path):
    usual = khepera.load_policy(policy)
    slow = edited(record(tmp_path / "log", 20), tmp_path / "slow", lambda records: records[0].update(period=60))
    with pytest.raises(MismatchError, match="period of 60 s"):
        khepera.run(khepera.Policy(msgspec.structs.replace(usual.metadata, period=60.0), usual.arrays), PORT)
    with pytest.raises(MismatchError, match="period of 60 s"):
        khepera.learn("q-table", PORT, start=[slow])
