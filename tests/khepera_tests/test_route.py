from pathlib import Path

import msgspec
import numpy as np
import pytest
from helpers import command, in_memory, on_tcp, unpaced, wired

import khepera
from khepera.errors import MismatchError, SettingsError, TrainingError
from khepera.settings.loading import PRESETS
from khepera.tasks.goals import Route
from khepera.tasks.skills import NOT_LEARNED, unlearned

ARENA = "two-doors"


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("route")
    options = ["--port", f"sim://{ARENA}", "--unpaced", "--steps", 5000, "--out", "policy", "--log", "log"]
    command("learn", "--method", "cq-l", *options, cwd=folder)
    return folder / "policy"


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    """A log in which the keys 1, 2 and 3 were pressed at the arena's places, as they were passed."""
    wire, log = wired(arena=ARENA), tmp_path_factory.mktemp("explored") / "log"
    places = np.array([(place.x, place.y) for place in khepera.load_arena(ARENA).route.places])

    def keys():
        gaps = np.hypot(*(places - wire.emulator.world.positions[0]).T)
        return str(gaps.argmin() + 1) * int(gaps.min() < 35)

    khepera.collect(unpaced(in_memory(wire), keys=keys), log, steps=4500, seed=0)
    return khepera.load_log(log)


def arena_with(folder, old, new, preset=ARENA):
    text = (PRESETS / "arenas" / f"{preset}.toml").read_text()
    assert old in text
    (folder / "arena.toml").write_text(text.replace(old, new))
    return folder / "arena.toml"


def order_of(policy):
    return "".join(rule.split()[-2] for rule in khepera.load_agent(policy).describe())


def success(policy, arena=None):
    return khepera.evaluate(policy, arena, trials=16).success


def test_it_maps_the_rooms_finds_the_order_and_follows_it(learned):
    assert not khepera.load_policy(learned).metadata.report.shortcomings and order_of(learned) == "ABC"
    assert success(learned) >= 0.85


def test_its_map_serves_for_a_trip_to_any_place(learned, tmp_path):
    goal = khepera.load_agent(learned).flows()[0].points[0]
    trip = khepera.run(learned, unpaced(f"sim://{ARENA}?seed=4"), to=tuple(goal), log=tmp_path / "log")
    replayed = khepera.replay(tmp_path / "log", learned)
    assert trip.outcome == "arrived" and replayed.agreed == replayed.compared > 10


@pytest.mark.parametrize("part", ["q", "gate"])
def test_noise_in_place_of_the_modules_or_the_gate_fails(learned, part):
    agent = khepera.load_agent(learned)
    noisy = agent.null_with({part: agent.randomised(1).arrays[part]})
    assert khepera.evaluate(noisy, trials=6).success <= 0.2 and unlearned(noisy.skills(None))


def test_a_new_order_needs_only_the_gate(learned, tmp_path):
    arena = arena_with(tmp_path, '["A", "B", "C"]', '["c", "A ", "b"]')
    assert success(learned, arena) == 0
    again = khepera.learn("cq-l", unpaced(f"sim://{arena}"), steps=1500, start=[learned]).policy
    assert order_of(again) == "CAB" and success(again) >= 0.85


def test_a_blocked_passage_changes_the_modules(learned, tmp_path):
    def goes_north(policy):
        """Whether the module for B leads from A through the north door."""
        flow, cell = khepera.load_agent(policy).flows()[1], 0
        for _ in range(30):
            if flow.targets[cell, 0] > 380:
                return flow.targets[cell, 1] > 280
            cell = np.hypot(*(flow.points - flow.targets[cell]).T).argmin()

    shut = arena_with(tmp_path, "410] }", "410] }, { start = [380, 410], end = [380, 560], height = 20 }")
    again = khepera.learn("cq-l", unpaced(f"sim://{shut}"), steps=2000, start=[learned]).policy
    assert (goes_north(learned), goes_north(again)) == (True, False)
    assert np.array_equal(again.arrays["labels"], khepera.load_policy(learned).arrays["labels"])
    assert success(again) >= 0.8


def test_a_run_goes_round_a_shut_door_and_gives_up_when_both_are_shut(learned, tmp_path):
    def run(*doors):
        walls = "".join(f", {{ start = [380, {y}], end = [380, {y + 150}], height = 20 }}" for y in doors)
        arena = arena_with(tmp_path, "410] }]", f"410] }}{walls}]\nstart = {{ x = 200, y = 280, heading = 180 }}")
        return khepera.run(learned, unpaced(f"sim://{arena}"), steps=3000)

    assert run(410).outcome == "completed the route"
    assert (shut := run(0, 410)).outcome in ("blocked", "lost") and "something new" in shut.reason


def test_a_robot_that_keeps_getting_lost_starts_a_new_map_and_keeps_the_old_one_meanwhile(learned):
    again = khepera.learn("cq-l", unpaced("sim://pentagon?seed=1"), steps=2000, start=[learned], arena=ARENA)
    assert any("maps it again" in notice for notice in again.summary.notices)
    assert "no longer fits its map" in " ".join(again.policy.metadata.report.shortcomings)
    assert np.array_equal(again.policy.arrays["labels"], khepera.load_policy(learned).arrays["labels"])


def test_a_log_teaches_the_order_that_is_paid_and_none_without_pay(explored, monkeypatch):
    monkeypatch.setattr(Route, "pays", lambda task, stage, place: place == "BAC"[stage])
    assert order_of(khepera.train(explored, method="cq-l", arena=ARENA)) == "BAC"
    monkeypatch.setattr(Route, "pays", lambda task, stage, place: False)
    *_, gate, route = khepera.train(explored, method="cq-l", arena=ARENA).metadata.report.shortcomings
    assert "has not learned stage 1, 2, 3" in gate
    assert route.startswith(f"{NOT_LEARNED}: it would complete its route in only 0 of")


