"""A user's own agents, controllers and functions, in every command."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from helpers import COMMAND, command, unpaced

import khepera
from khepera.agents import registry
from khepera.errors import FileError, MismatchError, SettingsError

MANUAL = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()
LEARNER = re.search(r'title="mine.py"\n(.*?)```', MANUAL, re.DOTALL)[1]


class Spinner(khepera.Controller):
    """Remembers how long it has run."""

    steps = 0

    def act(self, observation):
        self.steps += 1
        assert len(observation.counters) == 2 and self.steps <= 600
        return -100, 100


def towards_the_light(observation):
    ahead, aside = observation[8:10]
    return 5 if observation[1:5].max() > 0.4 else 0 if ahead > 0.9 else 5 if aside > 0 else 6


class Waiting:
    def place(self, start, trial, trials):
        return True

    def judge(self, summary):
        return "arrived" if summary.outcome == "arrived" else "timed out"


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(LEARNER)
    return f"{tmp_path / 'mine.py'}:MyQ"


def test_the_manuals_learner_learns_and_goes_everywhere(mine, log, tmp_path):
    policy, settings = tmp_path / "policy", khepera.load_settings({"agents": {"MyQ": {"rate": 0.2}}})
    khepera.train(log, policy, method=mine, settings=settings)
    assert len(LEARNER.splitlines()) <= 32
    assert khepera.info(policy)["settings"]["agents"] == {"myq": {"rate": 0.2, "discount": 0.8}}
    assert khepera.evaluate(policy, trials=40).success > 0.8 > 0.4 > khepera.evaluate(mine, trials=40).success
    more = khepera.learn(mine, unpaced("sim://corner"), steps=100, start=[policy]).policy
    assert khepera.load_agent(more).options.rate == 0.2 and more.fingerprint != khepera.load_policy(policy).fingerprint
    (standing,) = khepera.trials([policy], unpaced("sim://corner"), tmp_path, Waiting(), starts=1, rounds=1)
    assert standing.arrived == 1
    assert "reproduces" in command("replay", tmp_path / "trial-001-1.log", "--policy", policy, "--method", mine).stdout
    khepera.report(policy, tmp_path / "page.html")
    assert "MyQ" in (tmp_path / "page.html").read_text()


def test_opening_a_policy_runs_no_file_that_it_names(policy, tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    opened = khepera.load_policy(policy)
    for name in (f"{tmp_path / 'trap.py'}:Trap", "trap:Trap"):
        metadata = msgspec.structs.replace(opened.metadata, method=name)
        khepera.Policy(metadata, opened.arrays).save(tmp_path / "policy")
        with pytest.raises(FileError, match=r"--method FILE\.py:NAME"):
            khepera.evaluate(tmp_path / "policy")
        assert khepera.info(tmp_path / "policy")["method"] == name
    assert not (tmp_path / "sprung").exists()


def test_an_installed_package_registers_an_agent(log, tmp_path, monkeypatch):
    (tmp_path / "labs_learner.py").write_text(LEARNER.replace("MyQ", "LabQ"))
    (about := tmp_path / "labs_learner-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: labs-learner\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[khepera.agents]\nlab-q = labs_learner:LabQ\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "lab-q" in registry.method_names() and "labs_learner" not in sys.modules
    khepera.train(log, tmp_path / "policy", method="lab-q", settings=khepera.load_settings({"learn": {"passes": 2}}))
    del sys.modules["labs_learner"], registry.DEFINED["lab-q"], registry.DEFINED["LabQ"]
    assert khepera.load_agent(tmp_path / "policy").arrays["q"].any() and "labs_learner" in sys.modules


def test_sarsa_gets_the_action_that_really_came_next(log):
    batches = []

    class Sarsa(khepera.Agent):
        needs_next_actions = True

        def features(self, cues, last_speeds):
            return cues.rows.copy()

        def act(self, observations, state):
            return self.actions[np.zeros(len(observations.speeds), int)]

        def update(self, batch):
            batches.append(batch)

    def check():
        whole = [row for one in batches for row in zip(*one[:2], one.next_states, one.next_actions, strict=True)]
        taken = {state.tobytes(): action for state, action, *_ in whole}
        pairs = [(taken[state.tobytes()], action) for *_, state, action in whole if state.tobytes() in taken]
        assert len(pairs) > 200 and len(set(pairs)) > 3 and all(then == told for then, told in pairs)
        batches.clear()

    khepera.train(log, method=Sarsa, settings=khepera.load_settings({"learn": {"passes": 1}}))
    check()
    khepera.learn(Sarsa, unpaced("sim://corner"), steps=1000)
    assert any(batch.on_policy for batch in batches)
    check()


def test_an_agent_that_draws_from_the_global_generators_follows_the_seed(log):
    class Gambler(khepera.Agent):
        def initial_arrays(self):
            return {"luck": np.random.random(1)}

        def act(self, observations, state):
            return np.random.randint(5, 10, observations.speeds.shape) - random.randrange(3)

        def update(self, batch):
            self.arrays["luck"] += random.random() + np.random.random()

    def outcome(seed):
        trained = khepera.train(log, method=Gambler, seed=seed)
        learned = khepera.learn(Gambler, unpaced("sim://corner"), start=trained, steps=30, seed=seed).policy
        path = khepera.evaluate(learned, trials=1, seed=seed).trials.paths[0]
        return trained.arrays["luck"].item(), learned.arrays["luck"].item(), path.sum()

    before = random.getstate(), np.random.get_state()[1].tolist()
    assert outcome(1) == outcome(1) != outcome(2)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_a_batch_agent_keeps_its_own_arrays_and_facts(log, tmp_path):
    class Copycat(khepera.Agent):
        def fit(self, dataset):
            self.arrays["usual"] = dataset.transitions.speeds.mean(axis=0) * self.top_speed
            self.facts["logs"] = len(dataset.logs)

        def act(self, observations, state):
            return np.tile(self.arrays["usual"], (len(observations.speeds), 1))

    khepera.train(log, tmp_path / "policy", method=Copycat)
    assert khepera.load_agent(tmp_path / "policy").facts == {"logs": 1}
    assert min(khepera.run(tmp_path / "policy", unpaced("sim://corner"), steps=3).speeds) > 0


@pytest.mark.parametrize("controller", [Spinner, Spinner()])
def test_each_trial_has_a_controller_of_its_own_under_the_top_speed(controller):
    result = khepera.evaluate(controller, trials=3)
    assert result.success == 0 and result.hand_written.success == 1
    assert khepera.run(controller, unpaced("sim://corner"), steps=5).speeds == (-10, 10)


def test_a_gymnasium_function_is_compared_and_replayed_like_a_policy(tmp_path):
    curves = khepera.compare(
        [towards_the_light, Spinner, "hand-written"], seeds=1, steps=800, trials=10, arena="corner"
    )
    assert [curve.method for curve in curves] == ["towards_the_light", "Spinner", "hand-written"]
    assert curves[0].success[-1] >= 0.8 and curves[1].success == [0]
    assert khepera.run(towards_the_light, unpaced("sim://corner"), log=tmp_path / "log").outcome == "arrived"
    replayed = khepera.replay(tmp_path / "log", towards_the_light)
    assert replayed.own_policy and not replayed.failed


def test_an_error_in_a_users_code_stops_the_wheels_and_shows_their_traceback(server, tmp_path):
    code = "import khepera\nclass Faulty(khepera.Controller):\n    def act(self, seen):\n"
    (tmp_path / "faulty.py").write_text(code + "        return (5, 5) if seen.speeds == (0, 0) else int('five')\n")
    arguments = [COMMAND, "run", "faulty.py:Faulty", "--port", server.port, "--unpaced", "--json"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 1 and json.loads(result.stdout)["steps"] == 1
    assert 'faulty.py", line 4, in act' in result.stderr and "ValueError" in result.stderr
    assert b"D,5,5" in server.emulator.heard and not server.emulator.moving


def test_mistakes_in_plugging_in_are_named(mine, log):
    file = mine.rpartition(":")[0]
    for attempt, error, complaint in [
        (lambda: khepera.evaluate(f"{file}:Myq"), FileError, "It defines: MyQ"),
        (lambda: khepera.evaluate(file), FileError, "Name the class"),
        (lambda: khepera.evaluate("absent.py:X"), FileError, "Cannot read absent.py"),
        (lambda: khepera.train(log, method=Spinner), SettingsError, "cannot learn"),
        (lambda: khepera.evaluate(lambda observation: 0.5), MismatchError, "whole number below 7"),
    ]:
        with pytest.raises(error, match=complaint):
            attempt()
    for table, complaint in [
        ({"MyQ": {"rat": 1}}, "Did you mean 'rate'"),
        ({"MyQ": {"rate": "x"}}, "wrong value"),
        ({"Mine": {"rate": 1}}, "but the agent is MyQ"),
    ]:
        with pytest.raises(SettingsError, match=complaint):
            khepera.train(log, method=mine, settings=khepera.load_settings({"agents": table}))


def test_old_steps_are_replayed_once_before_the_wheels_turn():
    recalls = []

    class Replaying(khepera.Agent):
        def act(self, observations, state):
            return self.actions[[0]]

        def update(self, batch):
            pass

        def recalled(self, steps):
            recalls.append(len(steps))
            return steps

    khepera.learn(Replaying, unpaced("sim://corner"), steps=1)
    assert recalls == [24]
