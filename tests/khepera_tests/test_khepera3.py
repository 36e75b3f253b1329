import time

import pytest
from helpers import in_memory, on_tcp, unpaced, wait_until, wired

import khepera
from khepera.errors import ForeignRobot, MismatchError, RobotError
from khepera.robot.dialects import KHEPERA3
from khepera.sim.serving import TcpServer


def test_wide_arguments_carry_their_prefix():
    assert KHEPERA3.set_speeds(-500, 0).line == b"D,l-500,l0\n"
    assert KHEPERA3.set_move_speed(20_000).line == b"J,d20000,064\n"


def test_the_emulator_punishes_a_missing_prefix_as_the_robot_does():
    with on_tcp(model="khepera3") as server:
        server.emulator.receive(b"D,-500,-500\n")
        assert server.emulator.speeds == pytest.approx((500, 500))


@pytest.mark.parametrize("ending", ["\r\n", "\n", "\n\r"])
@pytest.mark.parametrize("light_letter", [b"o", b"n"])
def test_the_driver_takes_every_documented_reply(ending, light_letter):
    with on_tcp({"robot": {"reply_ending": ending}}, model="khepera3") as server:
        server.emulator.tamper = lambda line, reply: light_letter + reply[1:] if line == b"O" else reply
        with khepera.Khepera(server.port) as robot:
            assert list(robot.proximity()) == server.emulator.world.proximity[0].tolist()
            assert list(robot.light()) == server.emulator.world.light[0].tolist()
            robot.set_counters(-7, 7)
            robot.set_led(0, True)
            assert (robot.counters(), robot.battery(), robot.line.faults) == ((-7, 7), 8.0, 0)
    assert server.emulator.heard[0] == b"B" and b"M" in server.emulator.heard
    assert not {line[:1] for line in server.emulator.heard if line != b"A,2"} & {b"A", b"U", b"H", b"G", b"L"}


def test_a_position_move():
    with khepera.Khepera("sim://corner?model=khepera3") as robot:
        robot.move_to(-300, 300)
        wait_until(robot.on_target)
        assert robot.counters() == pytest.approx((-300, 300), abs=14)


@pytest.mark.parametrize(
    ("robot", "top_speed"), [({}, 17_497), ({"dialect": "khepera3-early", "light": {"rises": True}}, 11_520)]
)
def test_the_main_job_with_either_firmware_and_polarity(tmp_path, robot, top_speed):
    wire = wired({"robot": robot}, model="khepera3")
    khepera.collect(unpaced(in_memory(wire)), tmp_path / "log", seed=0)
    policy = khepera.train(tmp_path / "log")
    with TcpServer(wire) as server:
        server.emulator.world.scatter()
        assert khepera.run(policy, unpaced(server.port), steps=600, log=tmp_path / "run").outcome == "arrived"
        assert server.emulator.world.lamp_gaps()[0] < 200
    assert abs(khepera.load_log(tmp_path / "log").speeds).max() == top_speed
    assert policy.metadata.calibration.light_falls == ("light" not in robot)
    assert khepera.evaluate(policy).success >= 0.95
    assert khepera.replay(tmp_path / "run", policy).first_difference is None


def test_a_policy_for_the_small_robots_is_refused(policy):
    with pytest.raises(MismatchError, match="with 8 sensors"):
        khepera.run(policy, "sim://corner?model=khepera3")


def test_a_low_battery_ends_the_run_cleanly(tmp_path):
    with on_tcp({"robot": {"volts": 6.6, "volts_per_hour": 20}}, model="khepera3") as server:
        with pytest.raises(RobotError, match="battery is low"):
            khepera.collect(unpaced(server.port), tmp_path / "log")
        assert not server.emulator.moving
    assert 150 < len(khepera.load_log(tmp_path / "log")) < 250


@pytest.mark.parametrize("answer", [b"b,A-02\r\n", b"b\r\n"], ids=["Koala", "e-puck"])
def test_other_robots_hear_nothing_but_b(server, answer):
    server.emulator.tamper = lambda line, reply: answer
    with pytest.raises(ForeignRobot, match="not a Khepera I, II, III or IV"):
        khepera.Khepera(server.port, timeout=0.05)
    assert set(server.emulator.heard) == {b"B"}


def test_webots_sample_server_is_named_and_not_moved(server):
    server.emulator.tamper = lambda line, reply: time.sleep(0.25) or b"b,0,0\r\n"
    with pytest.raises(ForeignRobot, match=r"Webots.*250 ms.*0\.47 mm"):
        khepera.Khepera(server.port)
    assert set(server.emulator.heard) == {b"B"}


def test_a_koala_that_answers_like_a_khepera_is_not_moved(server):
    server.emulator.tamper = lambda line, reply: b"n" + b",0" * 16 + b"\r\n" if line == b"N" else reply
    with pytest.raises(ForeignRobot, match="not moved"):
        khepera.Khepera(server.port)
    assert set(server.emulator.heard) == {b"B", b"D,0,0", b"N"}


@pytest.mark.parametrize("by", [khepera.stop, lambda port: khepera.Khepera(port).close()], ids=["stop", "connecting"])
def test_built_in_driving_is_ended_and_the_wheels_are_seen_to_rest(by):
    with on_tcp(model="khepera3", clock=time.monotonic) as server:
        assert server.emulator.receive(b"A,0\nD,l0,l0\n") == b"a\r\nd\r\n" and server.emulator.moving
        server.emulator.world.bodies["speed"] = 2000
        by(server.port)
        assert not server.emulator.moving and max(server.emulator.measured_speeds()) <= KHEPERA3.still
    assert server.emulator.heard[-2:] == [b"E", b"D,l0,l0"]


def test_the_quirks_of_the_makers_server_are_emulated_and_avoided():
    wire = wired(model="khepera3")
    emulator = wire.emulator
    emulator.receive(b"J,d20000,64\nI,l-123456789,l123456789\n")
    assert emulator.counters() == [-1234567, 12345678]
    with khepera.Khepera(in_memory(wire)) as robot:
        robot.set_counters(-9_999_999, 9_999_999)
        assert robot.counters() == (-9_999_999, 9_999_999)
        robot.move_to(0, 0)
        assert [line for line in emulator.heard if line.startswith(b"J")][-1].endswith(b",064")  # The 0 is dropped.
        for too_far in (robot.set_counters, robot.move_to):
            with pytest.raises(ValueError, match="from -9999999"):
                too_far(-10_000_000, 0)
