import msgspec
import numpy as np
import pytest
from helpers import unpaced

import khepera
from khepera import load_arena, load_settings
from khepera.errors import SettingsError
from khepera.settings import preset_names


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / "mine.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def test_every_preset_loads():
    for name in preset_names("tasks", "experiments"):
        assert load_settings(name).task.name == name
    assert len({load_settings(model=name).robot.name for name in preset_names("robots")}) >= 2
    assert all(load_arena(name).corners for name in preset_names("arenas"))


def test_the_genov_preset_fixes_the_experiment():
    settings = load_settings("genov")
    assert (settings.method, settings.collect.steps, settings.collect.explorer) == ("paper", 45_000, "uniform")
    assert settings.paper.map == (8, 8) and len(settings.paper.actions) == 3
    assert np.sign(settings.task.actions).tolist() == np.sign(settings.paper.actions).tolist()


def test_a_file_changes_only_what_it_names(written):
    settings = load_settings(written('model = "khepera2"\n[robot.wheels]\nslip = 0.1'))
    assert (settings.robot.wheels.slip, settings.robot.wheels.base, settings.robot.radius) == (0.1, 53, 35)


def test_a_file_from_notepad_reads_like_a_clean_one(written):
    assert load_settings(written("\ufeff[Collect]\r\n\r\nSteps = 7\r\n")).collect.steps == 7


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[kohonen]\ndiscont = 0.9", "unknown key 'kohonen.discont'. Did you mean 'kohonen.discount'"),
        ("too_near = 0.5", "Did you mean 'collect.too_near'"),
        ("[colect]\nsteps = 5", "Did you mean 'collect'"),
        ("[kohonen]\ndiscount = 1.5", "kohonen.discount"),
        ("[task.reward]\nlamp = nan", "task.reward.lamp"),
        ("collect = 5", "wrong value at 'collect'"),
        ("[collect]\nsteps = = 5", "line 2"),
        ('model = "koala"', "khepera1, khepera2"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("#" * 1_000_001, "over 1 MB"),
        ("top_speed = " + "9" * 5000, "far too long"),
        ("top_speed = " + "9" * 400, "top_speed"),
        ("b." * 30_000 + "b = 1", "nested too deeply"),
        ("[" + '"b" . ' * 30_000 + "b]", "nested too deeply"),
        ("period = 0.1".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_config_names_its_fault(written, content, complaint):
    with pytest.raises(SettingsError, match=complaint):
        load_settings(written(content))


def test_a_wrong_arena_names_its_fault(written):
    with pytest.raises(SettingsError, match=r"'posts\[0\].raduis'. Did you mean 'posts.radius'"):
        load_arena(written("size = [500, 500]\nlamp = {x = 1, y = 1}\nposts = [{x = 9, y = 9, raduis = 5}]"))
    with pytest.raises(SettingsError, match="choose from: corner"):
        load_arena("cornr")


@pytest.mark.parametrize(("model", "dialect"), [("khepera3", "khepera3-early"), ("khepera4", "khepera4")])
def test_a_robots_file_that_lacks_newer_keys_gets_them_from_its_own_preset(model, dialect):
    whole = khepera.load_settings(model=model).robot
    older = {key: value for key, value in msgspec.to_builtins(whole).items() if key != "floor_sensors"}
    settings = khepera.load_settings({"robot": older | {"dialect": dialect}})
    assert settings.robot.floor_sensors == whole.floor_sensors is not None
    assert khepera.run("hand-written", unpaced("sim://corner"), steps=2, settings=settings).dialect.name == dialect
