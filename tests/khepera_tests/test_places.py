"""The default method learns its arena from a log, and takes the short way to the lamp or to any place."""

import contextlib
import csv
import dataclasses
import json
from typing import NamedTuple
from unittest import mock

import msgspec
import numpy as np
import pytest
from helpers import NO_MAP, command, in_memory, on_tcp, python, record, unpaced, wired

import khepera
from khepera.errors import FileError, KheperaError, MismatchError, SettingsError
from khepera.navigation import mapping
from learning.slam.readings import alignment

ROOMS = msgspec.to_builtins(khepera.load_arena("rooms"))
DARK_ROOMS = ROOMS | {"lamp": None}
WORN = {"mismatch": 0.05, "base_error": 0.05}
NAMED_AT = {"1": 1500, "2": 2400}  # the steps at which these keys are pressed
TRIALS = 40


class Recording(NamedTuple):
    log: khepera.Log
    path: np.ndarray  # the true one, as x + iy
    policy: khepera.Policy
    file: str  # the policy's


def recorded(folder, person, arena, model, wheels):
    """`person` gets the step and the world, and returns the keys that they press."""
    wire, path, watched = wired({"robot": {"wheels": wheels}}, arena=arena, model=model), [], []

    def keys():
        world, step = wire.emulator.world, watched[0].steps
        pressed = person(step, world)
        path[step:] = [complex(*world.positions[0])]
        return pressed

    port = unpaced(in_memory(wire), keys=keys, watcher=lambda summary: contextlib.nullcontext(watched.append(summary)))
    khepera.collect(port, folder / "log", steps=4500, seed=0)
    log, names = khepera.load_log(folder / "log"), khepera.load_settings({"places": {"names": ["Kitchen"]}})
    policy = khepera.train(log, folder / "policy", settings=names)
    return Recording(log, np.array(path[: len(log)]), policy, str(folder / "policy"))


def naming(step):
    return "".join(key for key, when in NAMED_AT.items() if when == step)


@pytest.fixture(scope="module")
def lit(tmp_path_factory):
    """A person names two places, and presses + now and then in the corner furthest from the lamp."""

    def person(step, world):
        return naming(step) + "+" * bool(step % 4 == 0 and abs(complex(*world.positions[0])) < 130)

    return recorded(tmp_path_factory.mktemp("lit"), person, ROOMS, "khepera1", WORN)


@pytest.fixture(scope="module")
def dark(tmp_path_factory):
    """No lamp, swapped motors, and a pause in which the robot is put somewhere else."""
    pause = [" ", "", " "]

    def person(step, world):
        if step < 2600 or not pause:
            return naming(step)
        if len(pause) == 2:
            world.bodies[["x", "y", "heading"]] = 120 if world.positions[0, 0] > 350 else 580, 120, 1
            world.sense()
        return pause.pop()

    return recorded(tmp_path_factory.mktemp("dark"), person, DARK_ROOMS, "khepera2", WORN | {"swapped": True})


@pytest.fixture(scope="module")
def reflexes(lit):
    return khepera.train(lit.log, settings=khepera.load_settings(NO_MAP))


def error_of(poses, true):
    """The RMS distance between two paths, once one is laid on the other."""
    found = poses[:, 0] + 1j * poses[:, 1]
    angle, shift = alignment(found, true)
    return np.sqrt(np.mean(np.abs(found * np.exp(1j * angle) + shift - true) ** 2))


def with_arrays(policy, **arrays):
    return khepera.Policy(policy.metadata, policy.arrays | arrays)


def success(policy, arena="rooms"):
    return khepera.evaluate(policy, arena, trials=TRIALS).success


def test_the_map_beats_the_reflexes_and_a_wrong_map_does_not(lit, reflexes):
    result, alone = (khepera.evaluate(policy, "rooms", trials=TRIALS) for policy in (lit.policy, reflexes))
    assert result.success >= 0.95 and result.sct > 0.45
    assert alone.success < 0.75 and result.hand_written.success <= result.success
    assert result.sct > 1.5 * max(alone.sct, result.hand_written.sct)
    wrong = with_arrays(lit.policy, place_ground=lit.policy.arrays["place_ground"][::-1, ::-1])
    assert result.sct > 1.5 * khepera.evaluate(wrong, "rooms", trials=TRIALS).sct


