"""`khepera places`."""

import json
import shutil

import numpy as np
import pytest
from helpers import command, unpaced

import khepera
from khepera.api.outputs import claiming
from khepera.errors import FileError, SettingsError
from khepera.reports import facts, policy_figures


@pytest.fixture
def mine(policy, tmp_path):
    return shutil.copy(policy, tmp_path / "mine.policy")


@pytest.fixture(scope="module")
def middle(policy):
    return np.mean(khepera.load_agent(policy).arena_map.planner.spots).round()


def box(point, half=40):
    return point.real - half, point.imag - half, point.real + half, point.imag + half


def test_places_and_zones_come_and_go_and_nothing_else_changes(policy, mine, middle):
    x, y, zone = middle.real + 150, middle.imag, box(middle)
    backwards = "{2},{1},{0},{3}".format(*zone)
    listed = command("places", mine, "--add", f"Café <b>=1={x},{y}", "--keep-out", backwards, "--json").stdout
    assert json.loads(listed).items() >= {"places": {"Café <b>=1": [x, y]}, "keep_out": [list(zone)]}.items()
    agent = khepera.load_agent(mine)
    assert agent.go_to(["café <B>=1"]) == [complex(x, y)]
    with pytest.raises(SettingsError, match="keep-out zone"):
        agent.go_to([(middle.real, middle.imag)])
    assert "Keep out:   {:g},{:g},{:g},{:g}".format(*zone) in facts.description(khepera.info(mine))
    assert policy_figures.policy_figure(agent).axes[0].patches[0].get_bbox().extents.tolist() == list(zone)
    moved = khepera.places(mine, remove="CAFÉ <b>=1", add={"Café <b>=1": (x, y + 9)})
    assert f"{x:g},{y + 9:g}" in str(moved)
    khepera.places(mine, remove=["Café <b>=1"], allow=[(middle.real, middle.imag)])
    assert mine.read_bytes() == policy.read_bytes()


def test_replay_knows_its_policy_unless_the_zones_differ(mine, middle, tmp_path):
    khepera.places(mine, add={"home": (middle.real + 150, middle.imag)})
    khepera.run(mine, unpaced("sim://corner"), to=["home"], steps=30, log=(log := tmp_path / "run.log"))
    khepera.places(mine, remove="home", add={"food": (middle.real - 150, middle.imag)})
    replayed = khepera.replay(log, mine)
    assert replayed.own_policy and replayed.agreed == replayed.compared > 0
    assert not khepera.replay(log, khepera.places(khepera.load_policy(mine), keep_out=[box(middle)]).policy).own_policy


def test_a_bad_change_is_refused_and_changes_nothing(mine, middle):
    here, there = (middle.real, middle.imag), (middle.real + 150, middle.imag)
    lamp = complex(*khepera.places(mine, add={"home": here}).lamp)
    before = mine.read_bytes()
    for change, complaint in [
        *(({"add": {name: there}}, "cannot be a place's name") for name in (" ", "a\nb", "x" * 65)),
        *(({"add": {name: there}}, "already means") for name in ("1,2", "Lamp")),
        *(({"add": {"a": point}}, "cannot get to") for point in ("0,0", "nan,1", (1e400, 0))),
        ({"add": {"a": "300"}}, "Give X,Y"),
        ({"add": {"a": there, "HOME": there}}, "To move it"),
        ({"add": {"a": there}, "keep_out": [box(complex(*there))]}, "in the keep-out zone"),
        ({"remove": "food"}, "are: home"),
        *(({"keep_out": [zone]}, "is no zone") for zone in ("1,2,3", "1,2,1,5", "1,2,inf,5", "a,b,c,d")),
        ({"keep_out": [box(middle)]}, "holds the place 'home'"),
        ({"keep_out": [box(lamp)]}, "goal"),
        ({"keep_out": [box(middle + 5000)]}, "outside the arena"),
        ({"allow": [here]}, "no keep-out zone"),
    ]:
        with pytest.raises(SettingsError, match=complaint):
            khepera.places(mine, **change)
    with claiming(mine), pytest.raises(FileError, match="Another khepera"):
        khepera.places(mine, remove="home")
    assert mine.read_bytes() == before
