"""What every registered agent must do, whatever its method."""

import copy
import dataclasses
import functools
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
from helpers import record, unpaced
from msgspec.structs import replace

import khepera
from khepera.agents.loading import new_agent
from khepera.agents.registry import agent_class, method_names
from khepera.agents.runner import Runner
from khepera.agents.trainer import Trainer
from khepera.errors import FileError
from khepera.navigation.exploring.explorer import Explorer
from khepera.robot.dialects import DIALECTS, Khepera1

pytestmark = pytest.mark.parametrize("method", method_names())
STEPS = 40
WITHOUT_PLACES = khepera.load_settings({"places": {"learn": False}})


def arena_of(method):
    return task.preset if (task := agent_class(method).own_task) else "corner"


@functools.cache
def exploration():
    with tempfile.TemporaryDirectory() as folder:
        log = khepera.load_log(record(Path(folder, "log"), 1200))
        return {
            name: khepera.train(log, method=name) for name in method_names() if not agent_class(name).learns_online()
        }


@functools.cache
def policy_of(method):
    if not agent_class(method).learns_online():
        return exploration()[method]
    steps = 3600 if method == "cq-l" else 800  # It has to map the arena first.
    return khepera.learn(method, unpaced(f"sim://{arena_of(method)}"), steps=steps).policy


def steps_of(log, starts):
    """The readings of several robots, each at its own place in the log."""
    log = khepera.load_log(log)
    columns = log.proximity, log.light, log.last_speeds, log.counters
    return [[column[np.add(starts, step)] for column in columns] for step in range(STEPS)]


def test_a_saved_policy_is_the_same_and_replays_its_run(method, tmp_path):
    policy = policy_of(method)
    policy.save(tmp_path / "policy")
    opened = khepera.load_policy(tmp_path / "policy")
    assert (opened.fingerprint, opened.metadata.method) == (policy.fingerprint, method)
    khepera.run(policy, unpaced(f"sim://{arena_of(method)}?seed=1"), steps=STEPS, log=tmp_path / "log", keep_going=True)
    replayed = khepera.replay(tmp_path / "log", tmp_path / "policy")
    assert replayed.own_policy and replayed.agreed == replayed.compared > 0


def test_acting_changes_neither_its_input_nor_what_was_learned(method, log):
    agent = khepera.load_agent(policy_of(method))
    runner, before = Runner(agent, 3), agent.policy.fingerprint
    for readings in steps_of(log, [0, 500, 900]):
        observations = runner.perceive(*readings)
        given = copy.deepcopy(observations)
        decision = runner.act(observations)
        assert np.array_equal(observations.cues.rows, given.cues.rows)
        assert all(map(np.array_equal, observations[1:], given[1:]))
        assert decision.speeds.shape == (3, 2) and np.abs(decision.speeds).max() <= agent.top_speed
        assert decision.done.shape == decision.reached.shape == (3,)
    assert agent.policy.fingerprint == before


def test_a_robot_drives_alike_alone_and_among_others_that_drop_out(method, log):
    agent = khepera.load_agent(policy_of(method))
    alone, together = Runner(agent), Runner(agent, 3)
    for step, readings in enumerate(steps_of(log, [700, 0, 300])):
        if step == STEPS // 2:
            together.keep(np.array([True, False, True]))
        rows = [0, 2] if step >= STEPS // 2 else [0, 1, 2]
        several = together.act(together.perceive(*(column[rows] for column in readings))).speeds
        assert several[0].tolist() == alone.act(alone.perceive(*(column[:1] for column in readings))).speeds[0].tolist()


def test_it_drives_without_counters_and_obeys_a_lower_top_speed(method, log):
    runner = Runner(khepera.load_agent(policy_of(method), khepera.load_settings({"top_speed": 32})))
    speeds = [runner.act(runner.perceive(*readings[:3])).speeds for readings in steps_of(log, [100])]
    assert 0 < np.abs(speeds).max() <= 4


def test_its_settings_are_recorded_in_its_policy(method):
    agent = khepera.load_agent(policy_of(method))
    table = functools.reduce(
        lambda table, key: table.get(key, {}), agent.options_table().split("."), agent.metadata.settings
    )
    assert table == msgspec.to_builtins(agent.options)


def test_a_policy_whose_arrays_are_of_the_wrong_shape_is_refused(method, tmp_path):
    policy = policy_of(method)
    khepera.Policy(
        policy.metadata, {name: array[None] for name, array in policy.arrays.items()} | {"actions": np.zeros(3)}
    ).save(tmp_path / "policy")
    with pytest.raises(FileError, match="damaged"):
        khepera.load_policy(tmp_path / "policy")


def test_learning_on_line_follows_the_seed_and_leaves_the_earlier_policy_alone(method):
    port, earlier = unpaced(f"sim://{arena_of(method)}"), policy_of(method)
    if not agent_class(method).learns_online():
        with pytest.raises(khepera.KheperaError, match="learns from logs"):
            khepera.learn(method, port)
        return
    steps = {"rl-lstm": 2400, "cq-l": 500}.get(method, 60)  # A network is replaced only after a dozen trials.
    before = earlier.fingerprint
    first, second = (khepera.learn(method, port, steps=steps, start=[earlier], seed=2).policy for _ in range(2))
    assert first.fingerprint == second.fingerprint != before == earlier.fingerprint


@pytest.mark.parametrize("bearings", [(45, -45, -135, 135), tuple(range(-150, 181, 30))], ids=["4", "12"])
def test_it_learns_and_acts_on_another_ring_of_sensors(method, bearings, log, monkeypatch):
    """Each sensor of the made-up ring reads what the nearest one of the real log did."""
    ring = type("Ring", (Khepera1,), {"name": "ring", "bearings": bearings, "sensors": len(bearings)})()
    monkeypatch.setitem(DIALECTS, "ring", ring)
    real, kind = khepera.load_log(log).first(600), agent_class(method)
    nearest = [np.cos(np.radians(np.subtract(real.dialect.bearings, bearing))).argmax() for bearing in bearings]
    proximity, light = (np.ascontiguousarray(column[:, nearest]) for column in (real.proximity, real.light))
    if kind.learns_online():
        agent = new_agent(kind, khepera.load_settings(), ring)
        trainer = Trainer(agent, Explorer(ring, agent.settings, 0))
        for row in zip(proximity[:100].tolist(), light.tolist(), real.last_speeds.tolist(), strict=False):
            trainer.act(khepera.Observation(*map(tuple, row)))
    else:
        header = replace(real.header, robot=replace(real.header.robot, dialect="ring"))
        other = dataclasses.replace(real, header=header, proximity=proximity, light=light)
        agent = khepera.load_agent(khepera.train(other, method=method, settings=WITHOUT_PLACES))
    runner = Runner(agent, 50)
    speeds = runner.act(runner.perceive(proximity[::12], light[::12], real.last_speeds[::12].copy())).speeds
    assert speeds.shape == (50, 2) and np.abs(speeds).max() == agent.top_speed