def test_in_another_arena_the_map_does_no_harm(lit):
    assert khepera.evaluate(lit.policy, "posts", trials=120).success >= 0.95


def test_the_path_is_recovered_where_odometry_alone_is_lost(lit):
    agent = khepera.load_agent(lit.policy)
    assert error_of(agent.poses_of(lit.log), lit.path) < 20 and error_of(agent.odometry_of(lit.log), lit.path) > 100
    assert agent.arena_map.grid.area == pytest.approx(700 * 500, rel=0.15)
    assert not any("map" in lack for lack in lit.policy.metadata.report.shortcomings)


def test_the_path_is_recovered_across_a_carry_with_swapped_motors_and_no_lamp(dark):
    assert np.abs(np.diff(dark.path)).max() > 100 and dark.log.pauses.sum() == 1
    assert error_of(khepera.load_agent(dark.policy).poses_of(dark.log), dark.path) < 20


def test_a_log_without_counters_is_mapped(lit):
    log = dataclasses.replace(lit.log, counters=None)
    policy = khepera.train(log)
    assert error_of(policy.arrays["place_path"][:, 2:], lit.path) < 20 and success(policy) >= 0.95


def test_a_log_of_another_arena_is_left_off_the_map(lit, tmp_path):
    policy = khepera.train([lit.log, record(tmp_path / "other", 1500, arena="pentagon")])
    assert error_of(policy.arrays["place_path"][:, 2:], lit.path) < 20
    assert any("another arena" in lack for lack in policy.metadata.report.shortcomings)


