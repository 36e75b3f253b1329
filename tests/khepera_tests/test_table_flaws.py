"""What a real table and real sensors add: colours, stray light, a tether, and late or missing readings."""

import numpy as np
import pytest

import khepera
from khepera.errors import SettingsError
from khepera.sim.world import World, build_unit

EXACT = {
    "proximity": {"noise": 0, "signal_noise": 0, "gain_spread": 0, "floor": [0, 0], "quantum": 1},
    "light": {"noise": 0, "gain_spread": 0, "dark_spread": 0},
    "wheels": {"slip": 0, "mismatch": 0, "base_error": 0, "lag": 0},
}
FRONT, BACK, DARK, RADIUS = 2, 6, 500, 35


def placed(x, y, heading=0, proximity=None, count=1, **arena):
    robot = khepera.load_settings({"robot": EXACT}, {"robot": {"proximity": proximity or {}}}, model="khepera2").robot
    table = {"size": [900, 700], "start": {"x": x, "y": y, "heading": heading}} | arena
    return World(khepera.load_arena(table), build_unit(robot, 0), count)


def drive(world, steps, left=1000.0, right=1000.0):
    readings = []
    for _ in range(steps):
        world.step(np.tile([left, right], (len(world.bodies), 1)), 0.1)
        readings.append(world.proximity.copy())
    return np.array(readings)


@pytest.mark.parametrize(
    ("kind", "solid"),
    [
        ("walls", {"start": [356, 100], "end": [356, 600]}),
        ("blocks", {"x": 400, "y": 300, "size": [100, 300]}),
        ("posts", {"x": 390, "y": 300, "radius": 40}),
    ],
)
def test_a_dark_solid_echoes_less_and_hides_what_is_behind_it(kind, solid):
    pale, dark = (placed(300, 300, **{kind: [solid | {"reflectance": share}]}) for share in (1, 0.2))
    assert pale.proximity.max() > 80
    assert dark.proximity == pytest.approx(0.2 * pale.proximity, abs=1)


def test_each_side_of_the_outline_has_its_own_reflectance():
    poses, shares = [(450, 50, -90), (850, 350, 0), (450, 650, 90), (50, 350, 180)], [0.3, 0.6, 1, 1.25]
    echoes = np.array([placed(*pose, outline_reflectance=shares).proximity[0, FRONT] for pose in poses])
    assert echoes / echoes[2] == pytest.approx(shares, abs=0.01)
    with pytest.raises(SettingsError, match="one for each of 4 sides"):
        placed(*poses[0], outline_reflectance=[1, 1])


def test_a_lit_wall_sends_back_its_share_and_a_shaded_one_none():
    def brightness(**arena):
        return DARK - placed(860, 350, lamp={"x": 700, "y": 350}, **arena).light[0, FRONT]

    assert brightness() == 0
    assert brightness(reflected_light=0.4) == pytest.approx(0.4 * 229, rel=0.03)  # The wall is 200 mm from the lamp.
    assert brightness(reflected_light=0.4, outline_reflectance=0.5) == pytest.approx(0.2 * 229, rel=0.03)
    assert brightness(reflected_light=0.4, walls=[{"start": [780, 0], "end": [780, 700]}]) == 0
    assert brightness(reflected_light=0.4, walled=False, size=[1000, 700]) == 0


def test_daylight_falls_on_the_sensors_that_face_it():
    for x in (100, 700):
        light = placed(x, 300, 85, daylight={"counts": 30, "direction": 90}, room_light=7).light[0]
        assert (DARK - light[[FRONT, BACK]]).tolist() == [37, 7]


def test_sunlight_stays_in_its_patch():
    sun = [{"x": 600, "y": 300, "size": [200, 200], "counts": 400, "direction": 5}]
    assert placed(600, 300, sun_patches=sun).light[0, [FRONT, BACK]].tolist() == [DARK - 400, DARK]
    assert (placed(400, 300, sun_patches=sun).light == DARK).all()


def test_a_tether_drags_a_moving_robot_unknown_to_its_counters():
    free, tied = placed(100, 100), placed(100, 100, tether={"x": 300, "y": 700, "pull": 0.1})
    drive(tied, 10, 0.0, 0.0)
    assert tied.positions.tolist() == [[100, 100]]
    drive(free, 50), drive(tied, 50)
    assert tied.bodies["counter"] == pytest.approx(free.bodies["counter"])
    assert 25 < tied.positions[0, 1] - free.positions[0, 1] < 40


def test_a_wound_tether_turns_the_robot_back():
    free, tied = placed(400, 300), placed(400, 300, tether={"x": 400, "y": 300, "twist": 20})
    drive(free, 100, -1000.0), drive(tied, 100, -1000.0)
    assert tied.bodies["heading"] / free.bodies["heading"] == pytest.approx(1 - 20 / 360 * 0.8 / 2, abs=0.002)


def test_late_readings_are_those_of_two_steps_before_even_after_robots_leave():
    prompt, late = placed(780, 300, count=3), placed(780, 300, proximity={"delay": 0.2}, count=3)
    expected, first = drive(prompt, 10)[:, 0], drive(late, 5)[:, 0]
    late.keep(np.array([False, True, False]))
    readings = np.vstack([first, drive(late, 5)[:, 0]])
    assert (readings[2:] == expected[:-2]).all() and (np.diff(expected[:, FRONT]) > 0).all()


def test_the_delay_holds_for_steps_shorter_than_a_period():
    prompt, late, readings = placed(780, 300), placed(780, 300, proximity={"delay": 0.2}), []
    for _ in range(50):
        for world in (prompt, late):
            world.step(np.full((1, 2), 1000.0), 0.02)
        readings.append([prompt.proximity[0, FRONT], late.proximity[0, FRONT]])
    expected, delayed = np.array(readings).T
    assert (delayed[10:] == expected[:-10]).all() and delayed[-1] < expected[-1]


def test_dropouts_are_single_readings():
    readings = drive(placed(850, 300, proximity={"dropouts": 0.07}, count=50), 100, 0.0, 0.0)[..., FRONT]
    assert len(np.unique(readings)) == 2 and (readings == 0).mean() == pytest.approx(0.07, abs=0.015)
    assert ((readings[1:] == 0) & (readings[:-1] == 0)).mean() < 0.01


def test_noise_without_a_floor_is_clipped_at_zero():
    readings = drive(placed(450, 350, proximity={"noise": 20}, count=50), 20, 0.0, 0.0)
    assert (readings == 0).mean() == pytest.approx(0.5, abs=0.03)
    assert np.sqrt(2 * (readings**2).mean()) == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize("cone", [5, 45])
@pytest.mark.parametrize("far", [25, 120])
def test_a_range_is_where_the_echo_fades_out(far, cone):
    def reading(gap):
        x = 900 - gap - RADIUS * np.cos(np.radians(8))
        return placed(x, 350, -5, proximity={"range": far, "cone": cone}).proximity[0, FRONT]

    assert reading(far / 10) == 1020 and 0 < reading(0.9 * far) < 50 and reading(1.02 * far) == 0