def test_a_route_in_a_dark_box_says_that_the_robot_cannot_find_itself(tmp_path):
    wire = wired(arena={"size": [500, 500]})

    def keys():
        return {600: "1", 700: "2"}.get(len(wire.emulator.poses), "")

    khepera.collect(unpaced(in_memory(wire), keys=keys), tmp_path / "log", steps=2500, seed=0)
    policy = khepera.train(tmp_path / "log", method="cq-l", arena={"route": {"order": ["1", "2"]}})
    assert f"{NOT_LEARNED}: it found itself on its map in only 0 of" in policy.metadata.report.shortcomings[-1]


def test_places_named_by_keys_need_no_measured_plan(explored):
    policy = khepera.train(explored, method="cq-l", arena={"route": {"order": ["1", "2", "3"]}})
    assert order_of(policy) == "123" and success(policy, ARENA) >= 0.6 and success(policy) >= 0.8
    with pytest.raises(TrainingError, match="the place 'door', but the places that were named are: 1, 2, 3"):
        khepera.train(explored, method="cq-l", arena={"route": {"order": ["door"]}})
    with pytest.raises(TrainingError, match="Press 1 to 9"):
        khepera.learn("cq-l", unpaced(f"sim://{ARENA}"), arena={"route": {"order": ["1"]}})
    with pytest.raises(SettingsError, match="no floor plan"):
        khepera.evaluate(policy, {"route": {"order": ["1"]}})


def test_a_plan_that_cannot_be_laid_over_the_map_is_refused(explored):
    with pytest.raises(TrainingError, match="not those of this arena"):
        khepera.train(explored, method="cq-l", arena="waypoints")
    unlit = msgspec.structs.replace(khepera.load_arena(ARENA), lamp=None)
    with pytest.raises(TrainingError, match="looks the same from two sides"):
        khepera.train(explored, method="cq-l", arena=unlit)


def test_a_robot_that_is_carried_off_finds_itself_again_and_the_run_replays(learned, tmp_path):
    with on_tcp(arena=ARENA) as server:
        emulator = server.emulator

        def carry(line, reply):
            if line.startswith(b"D") and len(emulator.poses) == 100:
                emulator.world.scatter()
            return reply

        emulator.tamper = carry
        khepera.run(learned, unpaced(server.port), steps=1100, log=tmp_path / "log", keep_going=True)
        late = np.array(emulator.poses)[500:1100, :2]
        assert khepera.run(learned, unpaced(server.port), steps=1200).outcome == "completed the route"
    places = [(place.x, place.y) for place in khepera.load_arena(ARENA).route.places]
    assert np.linalg.norm(late[:, None] - places, axis=2).min(axis=0).max() < 77
    believed = khepera.load_agent(learned).poses_of(khepera.load_log(tmp_path / "log"))[500:, :2]
    assert np.nanmedian(np.hypot(*(believed - late).T)) < 40
    replayed = khepera.replay(tmp_path / "log", learned)
    assert replayed.own_policy and not replayed.failed


def test_swapped_motors_do_no_harm_and_the_tether_is_not_wound():
    wire = wired({"robot": {"wheels": {"swapped": True}}}, arena="waypoints", model="khepera2")
    policy = khepera.learn("cq-l", unpaced(in_memory(wire)), steps=4500).policy
    assert np.ptp(np.array(wire.emulator.poses)[:, 2]) < 6 * 2 * np.pi
    assert success(policy) >= 0.8


def test_a_policy_of_a_measured_box_learns_a_new_order(tmp_path):
    arena = arena_with(tmp_path, '["A", "B", "C"]', '["C", "B", "A"]', "waypoints")
    old = Path(__file__).parents[1] / "format_1" / "route.policy"
    again = khepera.learn("cq-l", unpaced(f"sim://{arena}"), steps=1500, start=[old]).policy
    assert order_of(again) == "CBA" and success(again) >= 0.9


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"B", "C"]', '"D"]', "'D', which is none of the places"),
        ('"B", "C"]', '"a"]', "twice in a row"),
        ('name = "B"', 'name = "a"', "a name of its own"),
        ("x = 70,", "x = 10,", "'A' is outside the arena, or within 48 mm of a wall"),
        ("x = 70,", "x = 1000,", "'A' is outside the arena"),
        ("x = 70, y = 370", "x = 360, y = 360", "'A' and 'B' are at one spot"),
        ("order =", "ordr =", "Did you mean 'route.order'"),
    ],
)
def test_a_route_that_cannot_work_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(SettingsError, match=cause):
        khepera.learn("cq-l", unpaced(f"sim://{arena_with(tmp_path, old, new, 'waypoints')}"))


def test_a_short_run_says_what_it_lacks_and_the_next_one_still_calibrates():
    port = unpaced("sim://waypoints?model=khepera2")
    first = khepera.learn("cq-l", port, steps=100).policy
    second = khepera.learn("cq-l", port, steps=600, start=[first]).policy
    assert "stopped while calibrating" in first.metadata.report.shortcomings[0]
    assert "no map yet" in second.metadata.report.shortcomings[0] and min(second.metadata.calibration.floors) > 20
    assert khepera.load_agent(second).describe()[0] == "stage 1 is not learned yet"


def test_modules_of_other_places_are_not_reused(learned, tmp_path):
    with pytest.raises(MismatchError, match="Only the order may change"):
        khepera.learn("cq-l", unpaced(f"sim://{arena_with(tmp_path, 'x = 150,', 'x = 250,')}"), start=[learned])
