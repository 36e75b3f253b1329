import json

import numpy as np
import pytest
from helpers import command, on_pty, record, unpaced

import khepera
from khepera.errors import MismatchError, SettingsError
from khepera.settings.loading import PRESETS


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    policy = tmp_path_factory.mktemp("route") / "policy"
    command(*["learn", "--method", "cq-l", "--port", "sim://waypoints", "--unpaced", "--out"], policy)
    return policy


def arena_with(folder, old, new):
    (folder / "arena.toml").write_text((PRESETS / "arenas" / "waypoints.toml").read_text().replace(old, new))
    return folder / "arena.toml"


def test_it_finds_the_order_and_follows_it(learned, policy):
    assert not khepera.load_policy(learned).metadata.report.shortcomings
    score = json.loads(command("evaluate", learned, "--arena", "waypoints", "--trials", 60, "--json").stdout)
    assert score["success"] >= 0.9 and score["hand_written"]["success"] < 0.1
    assert [rule.split()[-2] for rule in khepera.info(learned)["rules"]] == ["A", "B", "C"]
    assert khepera.evaluate(policy, "waypoints", trials=20).success < 0.1


def test_a_new_order_needs_only_the_gate(learned, tmp_path):
    arena = arena_with(tmp_path, '["A", "B", "C"]', '["c", "A ", "b"]')
    assert khepera.evaluate(learned, arena, trials=20).success == 0
    with on_pty(arena=arena, seed=0) as server:
        again = khepera.learn("cq-l", unpaced(server.port), steps=1500, start=[learned], arena=arena).policy
    assert khepera.evaluate(again, trials=30).success >= 0.9
    assert again.arrays["q"] == pytest.approx(khepera.load_policy(learned).arrays["q"], abs=1e-3)


def test_rounds_do_not_wind_the_tether_and_swapped_motors_do_no_harm():
    with on_pty({"robot": {"wheels": {"swapped": True}}}, arena="waypoints", model="khepera2") as server:
        policy = khepera.learn("cq-l", unpaced(server.port)).policy
    assert np.ptp(np.array(server.emulator.poses)[:, 2]) < 4 * 2 * np.pi
    assert khepera.evaluate(policy, trials=30).success >= 0.9


def test_a_robot_that_is_carried_off_finds_itself_again_and_the_run_replays(learned, tmp_path):
    with on_pty(arena="waypoints") as server:
        emulator = server.emulator

        def carry(line, reply):
            if line.startswith(b"D") and len(emulator.poses) == 100:
                emulator.world.scatter()
            return reply

        emulator.tamper = carry
        khepera.run(learned, unpaced(server.port), steps=1200, log=tmp_path / "log", keep_going=True)
        late = np.array(emulator.poses)[700:, None, :2]
        assert khepera.run(learned, unpaced(server.port), steps=900).outcome == "completed the route"
    places = [(place.x, place.y) for place in khepera.load_arena("waypoints").route.places]
    assert np.linalg.norm(late - places, axis=2).min(axis=0).max() < 77
    replayed = khepera.replay(tmp_path / "log", learned)
    assert replayed.own_policy and not replayed.failed


def test_an_exploration_teaches_the_route(tmp_path):
    policy = khepera.train(record(tmp_path / "log", 9000, arena="waypoints"), method="cq-l")
    assert khepera.evaluate(policy, trials=30).success >= 0.9


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"B", "C"]', '"D"]', "'D', which is none of the places"),
        ('"B", "C"]', '"a"]', "twice in a row"),
        ('name = "B"', 'name = "a"', "a name of its own"),
        ("x = 70,", "x = 10,", "'A' is within 70 mm of a wall"),
        ("x = 70, y = 370", "x = 360, y = 360", "'A' and 'B' fall in one cell"),
        ("size = [540, 540]", "size = [5400, 540]", "must be 240 to 1339 mm"),
        ("[route]", "posts = [{ x = 9, y = 9, radius = 5 }]\n[route]", "a bare box"),
        ("order =", "ordr =", "Did you mean 'route.order'"),
    ],
)
def test_a_route_that_cannot_work_is_refused_with_its_cause(tmp_path, old, new, cause):
    with pytest.raises(SettingsError, match=cause):
        khepera.learn("cq-l", unpaced(f"sim://{arena_with(tmp_path, old, new)}"))


def test_a_short_run_says_what_it_lacks_and_the_next_one_still_calibrates(tmp_path):
    arguments = [
        *["learn", "--method", "cq-l", "--port", "sim://waypoints?model=khepera2", "--unpaced", "--out"],
        tmp_path / "p",
    ]
    assert "Lacking: it stopped while calibrating" in command(*arguments, "--steps", 100).stderr
    assert "never made" in command(*arguments, "--steps", 700, "--from", tmp_path / "p").stderr
    facts = khepera.info(tmp_path / "p")
    assert min(facts["calibration"]["floors"]) > 20 and facts["rules"][0] == "stage 1 is not learned yet"


def test_modules_of_other_places_are_not_reused(learned, tmp_path):
    with pytest.raises(MismatchError, match="Only the order may change"):
        khepera.learn("cq-l", unpaced(f"sim://{arena_with(tmp_path, 'x = 70,', 'x = 170,')}"), start=[learned])
