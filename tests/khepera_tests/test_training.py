import json
import zipfile

import numpy as np
import pytest
from helpers import NO_MAP, edited, on_tcp, record, unpaced

import khepera
from khepera.errors import FileError, MismatchError, TrainingError
from khepera.perception.calibration import calibrate
from khepera.tasks.experience import usable_steps


def arena_file(tmp_path, power, size=600):
    path = tmp_path / "arena.toml"
    path.write_text(f"size = [{size}, {size}]\nlamp = {{x = {size - 40}, y = {size - 40}, power = {power}}}")
    return path


@pytest.mark.parametrize("model", ["khepera1", "khepera2"])
def test_the_main_job_through_a_pty(tmp_path, model):
    with on_tcp(model=model, seed=3) as server:
        khepera.collect(unpaced(server.port), tmp_path / "log", steps=4500, seed=3)
        khepera.train(tmp_path / "log", tmp_path / "policy")
        world = server.emulator.world
        for _ in range(10):
            world.scatter()
            server.emulator.touches.clear()
            assert khepera.run(tmp_path / "policy", unpaced(server.port), steps=600).outcome == "arrived"
            assert world.lamp_gaps()[0] < 100 and not any(server.emulator.touches)
    result = khepera.evaluate(tmp_path / "policy", "posts")
    assert result.robot == khepera.load_settings(model=model).robot.name
    assert result.success >= 0.98 and result.time_ratio < 1.5


def test_calibration_finds_the_units_own_levels(tmp_path):
    with on_tcp({"robot": {"wheels": {"delayed": True}}}, model="khepera2") as server:
        khepera.collect(unpaced(server.port), tmp_path / "log", steps=3000, seed=0)
    body, calibration = server.emulator.world.bodies[0], calibrate(khepera.load_log(tmp_path / "log"))
    assert calibration.floors == pytest.approx(body["floor"], abs=5)
    assert calibration.dark == pytest.approx(body["dark"], abs=3)
    assert calibration.turn_now + calibration.turn_next == pytest.approx(0.8 / 53, rel=0.15)
    assert calibration.prompt_share < 0.15


def test_no_transition_spans_a_gap_or_two_logs(log, tmp_path):
    broken = edited(log, tmp_path / "broken", lambda records: records[101].update(gap="pause"))
    assert set(usable_steps(khepera.load_log(log))) - set(usable_steps(khepera.load_log(broken))) == {99, 100}
    assert khepera.train([log, broken]).metadata.report.transitions == 4498 + 4496


def test_training_repeats_byte_for_byte(log, policy, tmp_path):
    khepera.train(log, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == policy.read_bytes()
    assert khepera.load_policy(policy).metadata.logs[0].sha256 == khepera.load_log(log).sha256()


def test_a_gradient_is_enough(tmp_path):
    log = record(tmp_path / "log", 4500, arena=arena_file(tmp_path, 0.04))
    policy = khepera.train(log)
    assert khepera.evaluate(policy).success > 0.9


@pytest.mark.parametrize(("steps", "complaint"), [(0, "is empty"), (50, "too short")])
def test_a_short_log_is_refused(tmp_path, steps, complaint):
    with pytest.raises(TrainingError, match=complaint):
        khepera.train(record(tmp_path / "log", steps), tmp_path / "policy")
    assert not (tmp_path / "policy").exists()


@pytest.mark.parametrize(("model", "steps", "settings"), [("khepera1", 300, {}), ("khepera2", 5000, NO_MAP)])
def test_a_dark_log_with_no_map_is_refused_unless_the_task_needs_no_light(tmp_path, model, steps, settings):
    log = record(tmp_path / "log", steps, arena=arena_file(tmp_path, 0), model=model)
    with pytest.raises(TrainingError, match="no light"):
        khepera.train(log, settings=khepera.load_settings(settings))
    assert khepera.train(log, settings=khepera.load_settings("avoid-obstacles")).metadata.goal == "roam"


def test_logs_of_different_periods_are_not_pooled(log, tmp_path):
    with pytest.raises(MismatchError, match="cannot be pooled"):
        khepera.train([log, record(tmp_path / "slow", 300, {"period": 0.15})])


def test_marks_count_only_when_asked_and_a_stray_one_changes_little(log, policy, tmp_path):
    def press(records):
        backing = [step for step in records[1:] if step["left"] == step["right"] < 0]  # Wall following is left out.
        backing[0]["mark"], backing[-1]["mark"] = 1, -1

    marked = edited(log, tmp_path / "marked", press)
    assert khepera.train(marked).fingerprint == khepera.load_policy(policy).fingerprint
    both = khepera.train(marked, settings=khepera.load_settings({"task": {"reward_from": "both"}}))
    assert both.fingerprint != khepera.load_policy(policy).fingerprint
    assert (both.arrays["q"].argmax(-1) == khepera.load_policy(policy).arrays["q"].argmax(-1)).mean() > 0.97
    with pytest.raises(TrainingError, match="fewer than 10"):
        khepera.train(marked, settings=khepera.load_settings({"task": {"reward_from": "marks"}}))


def rewritten(policy, out, **changes):
    with zipfile.ZipFile(policy) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, json.dumps(json.loads(content) | changes) if name.endswith(".json") else content)
    return out


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"version": 7}, "format version 7"),
        ({"sensors": 11}, "with 11 sensors"),
        ({"dialect": "koala"}, "dialect 'koala'"),
        ({"method": "paper"}, "damaged"),
        ({"top_speed": 3}, "damaged"),
    ],
)
def test_an_unsuitable_policy_never_moves_the_robot(policy, server, tmp_path, changes, complaint):
    with pytest.raises(khepera.KheperaError, match=complaint):
        khepera.run(rewritten(policy, tmp_path / "other", **changes), server.port)
    assert not any(line.startswith(b"D") and line != b"D,0,0" for line in server.emulator.heard)


def test_a_policy_with_a_changed_byte_or_a_lost_end_is_refused_or_unharmed(policy, tmp_path):
    content, broken = policy.read_bytes(), tmp_path / "broken"
    for place in [*np.linspace(0, len(content) - 1, 30).astype(int), *range(len(content) - 330, len(content), 3)]:
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 0x5A]) + content[place + 1 :]):
            broken.write_bytes(damaged)
            try:
                assert khepera.load_policy(broken).fingerprint == khepera.load_policy(policy).fingerprint
            except FileError as error:
                assert "train" in str(error).lower()
