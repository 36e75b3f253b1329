import functools
import json
import re
import signal
import subprocess

import numpy as np
import pytest
from helpers import COMMAND, WINDOWS, command, default_signals, in_memory, unpaced, wait_until, wired

import khepera
from khepera.agents.reactive.behaviours import BEHAVIOURS
from khepera.agents.registry import BUILT_IN, agent_class
from khepera.errors import FileError, SettingsError
from khepera.evaluation.results import score_of
from khepera.evaluation.trials import run_trials
from khepera.perception.features import cells_of
from khepera.sim.serving import PtyServer
from khepera.sim.world import World, build_unit

LAMP_METHODS = [name for name in BUILT_IN if agent_class(name).learns_online() and not agent_class(name).own_task]


@pytest.mark.parametrize("method", LAMP_METHODS)
@pytest.mark.usefixtures("short_report")
def test_each_method_learns_through_a_pty_and_its_policy_goes_everywhere(tmp_path, method):
    wire, policy = wired(model="khepera2"), tmp_path / "policy"
    khepera.learn(method, unpaced(in_memory(wire)), policy, steps=4000 if method == "hedger" else 2500)
    with PtyServer(wire) as server:
        khepera.learn(method, unpaced(server.port), policy, steps=300, start=[policy], seed=1)
        heading = np.array(server.emulator.poses)[:, 2]
        server.emulator.world.scatter()
        assert (
            khepera.run(tmp_path / "policy", unpaced(server.port), steps=600, log=tmp_path / "run").outcome == "arrived"
        )
    assert np.abs(heading - heading[0]).max() < 4 * 2 * np.pi
    replayed = khepera.replay(tmp_path / "run", tmp_path / "policy")
    assert replayed.own_policy and not replayed.failed
    khepera.report(tmp_path / "policy", tmp_path / "page.html", arena="corner")
    assert method in (tmp_path / "page.html").read_text()


@pytest.fixture(scope="module")
def trained(log):
    loaded = khepera.load_log(log)
    return functools.cache(lambda method: khepera.train(loaded, method=method))


def among_posts(agent, trials):
    world = World(khepera.load_arena("posts"), build_unit(khepera.load_settings().robot, 0), trials, 0)
    return score_of(run_trials(agent, world)).success


@pytest.mark.parametrize("method", LAMP_METHODS)
def test_each_method_fails_among_posts_with_noise_for_what_it_learned(trained, method):
    agent = khepera.load_agent(trained(method))
    assert np.mean([among_posts(agent.randomised(seed), 20) for seed in range(3)]) < 0.75


@pytest.mark.parametrize("behaviour", range(len(BEHAVIOURS)), ids=BEHAVIOURS)
def test_no_given_behaviour_passes_by_itself(trained, behaviour):
    agent = khepera.load_agent(trained("mataric"))
    always = {"totals": np.tile(np.eye(len(BEHAVIOURS))[behaviour], (16, 1)), "counts": np.ones((16, len(BEHAVIOURS)))}
    assert among_posts(agent.null_with(always), 30) < 0.75


def test_the_nulls_leave_the_agent_as_it_is_and_keep_to_each_arrays_range(trained):
    agent = khepera.load_agent(trained("maes-brooks"))
    before, noise = agent.policy.fingerprint, agent.randomised(1).arrays
    assert not agent.untrained().arrays["performance"].any() and agent.policy.fingerprint == before
    assert set(noise["preconditions"].flat) == {-1, 0, 1} and (noise["actions"] == agent.actions).all()
    assert not khepera.load_agent("hand-written").learned_arrays()


def test_fuzzy_follows_the_tasks_reward_at_obstacles_too(log, trained):
    reckless = {"task": {"reward": {"obstacle": 0, "charge": 0}}}
    policies = trained("fuzzy"), khepera.train(log, method="fuzzy", settings=khepera.load_settings(reckless))
    fronts = [(0.4, 0.1), (0.1, 0.4), (0.5, 0.3), (0.3, 0.5), (0.4, 0.4)]  # The explorer drives on at these.
    blocked = np.array([[0, *front, 0, 1, 0, 0] for front in fronts])
    careful, charging = (khepera.load_agent(policy).greedy(blocked).mean() for policy in policies)
    assert charging >= 7 and careful <= charging - 4


def test_a_passive_phase_gives_a_head_start(log, policy):
    def successes(**start):
        runs = (khepera.learn("fuzzy", unpaced("sim://corner"), steps=600, seed=seed, **start) for seed in range(4))
        return [khepera.evaluate(learned.policy, trials=50).success for learned in runs]

    # After a hundred steps of its own, one policy may score anything.
    studied = successes(start=[log])
    assert min(studied) > 0.7 and np.mean(studied) > np.mean(successes()) + 0.4
    taught = khepera.learn("q-net", unpaced("sim://corner"), steps=1000, start=[policy])
    assert taught.summary.controller.arrivals >= 4
    assert taught.policy.metadata.calibration == khepera.load_policy(policy).metadata.calibration


