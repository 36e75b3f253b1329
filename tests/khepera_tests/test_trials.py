import csv
import json
import shutil
import subprocess

import pytest
from helpers import COMMAND, command, unpaced

import khepera


def trials(folder, typed, *policies):
    arguments = [COMMAND, "trials", *policies, "--port", "sim://corner", "--unpaced", "--starts", "2", "--rounds", "1"]
    return subprocess.run([*arguments, "--json"], input=typed, capture_output=True, text=True, cwd=folder)


def test_trials_interleave_resume_and_tabulate(policy, tmp_path):
    shutil.copy(policy, tmp_path / "=lamp")
    first = trials(tmp_path, "\na\n\nwhat\nr\n\nT\n\n", "=lamp", "hand-written")  # The input ends before a verdict.
    assert "same command" in first.stderr and "=lamp" not in first.stderr
    second = trials(tmp_path, "\no\n\narrived\n", "=lamp", "hand-written")
    assert "Trial 3 of 4: put the robot on start 2" in second.stderr and "Trial 2" not in second.stderr

    folder = tmp_path / "khepera-trials"
    results = json.loads((folder / "trials.json").read_text())["results"]
    assert [(one["start"], one["policy"]) for one in results] == [(1, 0), (1, 1), (2, 1), (2, 0)]
    assert khepera.load_log(folder / results[3]["log"]).header.policy == khepera.load_policy(policy).fingerprint
    assert len(list(folder.glob("*.log"))) == 6
    lamp, hand = csv.DictReader((folder / "results.csv").read_text().splitlines())
    assert (lamp["policy"], lamp["arrived"], lamp["success_low"]) == ("'=lamp", "2", "0.3424")
    assert (hand["touched"], hand["timed_out"], hand["seconds"]) == ("1", "1", "")
    assert json.loads(second.stdout)["policies"][0]["success"] == 1
    assert "other policies" in trials(tmp_path, "", "hand-written").stderr


def test_without_an_operator_nothing_moves(policy, server, tmp_path):
    assert "95% interval" in command("trials", policy, "--port", server.port, "--out", tmp_path).stdout
    assert server.emulator.heard == []


class Generous:
    def place(self, start, trial, trials):
        return True

    def judge(self, summary):
        return "arrived"


def test_a_time_out_is_no_arrival_time_and_few_times_have_no_interval(policy, tmp_path):
    def standing(folder, **sizes):
        return khepera.trials([policy], unpaced("sim://corner"), tmp_path / folder, Generous(), starts=1, **sizes)[0]

    late, one, six = standing("late", rounds=1, steps=5), standing("more", rounds=1), standing("more", rounds=6)
    assert (late.arrived, late.seconds) == (1, None)
    assert one.seconds > 1 and one.seconds_interval is None and six.seconds_interval == (one.seconds, one.seconds)
    for other in ({"steps": 300}, {"settings": khepera.load_settings({"top_speed": 40})}):
        with pytest.raises(khepera.KheperaError, match="give the same --steps and settings"):
            standing("more", rounds=7, **other)
    (tmp_path / "more" / "results.csv").unlink()
    assert standing("more", rounds=6) == six and (tmp_path / "more" / "results.csv").exists()
