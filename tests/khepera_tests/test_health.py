"""Broken sensors and held robots are named, and then worked round or ended."""

import dataclasses
import itertools

import numpy as np
import pytest
from helpers import in_memory, record, unpaced, wired

import khepera
from khepera.errors import RobotError, TrainingError
from khepera.perception.calibration import calibrate
from khepera.perception.health import examine, standing_faults
from khepera.perception.monitor import Monitor, rows_of


def tampered(wire, letter, change):
    """`change` edits the list of readings in place."""

    def tamper(line, reply):
        if line != letter:
            return reply
        values = [int(value) for value in reply.split(b",")[1:]]
        change(values)
        return b",".join([letter.lower(), *(b"%d" % value for value in values)]) + b"\r\n"

    wire.emulator.tamper = tamper
    return wire


def stick(wire, letter, sensors, *readings):
    cycle = itertools.cycle(readings)

    def change(values):
        for sensor in sensors:
            values[sensor] = next(cycle)

    return tampered(wire, letter, change)


def hold(wire, steps, *names):
    """For these steps, the wheels turn and these parts of the pose stay as they are."""
    world, count = wire.emulator.world, itertools.count()
    step = world.step

    def held_step(*arguments):
        before = {name: world.bodies[name].copy() for name in names}
        step(*arguments)
        if next(count) in steps:
            for name, value in before.items():
                world.bodies[name] = value
            world.sense()

    world.step = held_step
    return wire


def run(policy, wire, **options):
    return khepera.run(policy, unpaced(in_memory(wire)), steps=1200, **options)


def assert_arrived(summary, wire):
    assert summary.outcome == "arrived" and wire.emulator.world.lamp_gaps()[0] < 200


@pytest.fixture(scope="module")
def second_model(tmp_path_factory):
    return khepera.train(record(tmp_path_factory.mktemp("health") / "log", 3000, model="khepera2", seed=4))


@pytest.mark.parametrize("sensor", [0, 2, 4, 7])
def test_a_light_sensor_stuck_at_bright_is_no_lamp(second_model, tmp_path, sensor):
    wire = stick(wired(model="khepera2", seed=4), b"O", [sensor], 53, 55, 54)
    summary = run(second_model, wire, log=tmp_path / "log")
    assert_arrived(summary, wire)
    assert f"Light sensor {sensor} is stuck" in summary.faults[0]
    assert not khepera.replay(tmp_path / "log", second_model).failed


@pytest.mark.parametrize("sensor", [1, 3, 5])
def test_a_proximity_sensor_stuck_high_is_worked_round(policy, sensor):
    wire = stick(wired(), b"N", [sensor], 1019)
    assert_arrived(run(policy, wire), wire)
    # A side sensor looks like a wall alongside until the robot turns on the spot.
    summary = khepera.run(policy, unpaced(in_memory(wire)), steps=300, keep_going=True)
    assert f"Proximity sensor {sensor} is stuck" in summary.faults[0]


def test_too_many_stuck_sensors_end_the_run(policy):
    wire = stick(wired(), b"N", [0, 2, 4], 1023)
    with pytest.raises(RobotError, match="Proximity sensor 0, 2, 4: stuck"):
        run(policy, wire, keep_going=True)
    assert not wire.emulator.moving


def test_floors_that_have_risen_are_named_and_allowed_for(second_model):
    def rise(values):
        values[:] = [min(value + 200, 1020) for value in values]

    wire = tampered(wired(model="khepera2", seed=4), b"N", rise)
    summary = run(second_model, wire)
    assert_arrived(summary, wire)
    assert "drifted" in summary.faults[0]


def test_motors_swapped_since_training_are_named_and_exchanged(policy):
    wire = wired({"robot": {"wheels": {"swapped": True}}})
    summary = run(policy, wire)
    assert_arrived(summary, wire)
    assert "motors are swapped" in " ".join(summary.notices)


@pytest.mark.parametrize("power", [1.0, 0.0])
@pytest.mark.parametrize(("swapped", "delayed"), [(False, False), (True, False), (True, True)])
def test_walls_or_the_lamp_show_the_wiring_and_the_delay_without_counters(tmp_path, power, swapped, delayed):
    wheels = {"robot": {"wheels": {"swapped": swapped, "delayed": delayed}}}
    wire = wired(wheels, arena={"size": [500, 500], "lamp": {"x": 470, "y": 470, "power": power}})
    khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", steps=800, seed=0)
    log = khepera.load_log(tmp_path / "log")
    monitor = Monitor(log.dialect, log.header.period, "auto")
    list(monitor.scan(rows_of(log)))
    assert (monitor.motion.handedness, monitor.motion.delay) == (-1 if swapped else 1, delayed)


def test_frozen_readings_end_the_run(policy):
    wire, first = wired(seed=2), {}
    wire.emulator.tamper = lambda line, reply: first.setdefault(line, reply) if line in (b"N", b"O") else reply
    with pytest.raises(RobotError, match="frozen"):
        run(policy, wire)
    assert len(wire.emulator.poses) < 60 and not wire.emulator.moving


def test_sunlight_is_named_as_such(policy, tmp_path):
    sunlit = {"size": [550, 550], "lamp": {"x": 520, "y": 520}, "room_light": 390.0}
    with pytest.raises(RobotError, match="sunlight"):
        run(policy, wired(arena=sunlit))
    summary = khepera.collect(unpaced(in_memory(wired(arena=sunlit))), tmp_path / "log", steps=600, seed=0)
    assert "sunlight" in summary.faults[0]
    with pytest.raises(TrainingError, match="sunlight"):
        khepera.train(tmp_path / "log")


