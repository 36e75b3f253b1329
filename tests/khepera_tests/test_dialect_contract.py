"""What every dialect must do: the built-in ones, and made-up rings that an installed package offers."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import WatchedEmulator, in_memory, unpaced, wired

import khepera
from khepera.errors import MismatchError, ReplyError
from khepera.robot.dialects import DIALECTS, _offered, dialect_named, identify
from khepera.robot.dialects.base import GREETING

RINGS = {
    "ring4": (45, -45, -135, 135),
    "ring6": (90, 30, -30, -90, -150, 150),
    "ring12": (150, 120, 90, 60, 30, 0, -30, -60, -90, -120, -150, 180),
}
PACKAGE = """
from khepera.robot.dialects import Khepera1
from khepera.robot.dialects.base import numbers, request

class Ring(Khepera1):
    name = family = title = {name!r}
    bearings = {bearings}
    sensors = len(bearings)
    typical_versions = "9.0", f"{{sensors}}.0"
    proximity = request("N", numbers(sensors), 0, 1023)
    light = request("O", numbers(sensors), 0, 1023)

    def recognises(self, reply):
        return reply.decode("latin-1") == self.spell(self.versions, self.typical_versions)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with a package installed in it, as pip would leave it."""
    folder = tmp_path_factory.mktemp("site")
    for name, bearings in (RINGS | {"lopsided": (10, 20, 30)}).items():
        (folder / f"{name}.py").write_text(PACKAGE.format(name=name, bearings=bearings))
    (folder / "rings-1.dist-info").mkdir()
    (folder / "rings-1.dist-info" / "METADATA").write_text("Name: rings\nVersion: 1\n")
    entries = "".join(f"{name} = {name}:Ring\n" for name in RINGS)
    (folder / "rings-1.dist-info" / "entry_points.txt").write_text(f"[khepera.dialects]\n{entries}")
    return folder


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    _offered.cache_clear()
    yield
    _offered.cache_clear()


@pytest.fixture(params=[*DIALECTS, *RINGS])
def dialect(request, installed):
    return dialect_named(request.param)


def robot_for(dialect):
    ring = list(dialect.bearings)
    robot = {"dialect": dialect.name} | ({"places": ring, "directions": ring} if dialect.name in RINGS else {})
    return {"robot": robot}, dialect.family if dialect.family in ("khepera3", "khepera4") else "khepera1"


def emulator_for(dialect):
    settings, model = robot_for(dialect)
    return WatchedEmulator(settings, model=model)


def test_it_is_told_from_all_others_by_its_answer_to_the_greeting(dialect):
    assert dialect.versions.line == GREETING
    assert identify(emulator_for(dialect).receive(GREETING)) is dialect
    assert identify(dialect.spell(dialect.versions, dialect.typical_versions).encode()) is dialect


def test_replies_parse_whole_and_never_in_part_or_after_noise(dialect):
    emulator = emulator_for(dialect)
    counts = {
        dialect.proximity: dialect.sensors,
        dialect.light: dialect.sensors,
        dialect.speeds: 2,
        dialect.counters: 2,
    }
    for request, count in counts.items():
        reply = emulator.receive(request.line)
        values = request.parse(reply)
        assert len(values) == count and request.parse(dialect.spell(request, values).encode()) == values
        for damaged in (*(reply[:end] for end in range(len(reply))), reply[1:], b"\x80" + reply, reply * 2):
            with pytest.raises(ReplyError):
                request.parse(damaged)


def test_speeds_arrive_as_meant_and_impossible_ones_are_refused(dialect):
    emulator, top = emulator_for(dialect), dialect.max_speed
    for speeds in ((top, -top), (-1, 1), (0, 0)):
        request = dialect.set_speeds(*speeds)
        request.parse(b"".join(emulator.receive(bytes([byte])) for byte in request.line))
        assert emulator.speeds == pytest.approx(speeds)
    for speed in (top + 1, 0.5, float("nan")):
        with pytest.raises(ValueError, match="wheel speed"):
            dialect.set_speeds(0, speed)


@pytest.mark.parametrize("on", [True, False])
def test_a_request_for_stepping_is_a_stop_to_a_real_robot(dialect, on):
    emulator = emulator_for(dialect)
    emulator.stepping_requests.clear()
    emulator.drive(5, 5)
    dialect.stop.parse(emulator.receive(dialect.stepping(on).line))
    assert not emulator.moving


def test_the_whole_driver_works_and_ends_with_a_stop(dialect):
    settings, model = robot_for(dialect)
    wire = wired(settings, model=model)
    wire.emulator.drive(5, 5)
    with khepera.Khepera(in_memory(wire)) as robot:
        assert robot.dialect is dialect and not wire.emulator.moving
        assert len(robot.proximity()) == len(robot.light()) == dialect.layout.sensors
        assert robot.battery() == (pytest.approx(wire.emulator.model.volts) if dialect.battery else None)
        robot.set_led(0, True)
        robot.set_led(1, True)
        robot.set_counters()
        assert wire.emulator.leds[:2] == [True, True] and robot.counters() == (0, 0)
        speed = dialect.speed_units(40)
        for _ in range(10):
            robot.set_speeds(-speed, speed)
        assert robot.counters()[1] * dialect.mm_per_pulse == pytest.approx(40, abs=3)
        robot.move_to(-100, 100)
        assert wire.emulator.goal.tolist() == [-100, 100] and robot.line.faults == 0
    assert wire.emulator.heard[-1] + b"\n" == dialect.stop.line and wire.emulator.goal is None


def test_it_collects_replays_and_trains(dialect, tmp_path):
    robot, model = robot_for(dialect)
    settings = khepera.load_settings(robot, model=model)
    khepera.collect(unpaced("sim://"), tmp_path / "log", steps=1000, seed=0, settings=settings)
    policy = khepera.train(tmp_path / "log")
    khepera.run(policy, unpaced("sim://"), steps=30, log=tmp_path / "run", settings=settings)
    replayed = khepera.replay(tmp_path / "run", policy)
    assert policy.dialect is dialect and replayed.agreed == replayed.compared > 10


def test_a_broken_package_is_named_and_keeps_no_other_robot_from_being_found():
    from importlib.metadata import EntryPoint

    for name in ("lopsided", "absent"):
        _offered()[name] = EntryPoint(name, f"{name}:Ring", "khepera.dialects")
        with pytest.raises(MismatchError, match=f"'{name}'.*cannot be used"):
            dialect_named(name)
    assert identify(b"b,5.02,5.01\r\n").name == "khepera"


def test_an_installed_dialect_is_imported_only_when_needed(site):
    code = (
        "import sys; from khepera.robot.dialects import *; dialect_named('ring4');"
        "assert 'ring6' not in sys.modules; assert dialect_named('ring6').sensors == 6"
    )
    subprocess.run([sys.executable, "-c", f"import sys; sys.path.append({str(site)!r}); {code}"], check=True)


def test_no_command_is_spelt_outside_the_dialects_and_the_emulated_firmware():
    command = re.compile(r"""b?["'](?:[A-Z](?:,l?[-\d{%]|\\n["'])|[a-z](?:,\{|\\r\\n))|b["'][A-Z]["']|["'][NO]["']:""")
    for path in Path(khepera.__file__).parent.rglob("*.py"):
        if path.parent.name != "dialects" and path.name != "firmware.py":
            assert not command.findall(path.read_text(encoding="utf-8")), path
