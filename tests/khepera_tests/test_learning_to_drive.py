"""The default method learns from its log: change the robot, the task or the teacher, and the behaviour follows."""

import contextlib

import msgspec
import numpy as np
import pytest
from helpers import NO_MAP, edited, in_memory, on_tcp, record, unpaced, wired

import khepera
from khepera.errors import TrainingError
from khepera.evaluation.results import score_of
from khepera.evaluation.trials import Trials
from khepera.runtime.supervisor import GotNowhere
from khepera.sim import physics


def arena(power=1.0, room_light=0.0):
    return {"size": [600, 600], "lamp": {"x": 560, "y": 560, "power": power}, "room_light": room_light}


def test_swapped_motors_are_learned(tmp_path):
    result = khepera.evaluate(khepera.train(record(tmp_path / "log", 4500, {"robot": {"wheels": {"swapped": True}}})))
    assert result.success > 0.95 and result.hand_written.success < 0.5


@pytest.mark.parametrize("task", ["flee-light", "avoid-obstacles", "follow-wall"])
def test_one_log_trains_every_task(log, task):
    result = khepera.evaluate(khepera.train(log, settings=khepera.load_settings(task)), trials=50)
    assert result.success >= 0.9 and result.hand_written.success >= 0.9


def test_a_reward_function_takes_the_place_of_the_tasks(log):
    def shy(steps):
        return -steps.forward * steps.before.light_ahead - 8 * steps.after.closeness[:, 1:5].max(axis=1) ** 3

    policy = khepera.train(log, reward=shy)
    fleeing = khepera.Policy(msgspec.structs.replace(policy.metadata, goal="dark"), policy.arrays)
    assert khepera.evaluate(policy, trials=50).success < 0.1 and khepera.evaluate(fleeing, trials=50).success >= 0.8
    with pytest.raises(TrainingError, match="one finite number for each"):
        khepera.train(log, reward=lambda steps: 1.0)


def test_training_never_calls_the_simulator(log, monkeypatch):
    monkeypatch.delattr(physics, "move")
    monkeypatch.delattr(physics, "sense")
    assert khepera.train(log).metadata.report.converged


def test_a_late_and_forgetful_teacher_is_enough(tmp_path):
    random, due, was, step = np.random.default_rng(0), {}, {}, iter(range(10**6))

    def teacher():
        now, world = next(step), wire.emulator.world
        for key, happening in (("+", world.lamp_gaps()[0] < 120), ("-", world.clearances()[0] < 10)):
            if happening and not was.get(key) and random.random() > 0.2:
                due[now + random.integers(2, 6)] = key
            was[key] = happening
        return due.pop(now, "")

    wire = wired(model="khepera2")
    khepera.collect(unpaced(in_memory(wire), keys=teacher), tmp_path / "log", steps=9000, seed=0)
    policy = khepera.train(tmp_path / "log", settings=khepera.load_settings({"task": {"reward_from": "marks"}}))
    assert khepera.evaluate(policy, "posts").success > 0.9


def test_a_policy_from_some_units_drives_another(tmp_path):
    logs = [record(tmp_path / f"{seed}", 1500, model="khepera2", seed=seed) for seed in range(3)]
    for policy in (khepera.train(logs[0]), khepera.train(logs)):
        assert khepera.evaluate(policy, "posts", unit=11).success > 0.95


@pytest.mark.parametrize("light", [arena(0.5), arena(2), arena(room_light=150)])
def test_arrival_is_announced_near_the_lamp_in_other_light(policy, light):
    with on_tcp(arena=light) as server:
        for _ in range(5):
            server.emulator.world.scatter()
            assert khepera.run(policy, unpaced(server.port), steps=600).outcome == "arrived"
            assert server.emulator.world.lamp_gaps()[0] < 200