def test_a_bad_map_is_admitted_and_the_reflexes_drive(log):
    whole = khepera.load_log(log)
    slipping = np.random.default_rng(0).integers(-25, 26, (len(whole) // 20, 2)).repeat(20, axis=0).cumsum(axis=0)
    policy = khepera.train(dataclasses.replace(whole, counters=whole.counters + slipping).first(2000))
    assert any(lack.startswith("no map") and "reflexes" in lack for lack in policy.metadata.report.shortcomings)
    assert khepera.load_agent(policy).arena_map is None and success(policy, "corner") >= 0.95


def test_the_sparse_reward_is_enough(lit):
    assert success(khepera.train(lit.log, settings=khepera.load_settings("genov", {"method": "kohonen"}))) >= 0.95


def test_marks_alone_make_the_goal_of_where_they_were_pressed(lit):
    policy = khepera.train(lit.log, settings=khepera.load_settings({"task": {"reward_from": "marks"}}))
    wire = wired({"robot": {"wheels": WORN}}, arena=ROOMS)
    for _ in range(3):
        wire.emulator.world.scatter()
        assert khepera.run(policy, unpaced(in_memory(wire)), steps=1200).outcome == "arrived"
        assert abs(complex(*wire.emulator.world.positions[0]) - lit.path[lit.log.marks > 0].mean()) < 70


def test_a_tour_of_named_places_by_the_command_replays_exactly(lit, tmp_path):
    log = tmp_path / "tour.log"
    with on_tcp({"robot": {"wheels": WORN}}, arena=ROOMS) as server:
        tour = "--to", "kitchen", "--to", "2"
        result = command("run", lit.file, "--port", server.port, "--unpaced", "--log", log, *tour)
    assert "Reached kitchen" in result.stderr + result.stdout and "Arrived at 2" in result.stdout
    driven, places = np.array(server.emulator.poses)[:, :2] @ [1, 1j], lit.path[list(NAMED_AT.values())]
    assert abs(places[0] - places[1]) > 200
    assert np.abs(driven - places[0]).min() < 50 and abs(driven[-1] - places[1]) < 50
    assert not any(server.emulator.touches) and not server.emulator.moving
    replayed = khepera.replay(log, lit.file)
    assert replayed.own_policy and replayed.agreed == replayed.compared == (~khepera.load_log(log).overrides).sum()


def test_with_no_lamp_the_robot_goes_to_a_point_and_refuses_to_seek_light(dark):
    wire = wired({"robot": {"wheels": WORN | {"swapped": True}}}, arena=DARK_ROOMS, model="khepera2")
    with pytest.raises(MismatchError, match=r"no light.*--to"):
        khepera.run(dark.policy, unpaced(in_memory(wire)))
    assert not wire.emulator.poses
    for row in (500, 2000, 4000):
        wire.emulator.world.scatter()
        point = khepera.load_agent(dark.policy).poses_of(dark.log)[row, :2].tolist()
        assert khepera.run(dark.policy, unpaced(in_memory(wire)), to=point, steps=1200).outcome == "arrived"
        assert abs(complex(*wire.emulator.world.positions[0]) - dark.path[row]) < 50


def test_a_robot_that_is_carried_off_without_notice_finds_the_lamp(lit):
    wire, steps = wired({"robot": {"wheels": WORN}}, arena=ROOMS), iter(range(10**6))
    world = wire.emulator.world

    def carry():
        if (step := next(steps)) in (0, 70):
            world.bodies[["x", "y", "heading"]] = (80, 80, 0) if step else (330, 430, 0)
            world.sense()
        return ""

    assert khepera.run(lit.policy, unpaced(in_memory(wire), keys=carry), steps=1200).outcome == "arrived"
    assert next(steps) > 150 and world.lamp_gaps()[0] < 100


@pytest.mark.parametrize(
    ("place", "complaint"),
    [
        ("attic", "no place 'attic'.*lamp, Kitchen, 2"),
        ("1,2,3", "no place"),
        ("300", "no place"),
        ("", "no place"),
        ("nan,nan", "cannot get to"),
        ("0,0", "cannot get to 0,0"),
        ("1e9,300", "outside the arena"),
    ],
)
def test_a_place_that_is_not_on_the_map_is_refused_before_the_robot_moves(lit, server, place, complaint):
    with pytest.raises(SettingsError, match=complaint):
        khepera.run(lit.policy, server.port, to=["kitchen", place])
    assert not server.emulator.heard


def test_without_a_map_there_are_no_places(reflexes, server, tmp_path):
    for policy in (reflexes, "hand-written"):
        with pytest.raises(MismatchError, match=r"map, so .* cannot go to a place"):
            khepera.run(policy, server.port, to=(300, 300))
    with pytest.raises(MismatchError, match="no map"):
        khepera.export(reflexes, tmp_path / "plan.toml")
    assert not server.emulator.heard and not list(tmp_path.iterdir())


def test_a_dark_box_looks_the_same_both_ways_so_no_place_is_promised(tmp_path):
    wire = wired(arena={"size": [500, 350]})
    in_a_corner = unpaced(in_memory(wire), keys=lambda: "+" * bool(np.hypot(*wire.emulator.world.positions[0]) < 130))
    khepera.collect(in_a_corner, tmp_path / "log", steps=1500, seed=0)
    marked = khepera.train(tmp_path / "log", settings=khepera.load_settings({"task": {"reward_from": "marks"}}))
    assert any("place of the + marks" in lack for lack in marked.metadata.report.shortcomings)
    assert khepera.load_agent(marked).arena_map.facts.goal is None
    policy = khepera.train(tmp_path / "log")
    assert any("looks the same" in lack for lack in policy.metadata.report.shortcomings)
    with pytest.raises(MismatchError, match=r"looks the same.*add a lamp or a block"):
        khepera.run(policy, unpaced(in_memory(wire)), to=(300, 300))


def test_the_live_view_shows_the_plan_and_the_belief(lit, reflexes):
    def pictures(policy, steps):
        shown, watched = [], []
        port = unpaced(
            "sim://rooms",
            keys=lambda: shown.append("\n".join(watched[0].controller.picture())) or "",
            watcher=lambda summary: contextlib.nullcontext(watched.append(summary)),
        )
        khepera.run(policy, port, steps=steps)
        return shown

    before, searching, *_, last = pictures(lit.policy, 1200)
    assert {"█", "*", "K", "2"} <= set(before) and "·" not in before and "·" in searching
    assert 8 <= len(before.splitlines()) <= 12 and max(map(len, before.splitlines())) <= 60
    [arrow] = set(last) - set(before)
    robot, lamp = (np.array(place_in(*where)) for where in ((last, arrow), (before, "*")))
    assert arrow in "→↗↑↖←↙↓↘" and np.abs(robot - lamp).max() <= 6
    assert not any(pictures(reflexes, 3))


def place_in(picture, character):
    return next((row, line.index(character)) for row, line in enumerate(picture.splitlines()) if character in line)


def test_a_log_exports_with_its_poses(lit, tmp_path):
    command("export", lit.log.path, "--policy", lit.file, "--out", tmp_path / "poses.csv")
    with open(tmp_path / "poses.csv", newline="") as file:
        poses = np.array([(row["x"], row["y"]) for row in csv.DictReader(file)], float)
    assert error_of(poses, lit.path) < 20


def test_the_plan_exports_as_an_arena_and_never_replaces_a_users_own(lit, tmp_path):
    plan = tmp_path / "plan.toml"
    for _ in range(2):
        khepera.export(lit.file, plan)
    assert "Kitchen" in plan.read_text() and khepera.load_arena(plan) == khepera.load_agent(lit.policy).arena_map.plan()
    for own in (plan.read_text() + "# checked with a ruler\n", "size = [700, 500]\n"):
        plan.write_text(own)
        with pytest.raises(FileError):
            khepera.export(lit.file, plan)
        assert plan.read_text() == own


def test_evaluate_says_when_its_arena_is_the_learned_plan(lit):
    unknown = msgspec.structs.replace(lit.policy.metadata, arena=None, arena_name="")  # as from a real robot
    result = khepera.evaluate(khepera.Policy(unknown, lit.policy.arrays), trials=TRIALS)
    assert "floor plan that the policy learned" in str(result)
    assert result.success >= 0.95 and result.sct > 1.5 * result.hand_written.sct


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("place_ground", lambda ground: ground[1:]),
        ("place_ground", np.zeros_like),
        ("place_ground", np.ravel),
        ("place_light", lambda light: light * np.nan),
        ("place_tips", lambda tips: tips[:3]),
        ("place_path", lambda path: path[:, :4]),
        ("steering_q", lambda q: q[1:]),
    ],
)
def test_a_damaged_map_never_moves_the_robot(lit, server, tmp_path, name, damage):
    with_arrays(lit.policy, **{name: damage(lit.policy.arrays[name])}).save(tmp_path / "policy")
    with pytest.raises(KheperaError, match="damaged"):
        khepera.run(tmp_path / "policy", server.port)
    assert not server.emulator.heard


