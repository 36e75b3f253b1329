"""A `collect` that is given no steps, and ends by itself."""

import contextlib
import json
from typing import NamedTuple

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import in_memory, unpaced, wired

import khepera
from khepera.cli.robot_commands import collect
from khepera.navigation.exploring import mapping_explorer
from learning.slam.occupancy_grid import WALL

# No lap of the walls comes near the post.
HALL = {
    "size": [820, 620],
    "walls": [{"start": [250, 0], "end": [250, 330]}],
    "posts": [{"x": 540, "y": 330, "radius": 35}],
    "lamp": {"x": 770, "y": 50},
}


class Collected(NamedTuple):
    summary: object
    log: khepera.Log
    views: list  # the controller's map, pose and picture, now and then


def collected(path, arena=HALL, person=lambda world, summary: ""):
    wire, summaries, views = wired(arena=arena, seed=2), [], []

    def keys():
        if (summary := summaries[0]).steps % 50 == 25:
            views.append((summary.controller.arena_map, summary.controller.pose, summary.controller.picture()))
        return person(wire.emulator.world, summary)

    port = unpaced(
        in_memory(wire), keys=keys, watcher=lambda summary: contextlib.nullcontext(summaries.append(summary))
    )
    return Collected(khepera.collect(port, path, seed=2), khepera.load_log(path), views)


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    return collected(tmp_path_factory.mktemp("hall") / "log")


def test_it_ends_soon_with_the_map_that_train_makes(hall):
    assert (hall.summary.outcome, hall.summary.reason) == ("finished", "") and len(hall.log) < 2500
    policy = khepera.train(hall.log)
    arena_map = khepera.load_agent(policy).arena_map
    assert policy.metadata.report.shortcomings == ()
    assert np.array_equal(arena_map.grid.ground, hall.summary.controller.arena_map.grid.ground)
    assert arena_map.grid.area == pytest.approx(820 * 620, rel=0.07)
    assert len(arena_map.plan().blocks) == 1
    assert khepera.evaluate(policy, khepera.load_arena(HALL), trials=20).success >= 0.95


def test_the_plan_grows_in_view_with_the_robot_on_it(hall):
    assert hall.views[0] == (None, None, [])
    shown = [(arena_map, pose, picture) for arena_map, pose, picture in hall.views if pose]
    walls = [(arena_map.grid.ground == WALL).sum() for arena_map, *_ in shown]
    assert len(shown) > len(hall.views) / 2 and walls[-1] > 1.5 * walls[0]
    arena_map, (x, y, _), picture = shown[-1]
    assert arena_map.has_room_at(complex(x, y)) and set("".join(picture)) & set("→↗↑↖←↙↓↘")


def test_a_seed_gives_the_same_log(hall, tmp_path):
    assert np.array_equal(collected(tmp_path / "log").log.speeds, hall.log.speeds)


def test_a_carry_in_a_pause_does_not_spoil_the_map(tmp_path):
    presses = [" ", " "]

    def carry(world, summary):
        if summary.steps != 950 or not presses:
            return ""
        world.scatter()
        return presses.pop()

    summary, log, _ = collected(tmp_path / "log", person=carry)
    assert summary.outcome == "finished" and log.pauses.sum() == 1
    assert khepera.load_agent(khepera.train(log)).arena_map.grid.area == pytest.approx(820 * 620, rel=0.07)


def test_it_says_why_it_gives_up_among_black_walls(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping_explorer, "USUAL_STEPS", 800)
    (arena := tmp_path / "black.toml").write_text("size = [400, 300]\noutline_reflectance = 0.01")
    words = "--port", f"sim://{arena}", "--out", str(tmp_path / "log"), "--unpaced", "--seed", "0", "--json"
    result = CliRunner().invoke(collect, words)
    facts = json.loads(result.stdout)
    assert result.exit_code == 1 and facts["outcome"] == "gave up" and facts["steps"] < 2000
    assert "The map is not whole" in facts["reason"] and "record" in facts["reason"]


def test_it_goes_on_no_longer_than_can_be_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(mapping_explorer, "MAX_STEPS", 450)
    summary = collected(tmp_path / "log").summary
    assert (summary.outcome, summary.steps) == ("gave up", 450) and "no wall was seen along" in summary.reason


def test_a_method_that_needs_more_says_how_many_steps(hall):
    assert any("--steps 4500" in lack for lack in khepera.train(hall.log, method="fuzzy").metadata.report.shortcomings)
