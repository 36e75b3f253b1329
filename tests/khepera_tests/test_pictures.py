"""ROS maps and drawings as arenas."""

import math

import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw

import khepera
from khepera.errors import SettingsError
from khepera.sim.geometry import Geometry


def room(paper=254, ink=0, outside=205):
    """A floor of 160 by 100 pixels, 20 from the left and 10 from the bottom, with a box near its upper left corner."""
    image = Image.new("L", (200, 140), outside)
    pen = ImageDraw.Draw(image)
    pen.rectangle((18, 28, 181, 131), paper, ink, 2)
    pen.rectangle((40, 50, 59, 59), outside, ink)
    return image


def ros_map(folder, picture, name="lab.pgm", **keys):
    picture.save(folder / name)
    keys = {"image": name, "resolution": 0.005, "origin": [-0.5, 0.25, 0], "negate": 0} | keys
    (folder / "lab.yaml").write_text(yaml.safe_dump(keys))
    return folder / "lab.yaml"


def is_the_room(arena):
    (box,) = arena.blocks
    return set(arena.outline) == {(x, y) for x in (-400, 400) for y in (300, 800)} and set(box.outline) == {
        (x, y) for x in (-300, -200) for y in (650, 700)
    }


@pytest.mark.parametrize(
    ("picture", "keys"),
    [
        (room(), {}),
        (room(), {"free_thresh": 0.25, "resolution": "5e-3", "image": "/home/somebody/maps/lab.pgm"}),
        (room(1, 255, 50), {"negate": 1}),
        (room(150, 0, 100), {"free_thresh": 0.5}),
        (room(170, 0, 120), {"mode": "scale"}),
        (room(0, 100, 255), {"mode": "raw"}),
        (room().convert("RGBA"), {"name": "lab.png"}),
        (room().convert("P"), {"name": "lab.png"}),
        (Image.fromarray(np.asarray(room(ink=20), np.uint16) * 257), {"name": "lab.png"}),
    ],
)
def test_a_ros_map_keeps_its_coordinates(tmp_path, picture, keys):
    assert is_the_room(khepera.load_arena(ros_map(tmp_path, picture, **keys)))


def test_the_origin_turns_the_map(tmp_path):
    arena = khepera.load_arena(ros_map(tmp_path, room(), origin=[1, 0, math.pi / 2]))
    assert set(arena.outline) == {(x, y) for x in (450, 950) for y in (100, 900)}


@pytest.mark.parametrize("scale", ["mm_per_pixel = 5", "width = 1000"])
def test_a_drawing_on_transparent_paper_can_be_driven_in(tmp_path, scale):
    ink = Image.new("RGBA", (200, 140))
    ink.putalpha(room(0, 255, 0))
    ink.save(tmp_path / "lab.png")
    plan = tmp_path / "lab.toml"
    plan.write_text(f'drawing = {{ image = "lab.png", {scale}, origin = [-500, 250] }}\nlamp = {{ x = 300, y = 400 }}')
    assert is_the_room(khepera.load_arena(plan))
    assert khepera.evaluate("hand-written", arena=plan, trials=10).success > 0.7


def test_thin_slanted_and_round_walls_stay_whole_and_in_place(tmp_path):
    image = Image.new("L", (400, 400), 255)
    pen = ImageDraw.Draw(image)
    pen.ellipse((20, 20, 379, 379), outline=0)
    pen.line((120, 120, 200, 170), 0)
    pen.line((100, 250, 300, 250), 0)
    pen.point((300, 150), 0)
    arena = khepera.load_arena(ros_map(tmp_path, image, resolution=0.002, origin=[0, 0, 0]))
    assert len(arena.outline) < 100 and np.allclose(np.hypot(*(np.array(arena.outline) - 400).T), 358, atol=2.5)
    ink = (np.argwhere(np.asarray(image)[::-1].T == 0) + 0.5) * 2
    assert len(arena.blocks) == 3 and Geometry(arena).clearances(ink).max() < 2


def test_the_start_chooses_among_closed_areas(tmp_path):
    ros_map(tmp_path, room(outside=254))
    table = {"ros_map": str(tmp_path / "lab.yaml"), "start": {"x": -250, "y": 675, "heading": 0}}
    assert np.ptp(khepera.load_arena(table).outline, axis=0).tolist() == [90, 40]
    with pytest.raises(SettingsError, match="not on the floor"):
        khepera.load_arena(table | {"start": {"x": -5000, "y": 0, "heading": 0}})


@pytest.mark.parametrize(
    ("picture", "keys", "complaint"),
    [
        (room(), {"resolution": 0}, "resolution"),
        (room(), {"resolution": 5}, "in metres"),
        (room(), {"origin": [0, math.nan, 0]}, "origin"),
        (room(), {"mode": "fancy"}, "mode"),
        (room(), {"free_thresh": 0.9}, "free_thresh"),
        (room(), {"image": "gone.pgm"}, "Cannot read .*gone.pgm"),
        (room(), {"image": "lab.yaml"}, "no picture"),
        (room(paper=0), {}, "no free floor"),
        (Image.new("1", (6000, 5000)), {"name": "lab.png"}, "25,000,000 pixels"),
        (Image.fromarray(np.random.default_rng(0).random((900, 900)) > 0.1), {"name": "lab.png"}, "too much detail"),
    ],
)
def test_a_bad_map_is_refused_with_its_cause(tmp_path, picture, keys, complaint):
    with pytest.raises(SettingsError, match=complaint):
        khepera.load_arena(ros_map(tmp_path, picture, **keys))


def test_a_picture_needs_a_scale():
    for source in ("lab.png", {"drawing": {"image": "lab.png"}}):
        with pytest.raises(SettingsError, match="mm_per_pixel"):
            khepera.load_arena(source)
