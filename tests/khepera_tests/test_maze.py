import json

import numpy as np
import pytest
from helpers import command, on_tcp, unpaced

import khepera
from khepera.errors import SettingsError, TrainingError
from khepera.settings.loading import PRESETS
from khepera.sim.maze import world_of
from khepera.sim.world import build_unit


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("maze")
    command(
        *["learn", "--method", "rl-lstm", "--port", "sim://t-maze", "--unpaced", "--out", "policy", "--log", "log"],
        *["--steps", 5000],
        cwd=folder,
    )
    return folder


def test_it_remembers_the_cue_where_a_controller_without_memory_guesses(learned):
    score = json.loads(command("evaluate", learned / "policy", "--arena", "t-maze", "--json").stdout)
    assert score["success"] >= 0.95 and score["hand_written"]["success"] < 0.65


def test_going_on_for_a_few_trials_does_not_replace_a_network_that_explains_them(learned):
    earlier = khepera.load_policy(learned / "policy")
    later = khepera.learn("rl-lstm", unpaced("sim://t-maze"), steps=800, start=[earlier]).policy
    assert len(later.metadata.report.episodes) >= 3 and (later.arrays["gates"] == earlier.arrays["gates"]).all()


def test_nothing_at_the_junction_tells_which_arm_pays():
    model = khepera.load_settings({"robot": {"light": {"noise": 0}}}).robot
    world = world_of(khepera.load_arena("t-maze"), build_unit(model, 0), 20)

    def differences(y):
        world.bodies["x"], world.bodies["y"], world.bodies["heading"] = 300, y, np.pi / 2
        world.sense()
        return np.ptp(world.light, axis=0).max()

    assert set(world.branches) == {0, 1}
    assert differences(210) > 100 and differences(400) == differences(555) == 0


@pytest.mark.usefixtures("short_report")
def test_the_policy_runs_through_a_pty_replays_and_is_reported(learned):
    with on_tcp(arena="t-maze") as server:
        summary = khepera.run(learned / "policy", unpaced(server.port), steps=400, log=learned / "run")
    assert summary.outcome == "arrived" and not any(server.emulator.touches) and not server.emulator.moving
    replayed = khepera.replay(learned / "run", learned / "policy")
    assert replayed.own_policy and not replayed.failed
    khepera.report(learned / "policy", learned / "page.html")
    assert "kinds of event" in (learned / "page.html").read_text()


def test_its_log_teaches_the_same(learned, log):
    assert khepera.evaluate(khepera.train(learned / "log", method="rl-lstm")).success >= 0.95
    with pytest.raises(TrainingError, match="full turn on the spot"):
        khepera.train(log, method="rl-lstm", arena="t-maze")


def test_a_person_can_pay_by_key_and_teach_the_opposite_arm(learned):
    with on_tcp(arena="t-maze", seed=1) as server:
        world, judged = server.emulator.world, [False]

        def keys():
            away = abs(world.bodies["x"][0] - 300) > 100
            first, judged[0] = away and not judged[0], away
            return "-+"[int(world.bodies["x"][0] > 300) ^ world.branches[0]] * int(first)

        contrary = khepera.learn("rl-lstm", unpaced(server.port, keys=keys)).policy
    assert khepera.evaluate(contrary, trials=50).score.failures["wrong way"] >= 45
    with on_tcp(arena="t-maze") as server:
        assert khepera.run(contrary, unpaced(server.port), steps=400).outcome == "met a dead end"


def test_cues_that_look_alike_are_reported(learned, tmp_path):
    assert not khepera.load_policy(learned / "policy").metadata.report.shortcomings
    maze = (PRESETS / "arenas" / "t-maze.toml").read_text()
    (tmp_path / "alike.toml").write_text(maze.replace("x = 354", "x = 246").replace("facing = 180", "facing = 0"))
    policy = khepera.learn("rl-lstm", unpaced(f"sim://{tmp_path / 'alike.toml'}"), steps=5000).policy
    assert "it knows which turns pay in only" in policy.metadata.report.shortcomings[0]


def test_an_arena_without_a_maze_or_too_narrow_is_named(learned):
    with pytest.raises(SettingsError, match=r"needs an arena with a \[maze\] table, and 'corner' has none"):
        khepera.learn("rl-lstm", unpaced("sim://corner"))
    with pytest.raises(SettingsError, match="Use the arena t-maze"):
        khepera.evaluate(learned / "policy", "posts")
    with pytest.raises(SettingsError, match="128 mm wide does not fit"):
        khepera.learn("rl-lstm", unpaced("sim://t-maze?model=khepera3"))