@pytest.mark.parametrize("stuck", [False, True])
def test_no_arrival_with_the_lamp_off(policy, stuck):
    with on_tcp(arena=arena(0, 300)) as server:
        if stuck:  # One sensor reads as bright as can be.
            server.emulator.tamper = lambda line, reply: b"o,0," + reply.split(b",", 2)[2] if line == b"O" else reply
        with contextlib.suppress(GotNowhere):  # The trip gives up, unless the watch on its progress does so first.
            assert khepera.run(policy, unpaced(server.port)).outcome in ("blocked", "lost")


def test_the_logs_of_runs_do_no_harm(log, policy, tmp_path):
    runs = [tmp_path / f"{seed}" for seed in range(4)]
    for seed, path in enumerate(runs):
        khepera.run(policy, unpaced(f"sim://posts?seed={seed}"), steps=500, log=path, keep_going=seed == 0)
    assert khepera.evaluate(khepera.train([log, *runs]), "posts").success > 0.98


def test_training_says_what_a_log_lacks(log, policy, tmp_path):
    def blind_on_the_left(records):
        del records[600:]
        for record_ in records[1:]:
            record_["prox"][:2] = [record_["step"] % 3] * 2

    lacks = "\n".join(khepera.train(edited(log, tmp_path / "short", blind_on_the_left)).metadata.report.shortcomings)
    assert "usable steps" in lacks and "near a wall on the left" in lacks and "on the right" not in lacks
    assert khepera.load_policy(policy).metadata.report.shortcomings == ()


def test_the_hand_written_controller_goes_wherever_a_policy_does(tmp_path):
    port = unpaced("sim://posts?model=khepera2")
    assert khepera.run("hand-written", port, steps=600, log=tmp_path / "log").outcome == "arrived"
    assert khepera.replay(tmp_path / "log", "hand-written").own_policy
    assert khepera.evaluate("hand-written", "posts").success > 0.97


def test_failures_are_told_apart(log, policy):
    hall = {"size": [6000, 6000], "lamp": {"x": 40, "y": 40, "power": 0}}
    assert khepera.evaluate(policy, hall, trials=10).score.failures["lost in the dark"] >= 8
    reflexes = khepera.train(log, settings=khepera.load_settings(NO_MAP))  # With a map it would stop at a wall.
    fleeing = khepera.Policy(reflexes.metadata, dict(reflexes.arrays))
    fleeing.arrays["q"] = np.zeros_like(fleeing.arrays["q"])  # always the first action: straight on
    assert khepera.evaluate(fleeing, trials=10).score.failures["contact"] >= 6
    fleeing.arrays["q"][..., -1] = 1  # always spin
    assert khepera.evaluate(fleeing, arena(4), trials=10).score.failures["dithering"] == 10


def test_intervals_match_the_textbook():
    score = score_of(Trials(np.array([0] * 81 + [1] * 182), np.arange(263.0), []))
    assert score.success_interval == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Wilson's, for 81 of 263
    assert score.time_ratio_interval[0] < score.time_ratio == 131 < score.time_ratio_interval[1]


def test_sct_is_the_mean_of_shortest_over_taken_with_nothing_for_a_failure():
    assert score_of(Trials(np.array([0, 0, 1, 2]), np.array([1.25, 2, 1.1, 9]), [])).sct == pytest.approx(1.3 / 4)


def test_among_inner_walls_a_trial_is_longer_and_timed_against_the_shortest_way():
    class Still(khepera.Controller):
        def act(self, observation):
            return 0, 0

    start = {"start": {"x": 100, "y": 100, "heading": 0}}
    wall = {"walls": [{"start": [0, 300], "end": [500, 300]}], "lamp": {"x": 100, "y": 500}}
    bare, walled = (khepera.evaluate(Still, arena() | start | more, trials=1) for more in ({}, wall))
    assert [len(result.trials.paths[0]) - 1 for result in (bare, walled)] == [600, 1200]
    assert 600 * 8 / bare.time_ratio == pytest.approx(460 * 2**0.5 - 127.5, rel=0.01)
    assert 1200 * 8 / walled.time_ratio > 2 * np.hypot(400, 200) - 127.5
