"""What was learned on the robot is never lost, and results say what they are of."""

import os
import threading

import pytest
from helpers import command, edited, record, unpaced

import khepera
from khepera.errors import FileError
from khepera.reports import text

PORT = unpaced("sim://corner")


def test_learn_records_by_default_and_train_does_not_replace_its_policy(log, tmp_path):
    out = tmp_path / "mine.policy"
    arguments = ["learn", "--method", "q-table", "--port", "sim://corner", "--unpaced", "--out", out, "--steps"]
    assert "mine-learn.log" in command(*arguments, 20).stdout
    assert khepera.learn("q-table", PORT, out, steps=30, start=[out]).log == tmp_path / "mine-learn-2.log"
    assert [len(khepera.load_log(tmp_path / f"mine-learn{end}.log")) for end in ("", "-2")] == [20, 30]
    before = out.read_bytes()
    with pytest.raises(FileError, match="learned on the robot"):
        khepera.train(log, out)
    assert out.read_bytes() == before and len(os.listdir(tmp_path)) == 3


def test_only_one_command_at_a_time_writes_a_policy(log, tmp_path):
    started, go_on = threading.Event(), threading.Event()

    def keys():
        started.set()
        go_on.wait(60)
        return ""

    out = tmp_path / "policy"
    first = threading.Thread(
        target=khepera.learn, args=("q-table", unpaced("sim://corner", keys=keys), out), kwargs={"steps": 40}
    )
    first.start()
    try:
        assert started.wait(60)
        for second in (lambda: khepera.learn("q-table", PORT, out, steps=1), lambda: khepera.train(log, out)):
            with pytest.raises(FileError, match="Another khepera is writing"):
                second()
    finally:
        go_on.set()
        first.join()
    assert khepera.load_policy(out).metadata.report.transitions == 40


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="needs a folder that not even root can write")
def test_learn_into_a_read_only_folder_fails_before_the_robot_moves(server, tmp_path):
    with pytest.raises(FileError, match="Cannot write"):
        khepera.learn("q-table", server.port, "/proc/policy", log=tmp_path / "log")
    assert server.emulator.heard == []


@pytest.mark.usefixtures("short_report")
def test_a_policy_is_scored_in_its_own_arena_even_after_the_file_has_gone(tmp_path):
    (arena := tmp_path / "hall.toml").write_text("size = [900, 400]\nlamp = { x = 850, y = 200 }")
    khepera.train(record(tmp_path / "log", 1200, arena=arena), tmp_path / "policy", method="hand-written")
    arena.unlink()
    result = khepera.evaluate(tmp_path / "policy", trials=5)
    assert result.arena.size == (900, 400) and "hall.toml" in str(result)
    assert khepera.evaluate(tmp_path / "policy", "posts", trials=5).arena_name == "posts"
    khepera.report(tmp_path / "policy", tmp_path / "page.html")
    assert "hall.toml: " in (tmp_path / "page.html").read_text()


def test_train_says_when_it_ignores_marks(log, tmp_path):
    marked = edited(log, tmp_path / "marked", lambda records: records[700].update(mark=1))
    assert "1 were ignored" in text.training_summary(khepera.train(marked, method="hand-written").metadata.report)
    both = khepera.load_settings({"task": {"reward_from": "both"}})
    assert not khepera.train(marked, method="hand-written", settings=both).metadata.report.notes


def test_a_run_whose_steps_run_out_says_so(policy):
    assert text.run_summary(khepera.run(policy, PORT, steps=3)).startswith("Timed out after 3 steps")
    assert khepera.run(policy, PORT, steps=3, keep_going=True).outcome == "finished"


def test_a_log_with_an_impossible_time_is_refused_by_report(log, tmp_path):
    broken = edited(log, tmp_path / "broken", lambda records: records[9].update(time=1e308))
    with pytest.raises(FileError, match="line 10"):
        khepera.report(broken, tmp_path / "page.html")