def test_ctrl_c_loses_nothing_and_learning_goes_on_from_there(server, tmp_path):
    out = tmp_path / "policy"
    arguments = [COMMAND, "learn", "--method", "q-table", "--port", server.port, "--out", out, "--unpaced"]
    with subprocess.Popen(
        [*arguments, "--log", tmp_path / "log"],
        stdin=subprocess.DEVNULL,
        preexec_fn=None if WINDOWS else default_signals,
    ) as process:
        wait_until(lambda: out.exists() and khepera.load_policy(out).metadata.report.transitions >= 1000, 60)
        process.send_signal(signal.SIGINT)
    saved = khepera.load_policy(out)
    assert not server.emulator.moving
    assert abs(saved.metadata.report.transitions - len(khepera.load_log(tmp_path / "log"))) <= 1
    with pytest.raises(FileError, match="--from"):
        khepera.learn("q-table", unpaced(server.port), out)
    more = khepera.learn("q-table", unpaced(server.port), out, steps=100, start=[out]).policy
    assert (more.arrays["visits"] >= saved.arrays["visits"]).all() and more.arrays["visits"].sum() > saved.arrays[
        "visits"
    ].sum()


@pytest.mark.parametrize(
    ("method", "rule"),
    [
        ("fuzzy", r"(?s)if the light is to the right, \w+ right.*if the light is to the left, \w+ left"),
        ("mataric", "clear ahead and light aside, home"),
        ("maes-brooks", r"(?s)home if not something.*flee never.*avoid if (something|blocked)"),
    ],
)
def test_learned_rules_are_printed_in_words(log, tmp_path, method, rule):
    khepera.train(log, tmp_path / "policy", method=method, seed=6)
    assert re.search(rule, command("info", tmp_path / "policy").stdout)


@pytest.mark.usefixtures("short_report")
def test_an_agent_joins_without_retraining_the_others_and_the_report_shows_who_wins(log, tmp_path):
    two = khepera.train(log, tmp_path / "two", method="w-learning", seed=1)
    settings = khepera.load_settings("lamp-along-walls", {"learn": {"frozen": ["avoid", "light"]}})
    port = unpaced("sim://corner")
    three = khepera.learn(
        "w-learning", port, tmp_path / "three", steps=2500, start=[tmp_path / "two"], settings=settings, seed=1
    )
    known = two.arrays["visits"] >= 1
    assert (three.policy.arrays["q"][known] == two.arrays["q"][known]).all()
    winners = khepera.load_agent(three.policy).winners()
    assert winners.names == ["avoid", "light", "wall"] and set(winners.agents.flat) == {-1, 0, 1, 2}
    # With the light ahead all three would drive on, so only a light that is behind gives its agent something to lose.
    assert winners.agents[winners.obstacles.index("clear"), [0, -1]].tolist() == [1, 1]
    assert khepera.evaluate(three.policy, trials=50).success >= 0.8
    khepera.report(tmp_path / "three", tmp_path / "page.html")
    assert "Who wins" in (tmp_path / "page.html").read_text()


def test_a_reward_function_gets_an_agent_of_its_own(log):
    policy = khepera.train(log, method="hq-l", reward=lambda steps: -steps.forward * steps.before.light_ahead)
    assert khepera.load_agent(policy).winners().names == ["taught"]
    light_ahead, light_behind = cells_of(np.array([[0, 0, 0, 0, 1.0, 0, 0], [0, 0, 0, 0, -1.0, 0.05, 0]]))
    towards, away = khepera.load_agent(policy).greedy(np.array([light_ahead, light_behind])).mean(axis=1)
    assert towards <= 0 and away >= 8


def test_another_method_never_replaces_the_policy_that_teaches_it(policy):
    before = policy.read_bytes()
    with pytest.raises(FileError, match=r"a policy of kohonen already.*Choose another name"):
        khepera.learn("hq-l", unpaced("sim://corner"), policy, start=[policy], steps=10)
    assert policy.read_bytes() == before


def test_a_blank_or_unknown_agent_cannot_be_frozen():
    with pytest.raises(SettingsError, match="'light' is to be frozen, but has learned nothing"):
        khepera.learn("hq-l", unpaced("sim://corner"), settings=khepera.load_settings({"learn": {"frozen": ["light"]}}))
    with pytest.raises(SettingsError, match="choose from: avoid, light, taught, wall"):
        khepera.load_settings({"learn": {"frozen": ["lamp"]}})


def test_a_batch_method_is_sent_to_train():
    with pytest.raises(SettingsError, match="use `collect` and `train`"):
        khepera.learn("kohonen", "sim://corner")


def test_compare_prints_and_draws(tmp_path):
    arguments = ["compare", "kohonen", "rl-lstm", "--seeds", 2, "--steps", 1600, "--trials", 30, "--json"]
    arguments += ["--arena", "corner"]
    courses = json.loads(command(*arguments, cwd=tmp_path).stdout)["methods"]
    assert [(one["method"], one["arena"]) for one in courses] == [("kohonen", "corner"), ("rl-lstm", "t-maze")]
    assert courses[0]["minutes_to_90"] == 1.25 and len(courses[1]["success"]) == 3
    assert (tmp_path / "comparison.png").exists()


@pytest.mark.usefixtures("short_report")
def test_an_episode_does_not_start_at_the_lamp_and_the_report_finds_its_arrivals(tmp_path):
    settings = khepera.load_settings(model="khepera4")
    learned = khepera.learn(
        "q-table", unpaced("sim://corner"), tmp_path / "policy", steps=9000, settings=settings, seed=2
    )
    lengths = [length for _, length, arrived in learned.policy.metadata.report.episodes if arrived]
    assert len(lengths) > 5 and min(lengths) > 10
    assert not any("No light" in notice for notice in learned.summary.notices)
    khepera.report(learned, tmp_path / "page.html", arena=khepera.load_arena("posts"))
    page = (tmp_path / "page.html").read_text()
    assert f"{len(lengths)} arrivals" in page and "was learned in this log" in page
