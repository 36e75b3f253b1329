"""Files of each released format, kept as that release wrote them. They must always open."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import command

import khepera
from khepera.tasks.skills import unlearned

FORMAT_1 = Path(__file__).with_name("format_1")


def test_a_version_1_log_opens_and_replays():
    log = khepera.load_log(FORMAT_1 / "run.log")
    assert log.light[4].tolist() == [465, 487, 491, 484, 481, 479, 476, 464]
    assert khepera.replay(FORMAT_1 / "run.log").steps == 5


def test_a_version_1_policy_opens_and_drives_as_it_did():
    result = khepera.replay(FORMAT_1 / "run.log", FORMAT_1 / "lamp.policy")
    assert result.own_policy and result.agreed == 5


def test_version_1_files_of_a_maze_and_a_route_keep_their_arenas():
    assert khepera.load_log(FORMAT_1 / "maze.log").header.plan.maze.start.heading == 90
    for name in ("maze.policy", "route.policy"):
        assert khepera.evaluate(FORMAT_1 / name, trials=20).success >= 0.9


def test_a_policy_of_a_measured_box_gets_a_map_and_keeps_it_when_saved(tmp_path):
    khepera.load_policy(FORMAT_1 / "route.policy").save(tmp_path / "saved.policy")
    agent = khepera.load_agent(tmp_path / "saved.policy")
    assert agent.floor.arena_map.grid.area == pytest.approx(540**2, rel=0.03) and not unlearned(agent.skills(None))
    assert np.allclose(agent.flows()[0].points[:3], [(70, 370), (370, 370), (270, 70)])


def test_a_version_1_policy_with_a_map_keeps_its_places_and_its_fingerprint(tmp_path):
    with zipfile.ZipFile(FORMAT_1 / "map.zip") as archive:
        log, old = (archive.extract(name, tmp_path) for name in ("tour.log", "rooms.policy"))
    khepera.load_policy(old).save(saved := tmp_path / "saved.policy")
    policy = khepera.load_policy(saved)
    assert policy.metadata.version == 2 and policy.fingerprint == khepera.load_log(log).header.policy
    assert khepera.Policy(policy.metadata, policy.arrays | {"q": -policy.arrays["q"]}).fingerprint != policy.fingerprint
    assert list(khepera.load_agent(policy).arena_map.facts.names) == ["desk"]
    khepera.places(saved, add={"table": "desk"})
    assert khepera.load_policy(saved).fingerprint == policy.fingerprint
    assert khepera.evaluate(policy, trials=20).success >= 0.95
    assert "Another version of khepera, 0.3.0, made this run" in command("replay", log, "--policy", old).stdout


def test_a_huge_map_in_a_small_file_is_refused_before_anything_is_planned(policy):
    whole, side = khepera.load_policy(policy), 1300
    huge = {"place_ground": np.full((side, side), 3, np.uint8), "place_light": np.ones((3, side, side), np.float32)}
    khepera.Policy(whole.metadata, whole.arrays | huge).save(path := policy.with_name("huge.policy"))
    with pytest.raises(khepera.KheperaError, match="1,690,000 cells, and the most is"):
        khepera.load_policy(path)


METHODS = "kohonen paper hand-written q-table q-net hedger mataric srv fuzzy hq-l w-learning maes-brooks rl-lstm cq-l"


@pytest.mark.parametrize("method", METHODS.split())
def test_a_version_1_policy_of_each_method_replays_every_command_of_its_run(tmp_path, method):
    with zipfile.ZipFile(FORMAT_1 / "every-method.zip") as archive:
        log, policy = (archive.extract(f"{method}.{kind}", tmp_path) for kind in ("log", "policy"))
    result = khepera.replay(log, policy)
    assert result.own_policy and result.compared == (~khepera.load_log(log).overrides).sum() >= 40
    assert result.agreed == result.compared or method == "cq-l"  # It now navigates by a map of its box.
    assert khepera.info(policy)["method"] == method
    if method not in ("kohonen", "paper", "hand-written"):  # The others came from `learn`.
        with pytest.raises(khepera.KheperaError, match="learned on the robot"):
            khepera.train(log, policy)
