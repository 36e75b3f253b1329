import json
import os
import subprocess

import pytest
from helpers import COMMAND, WINDOWS, command, edited, in_process, wait_until

import khepera


@pytest.fixture(scope="module")
def run_log(policy, tmp_path_factory):
    path = tmp_path_factory.mktemp("commands") / "run.log"
    result = command("run", policy, "--port", "sim://posts", "--unpaced", "--log", path)
    assert "Arrived at the lamp" in result.stdout
    return path


@pytest.mark.parametrize("serving", [[], ["--tcp", "0"]])
def test_collect_from_the_emulate_command(tmp_path, serving):
    with subprocess.Popen([COMMAND, "emulate", "--model", "khepera2", *serving], stdout=subprocess.PIPE) as emulator:
        try:
            port = emulator.stdout.readline().decode().strip()
            command("collect", "--port", port, "--out", tmp_path / "log", "--steps", 5, "--name", "ada\x1b[2J")
        finally:
            emulator.terminate()
    facts = json.loads(in_process("info", tmp_path / "log", "--json").stdout)
    assert (facts["steps"], facts["paced"], facts["proximity_range"][0] > 0) == (5, True, True)
    assert "ada\\x1b" in in_process("info", tmp_path / "log").stdout


def test_train_reports_and_evaluate_scores(log, tmp_path):
    report = in_process("train", log, log, "--out", tmp_path / "policy").stdout
    assert all(word in report for word in ("quantisation error", "Coverage", "converged"))
    assert "kohonen" in in_process("info", tmp_path / "policy").stdout
    score = json.loads(in_process("evaluate", tmp_path / "policy", "--trials", 50, "--json").stdout)
    assert score["success"] > 0.95 and 1 < score["time_ratio"] < 1.5


def test_replay_reproduces_a_run(run_log, policy):
    assert "(100.0%)" in in_process("replay", run_log, "--policy", policy).stdout


def test_replay_names_the_first_step_that_differs(run_log, policy, tmp_path):
    changed = edited(run_log, tmp_path / "changed", lambda records: records[8].update(left=2))
    assert "First difference at step 7" in in_process("replay", changed, "--policy", policy, expect=1).stdout


def test_replay_of_other_logs_and_policies_reports_agreement(run_log, log, policy):
    assert "agrees on" in in_process("replay", log, "--policy", policy).stdout
    assert "agrees on" in in_process("replay", run_log, "--policy", "hand-written").stdout


def test_replay_finds_readings_that_are_not_what_the_robot_sent(run_log, tmp_path):
    changed = edited(run_log, tmp_path / "changed", lambda records: records[4].update(prox=[9] * 8))
    assert "damaged at step 3" in in_process("replay", changed, expect=1).stderr


def test_a_replay_port_feeds_the_recorded_bytes_to_any_command(log, policy, tmp_path):
    result = command(
        "run", policy, "--port", f"replay://{log}", "--unpaced", "--keep-going", "--log", tmp_path / "again"
    )
    assert "End of the log after 4500 steps" in result.stdout
    assert (khepera.load_log(tmp_path / "again").light == khepera.load_log(log).light).all()


def test_keys_and_progress_in_a_real_terminal(server, tmp_path):
    person, terminal = os.openpty()
    os.set_blocking(person, False)
    arguments = [COMMAND, "collect", "--port", server.port, "--out", tmp_path / "log", "--steps", "4500"]
    with subprocess.Popen(arguments, stdin=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        wait_until(lambda: server.emulator.moving)
        os.write(person, b"+")
        wait_until(lambda: khepera.load_log(tmp_path / "log").marks.sum() == 1)
        os.write(person, b" ")
        wait_until(lambda: not server.emulator.moving)
        os.write(person, b" ")
        wait_until(lambda: khepera.load_log(tmp_path / "log").gaps.any())
        os.write(person, b"q")
    screen = os.read(person, 1 << 16).decode()
    assert process.returncode == 0
    words = ("/4500", "left", "lamp visits", "bumps", "outer ring", "wheels", "missed ticks", "space pause")
    assert [word for word in words if word not in screen] == []


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("collect --port ./nowhere --out new.log", "does not exist"),
        ("collect --port sim://nowhere --out new.log", "no arena file or preset"),
        ("collect --port sim://corner?sed=1 --out new.log", "Cannot understand"),
        ("collect --port foo://bar --out new.log", "A port is a device"),
        ("collect --port sim://corner --out no/new.log", "create its folder first"),
        ("collect --port sim://corner --out new.log --config junk", "not valid TOML"),
        ("train junk --out new.policy", "not a khepera log"),
        ("train missing --out new.policy", "Cannot read missing"),
        ("train junk --out new.policy --method magic", "Unknown method"),
        ("evaluate junk", "is not a policy"),
        ("info junk", "neither a log nor a policy"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing_behind(tmp_path, arguments, complaint):
    (tmp_path / "junk").write_text("junk")
    assert complaint in command(*arguments.split(), expect=1, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["junk"]


def test_scripts_get_json_and_plain_text(log, policy, tmp_path):
    ran = command("run", policy, "--port", "sim://corner", "--unpaced", "--json")
    assert json.loads(ran.stdout)["outcome"] == "arrived" and "\x1b" not in ran.stderr
    assert json.loads(in_process("replay", log, "--json").stdout)["steps"] == 4500
    assert khepera.__version__ in command("--version").stdout


def test_the_shell_completes_commands_and_presets():
    def completions(line):
        words = {"_KHEPERA_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return command(env=os.environ | words).stdout.split()

    assert completions("khepera eva") == ["plain,evaluate"]
    assert completions("khepera train --config fol") == ["plain,follow-wall"]


@pytest.mark.skipif(WINDOWS, reason="Windows has no pseudo-terminals.")
@pytest.mark.parametrize(
    "arguments", ["report a.log --out r.pdf", "doctor --port sim://corner --model khepera3 --seconds 0.5"]
)
def test_messages_fit_a_terminal(tmp_path, arguments):
    screen, terminal = os.openpty()
    shown = subprocess.run([COMMAND, *arguments.split()], cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal).stdout
    shown = shown or os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    lines = shown.decode().splitlines()
    assert len(lines) > 1 and max(map(len, lines)) < 80