@pytest.mark.parametrize("model", ["khepera1", "khepera2"])
@pytest.mark.parametrize("fixed", [("x", "y", "heading"), ("x", "y")])
def test_a_robot_that_stays_lifted_or_pinned_ends_collect_and_its_steps_are_left_out(tmp_path, model, fixed):
    wire = hold(wired(model=model, seed=3), range(300, 5000), *fixed)
    if "heading" not in fixed:  # against a wall, where it can still turn
        step, world = wire.emulator.world.step, wire.emulator.world
        count = itertools.count()

        def pinned_step(*arguments):
            if next(count) == 300:
                world.bodies["x"], world.bodies["y"] = world.bodies["radius"] + 2, 300
            step(*arguments)

        world.step = pinned_step
    with pytest.raises(RobotError, match=r"lifted or pinned|robot is stuck"):
        khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", steps=4500, seed=3)
    spoiled = examine(khepera.load_log(tmp_path / "log")).spoiled
    assert not spoiled[:220].any() and spoiled[310:].mean() > 0.7


def test_training_leaves_out_frozen_steps_and_says_so(log):
    sound = khepera.load_log(log)
    proximity, light = sound.proximity.copy(), sound.light.copy()
    proximity[1000:3000], light[1000:3000] = proximity[1000], light[1000]
    broken = dataclasses.replace(sound, proximity=proximity, light=light)
    spoiled = examine(broken).spoiled
    assert spoiled[1000:3000].all() and spoiled.sum() < 2050
    report = khepera.train(broken).metadata.report
    assert report.transitions < 2500 and "frozen" in " ".join(report.shortcomings)


@pytest.mark.parametrize(
    ("kind", "sensors", "value", "cause"),
    [
        ("light", 5, np.arange(30) % 3 + 260, "Light sensor 5: never changed"),
        ("proximity", 6, 1023, "Proximity sensor 6: saturated"),
        ("proximity", slice(None), np.arange(240).reshape(30, 8) % 19 + 190, "drifted"),
        ("light", slice(None), np.arange(240).reshape(30, 8) % 19 + 55, "sunlight"),
    ],
)
def test_a_standing_robot_shows_its_faults_by_its_noise(kind, sensors, value, cause):
    dialect, random = wired().emulator.dialect, np.random.default_rng(0)
    readings = {"proximity": random.integers(20, 40, (30, 8)), "light": random.integers(470, 490, (30, 8))}
    assert not list(standing_faults(**readings, dialect=dialect))
    assert "frozen" in next(standing_faults(*(rows[[0, 0, 0]] for rows in readings.values()), dialect))
    readings[kind][:, sensors] = value
    (fault,) = standing_faults(**readings, dialect=dialect)
    assert cause in fault


def test_a_sound_log_has_no_findings(log):
    examined = examine(sound := khepera.load_log(log), needs_light=True)
    assert examined.log is sound and not examined.spoiled.any() and not examined.findings


@pytest.mark.parametrize(("power", "room_light"), [(2.2, 130.0), (0.45, 0.0), (4.0, 60.0)])
def test_arrival_is_right_after_the_light_has_changed(second_model, power, room_light):
    arena = {"size": [620, 560], "lamp": {"x": 570, "y": 510, "power": power}, "room_light": room_light}
    for start in range(3):
        wire = wired(model="khepera2", arena=arena, seed=4)
        wire.emulator.world.restart(start)
        assert_arrived(run(second_model, wire), wire)


def test_a_dead_sensor_that_is_found_out_late_costs_no_steps(tmp_path):
    dead = {"robot": {"proximity": {"dead": [1]}}}
    examined = examine(khepera.load_log(record(tmp_path / "log", 4500, dead, model="khepera4")))
    assert "Proximity sensor 1 is stuck" in examined.findings[0] and examined.spoiled.sum() < 5
    assert examined.log.proximity[:500, 1].max() > 300


@pytest.mark.parametrize("lamp", [None, {"x": 80, "y": 110, "power": 25}])
def test_a_long_corridor_is_no_sign_of_being_lifted(tmp_path, lamp):
    wire = wired(arena={"size": [3000, 220], "lamp": lamp}, model="khepera2")
    summary = khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", steps=1500, seed=0)
    assert np.ptp(np.array(wire.emulator.poses)[:, 0]) > 2700
    assert not summary.faults and not examine(khepera.load_log(tmp_path / "log")).findings


def test_a_sensor_is_called_dead_only_on_evidence_and_its_log_is_named(log):
    whole, noise = khepera.load_log(log), np.random.default_rng(0).integers(20, 30, (4500, 2))

    def silent(sensors, readings):
        proximity = whole.proximity.copy()
        proximity[:, sensors] = readings
        return dataclasses.replace(whole, path="odd.log", proximity=proximity)

    def dead(one):
        return np.flatnonzero(calibrate(one).dead_proximity).tolist()

    assert dead(silent([6, 7], noise)) == []  # as when the robot never has its back to a wall
    assert dead(silent([6], 0)) == [6] and dead(silent([2], noise[:, :1])) == [2]
    report = khepera.train([silent([6], 0), whole], method="hand-written").metadata.report
    assert [lack[:47] for lack in report.shortcomings if "responded" in lack] == [
        "in odd.log, proximity sensor 6 never responded,"
    ]
