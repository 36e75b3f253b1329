"""`train --arena`, which takes the user's plan as the map, and `train --from`, which brings a map up to date."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import command, in_memory, unpaced, wired

import khepera
from khepera.errors import MismatchError, SettingsError
from khepera.evaluation.twins import robot_for

# Its coordinates are far from those that the robot would choose.
SCREEN = {"start": [-740, 2000], "end": [-740, 2250]}
DARK = {"outline": [[-1000, 2000], [-360, 2000], [-360, 2460], [-1000, 2460]], "walls": [SCREEN]}
YARD = DARK | {"lamp": {"x": -400, "y": 2060}}
BOX = {"x": -560, "y": 2420, "size": [90, 80]}
FOOD, ZONE = (-900, 2100), (-440, 2380, -360, 2460)


def explored(out, arena, steps=900, seed=0):
    """The log, and the true path."""
    wire, settings = wired(arena=arena), khepera.load_settings({"collect": {"explorer": "covering"}})
    khepera.collect(unpaced(in_memory(wire)), out, steps=steps, seed=seed, settings=settings)
    return out, (np.array(wire.emulator.poses)[:, :2] @ [1, 1j])[-steps - 1 : -1]


def map_of(policy):
    return khepera.load_agent(policy).arena_map


def clearance(policy, x, y):
    grid = map_of(policy).grid
    return grid.clearance[grid.cells_at(np.array(complex(x, y)))]


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    return explored(tmp_path_factory.mktemp("yard") / "yard.log", YARD, 1400)


@pytest.fixture(scope="module")
def planned(yard):
    khepera.train(yard[0], path := yard[0].with_name("yard.policy"), arena=YARD)
    khepera.places(path, add={"food": FOOD}, keep_out=[ZONE])
    return path


@pytest.fixture(scope="module")
def with_box(yard):
    return explored(yard[0].with_name("box.log"), YARD | {"blocks": [BOX]}, 1200, seed=1)[0]


def test_the_plans_coordinates_hold_everywhere(yard, planned, tmp_path):
    poses = khepera.load_agent(planned).poses_of(khepera.load_log(yard[0]))
    assert np.percentile(np.abs(poses[:, :2] @ [1, 1j] - yard[1]), 90) < 25
    assert khepera.places(planned).lamp == (-400, 2060)
    for name in ("map.yaml", "map.toml"):
        khepera.export(planned, tmp_path / name)
        corners = np.array(khepera.load_arena(tmp_path / name).corners)
        assert np.allclose([corners.min(axis=0), corners.max(axis=0)], [[-1000, 2000], [-360, 2460]], atol=10)
    wire = wired(arena=YARD)
    assert khepera.run(planned, unpaced(in_memory(wire)), to="food", steps=2400).outcome == "arrived"
    assert np.hypot(*(wire.emulator.world.positions[0] - FOOD)) < 50


def test_the_twin_in_evaluate_has_the_wheels_that_were_measured(tmp_path):
    wire = wired({"robot": {"wheels": {"mismatch": 0.05, "base_error": 0.05}}}, arena=YARD, seed=3)
    khepera.collect(unpaced(in_memory(wire)), tmp_path / "worn.log", steps=900, seed=3)
    twin = robot_for(khepera.train(tmp_path / "worn.log", arena=YARD), khepera.load_settings())[1]
    true = wire.emulator.world.bodies["wheel_size"]
    assert np.ptp(true) > 0.02 and np.allclose(twin["wheel_size"], true, atol=0.003)


@pytest.mark.parametrize(
    ("plan", "difference"),
    [
        (YARD | {"walls": [SCREEN | {"end": [-740, 2100]}]}, r"further wall near -7\d0,2[12]\d0"),
        (YARD | {"blocks": [BOX]}, r"missing near -[56]\d0,2[34]\d0"),
        ({"size": [900, 700], "walls": [{"start": [0, 300], "end": [500, 300]}]}, "does not fit"),
        ({"size": [700, 506], "walls": [{"start": [286, 0], "end": [286, 275]}]}, "% larger"),
        ({"size": [64, 46]}, "millimetres"),
        (DARK | {"lamp": {"x": -400, "y": 2400}}, r"light comes from near -[34]\d0,2[01]\d0"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused_with_the_difference(yard, plan, difference):
    with pytest.raises(MismatchError, match=difference):
        khepera.train(yard[0], arena=plan)


def test_a_plan_that_looks_alike_from_two_sides_needs_its_lamp(tmp_path):
    bare, lamp = {"size": [560, 400]}, {"lamp": {"x": 40, "y": 360}}
    log, path = explored(tmp_path / "bare.log", bare | lamp)
    with pytest.raises(MismatchError, match="Add the lamp"):
        khepera.train(log, arena=bare)
    steps = map_of(khepera.train(log, arena=bare | lamp)).path
    assert np.median(np.abs(steps[:, 2:4] @ [1, 1j] - path[steps[:, 1].astype(int)])) < 20


def test_floor_that_a_dark_log_never_visited_claims_no_light(tmp_path):
    log, path = explored(tmp_path / "dark.log", DARK)
    arena_map = map_of(khepera.train(log, arena=YARD))
    grid, floor = arena_map.grid, arena_map.planner.spots
    furthest = floor[np.abs(floor[:, None] - path).min(axis=1).argmax()]
    assert arena_map.facts.lamp is None and grid.light_variance[grid.cells_at(furthest)] > 100
    assert np.median(grid.light_variance[grid.cells_at(path)]) < 10


def test_a_wall_comes_and_goes_and_all_else_stays(planned, with_box, tmp_path):
    before, path = khepera.load_policy(planned), shutil.copy(planned, tmp_path)
    assert "a further wall near" in command("train", with_box, "--from", path, "--out", path).stdout
    after = khepera.load_policy(path)
    grid = map_of(after).grid
    drawn = grid.points[grid.ground != map_of(before).grid.ground] - complex(BOX["x"], BOX["y"])
    assert np.abs(drawn).max() < 85 and clearance(before, -560, 2380) > 60 and clearance(after, -560, 2380) < 30
    assert khepera.places(after).facts() == khepera.places(before).facts()
    assert after.metadata.calibration == before.metadata.calibration
    assert all(np.array_equal(after.arrays[name], before.arrays[name]) for name in ("q", "steering_q", "place_tips"))

    cleared = khepera.train(explored(tmp_path / "clear.log", YARD, 1200, seed=2)[0], start=after)
    assert clearance(cleared, -560, 2380) > 45
    assert khepera.train(with_box, start=cleared).fingerprint == cleared.fingerprint  # It has been taken in before.


def test_the_map_follows_a_lamp_that_has_moved(planned, tmp_path):
    log, _ = explored(tmp_path / "moved.log", DARK | {"lamp": {"x": -960, "y": 2420}})
    facts = map_of(khepera.train(log, start=planned)).facts
    assert facts.goal == facts.lamp and np.hypot(*np.subtract(facts.lamp, (-960, 2420))) < 60


def test_a_log_of_another_arena_leaves_the_policy_as_it_was(planned, log, tmp_path):
    path = Path(shutil.copy(planned, tmp_path))
    with pytest.raises(MismatchError, match="cannot be found on the policy's map"):
        khepera.train(log, path, start=path)
    with pytest.raises(SettingsError, match="--from keeps"):
        khepera.train(log, path, start=path, arena=YARD)
    assert path.read_bytes() == planned.read_bytes()


def test_a_policy_of_format_1_is_brought_up_to_date_by_its_own_run(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "format_1" / "map.zip") as archive:
        log, old = (archive.extract(name, tmp_path) for name in ("tour.log", "rooms.policy"))
    before = khepera.load_policy(old)
    khepera.train(log, old, start=old)
    after = khepera.load_policy(old)
    assert after.metadata.logs[-1].name == "tour.log" and map_of(after).facts == map_of(before).facts
    assert np.array_equal(map_of(after).grid.ground, map_of(before).grid.ground)