_COUNT_KERNELS = """
import gc, json, sys, numba, khepera

def ready():
    kernels = (one for one in gc.get_objects() if type(one) is numba.core.registry.CPUDispatcher)
    return sorted(f"{one.__name__}{signature}" for one in kernels for signature in one.signatures)

def keys():  # The loop asks for these before its first step.
    before[:] = before or ready()
    return ""

before, (policy, port, *to) = [], sys.argv[1:]
summary = khepera.run(policy, khepera.Connection(port, unpaced=True, keys=keys), to=to, steps=2400)
print(json.dumps([summary.outcome, before, ready()]))
"""


@pytest.mark.parametrize("to", [[], ["kitchen", "2"]])
def test_every_kernel_is_ready_before_the_wheels_turn(lit, to):
    with on_tcp(arena=ROOMS) as server, python(_COUNT_KERNELS, lit.file, server.port, *to) as process:
        output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    outcome, before, after = json.loads(output)
    assert outcome == "arrived" and before == after and any(name.startswith("_vote") for name in before)


@pytest.mark.parametrize(("second_arena", "mapped"), [("corner", 4500), ("rooms", 9000)])
def test_a_long_log_is_mapped_only_until_the_map_explains_the_rest(log, tmp_path, second_arena, mapped):
    first, second = khepera.load_log(log), khepera.load_log(record(tmp_path / "log", 4500, arena=second_arena, seed=0))
    columns = (name for name, value in vars(first).items() if isinstance(value, np.ndarray))
    both = dataclasses.replace(
        first, **{name: np.concatenate([vars(first)[name], vars(second)[name]]) for name in columns}
    )
    both.gaps[len(first)] = True
    with mock.patch.object(mapping, "recover_path", wraps=mapping.recover_path) as recover_path:
        policy = khepera.train(both)
    assert len(recover_path.call_args.args[0]) == mapped and khepera.load_agent(policy).arena_map


@pytest.mark.usefixtures("short_report")
def test_the_report_draws_the_map_of_a_dark_arena(dark, tmp_path):
    khepera.report(dark.file, tmp_path / "page.html")
    assert "The arena as it learned it" in (tmp_path / "page.html").read_text(encoding="utf-8")
