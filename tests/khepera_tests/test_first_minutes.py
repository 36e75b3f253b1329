import errno
import os
import random
import subprocess

import pytest
from helpers import COMMAND, command, on_pty, unpaced

import khepera
from khepera.cli import main
from khepera.errors import PortError


def checkup(robot=None, pose=(545, 300, 0.5), power=1.0, room_light=0, tamper=None):
    arena = {"size": [600, 600], "lamp": {"x": 560, "y": 560, "power": power}, "room_light": room_light}
    with on_pty({"robot": robot or {}}, arena=arena) as server:
        server.emulator.world.bodies[["x", "y", "heading"]] = pose
        server.emulator.tamper = tamper or server.emulator.tamper
        return "\n".join(khepera.doctor(unpaced(server.port), wheels=True).problems)


def test_a_healthy_robot_has_no_problems():
    assert checkup() == ""


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ({"robot": {"proximity": {"dead": [4]}}}, "Proximity sensor 4: never changed"),
        ({"robot": {"proximity": {"floor": [2000, 2000]}}}, "saturated"),
        ({"room_light": 330}, "sunlight"),
        ({"power": 0.02}, "too faint in infrared"),
        ({"robot": {"proximity": {"strength": 900}}}, "too dark"),
        ({"robot": {"wheels": {"swapped": True}}}, "motors are swapped"),
        (
            {"tamper": lambda line, reply: reply.split(b",")[0] + b",0,0\r\n" if line == b"H" else reply},
            "does not turn",
        ),
    ],
)
def test_the_doctor_names_the_fault(fault, finding):
    assert finding in checkup(**fault)


def test_the_doctor_finds_rate_and_model_and_moves_nothing_unasked():
    with on_pty({"line": {"baud": 9600}}) as server:
        result = command("doctor", "--port", server.port, "--seconds", 1.5)
    assert all(words in result.stdout for words in ("Khepera I or II", "9600 baud", "Round trip", "too slow"))
    assert "proximity" in result.stderr
    assert {line for line in server.emulator.heard if line.startswith(b"D")} == {b"D,0,0"}


def test_the_doctor_lists_ports():
    assert "doctor --port" in command("doctor").stdout


@pytest.mark.parametrize(("power", "warned"), [(0, True), (1, False)])
def test_collect_says_within_a_minute_if_it_sees_no_light(tmp_path, power, warned):
    (tmp_path / "arena").write_text(f"size = [700, 700]\nlamp = {{x = 660, y = 660, power = {power}}}")
    result = command(
        "collect",
        "--port",
        f"sim://{tmp_path}/arena",
        "--out",
        tmp_path / "log",
        "--steps",
        600,
        "--unpaced",
        "--seed",
        0,
    )
    assert ("No light seen" in result.stderr) == warned


def test_teleop_stops_when_no_key_is_held(server, tmp_path):
    keys = iter(["w", "w", "", "", "", "A", "", "", "q"])
    khepera.teleop(unpaced(server.port, keys=keys.__next__), log=tmp_path / "log")
    speeds = khepera.load_log(tmp_path / "log").speeds.tolist()
    assert speeds == [[10, 10]] * 3 + [[0, 0]] * 2 + [[-10, 10]] * 2 + [[0, 0]]


def test_teleop_takes_keys_from_a_pipe_and_ends_without_any(server):
    subprocess.run([COMMAND, "teleop", "--port", server.port], input=b"dd", check=True, timeout=60)
    assert b"D,10,-10" in server.emulator.heard and not server.emulator.moving
    command("teleop", "--port", server.port)


def test_a_teleop_log_trains(server, tmp_path):
    chance, held = random.Random(0), []

    def person():
        if server.emulator.world.proximity[0, 1:5].max() > 700 and "w" in held:
            held[:] = chance.choice("ad") * chance.randint(2, 8) + "s"
        elif not held:
            held[:] = chance.choice("wwwwadzcx") * chance.randint(2, 10)
        return held.pop()

    khepera.teleop(unpaced(server.port, keys=person), steps=4500, log=tmp_path / "log")
    assert khepera.evaluate(khepera.train(tmp_path / "log")).success > 0.9


def test_a_slow_line_at_the_best_rate_is_not_told_to_change_its_rate():
    with on_pty({"line": {"baud": 38400, "latency": 0.03}}) as server:
        problems = " ".join(khepera.doctor(server.port, seconds=0.5).problems)
    assert "latency timer" in problems and "38400 baud serial mode" not in problems


@pytest.fixture
def device():
    with on_pty() as server:
        yield server.port


@pytest.mark.parametrize("words", ["collect --out new.log", "run hand-written", "teleop", "stop", "doctor"])
def test_every_command_gives_the_advice_about_dialout(device, words, tmp_path, monkeypatch):
    opened = os.open

    def refuse(path, *more, **options):  # Nothing is forbidden to root, so this stands in for the system.
        if path == device:
            raise PermissionError(errno.EACCES, "Permission denied")
        return opened(path, *more, **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(os, "access", lambda path, mode, **_: path != device)
    monkeypatch.setattr("khepera.robot.stop_command._HOLDER_PATIENCE", 0.0)
    name, *arguments = words.split()
    with pytest.raises(PortError, match="dialout"):
        main.commands[name].main([*arguments, "--port", device], standalone_mode=False)
