"""A map and a run in ROS's formats."""

import numpy as np
import pytest
import yaml
from helpers import command, record
from PIL import Image
from rosbags.highlevel import AnyReader

import khepera
from khepera.errors import FileError
from khepera.sim.geometry import Geometry


def test_an_exported_map_loads_back_in_its_own_frame(policy, tmp_path):
    command("export", policy, "--out", out := tmp_path / "my: map.yaml")
    keys, arena_map = yaml.safe_load(out.read_text()), khepera.load_agent(policy).arena_map
    assert keys["resolution"] == pytest.approx(arena_map.grid.cell / 1000)
    assert set(np.unique(Image.open(tmp_path / keys["image"]))) == {0, 205, 254}
    loaded, plan = khepera.load_arena(out), arena_map.plan()
    assert np.abs(Geometry(loaded).clearances(np.array(plan.outline))).max() < 2 * arena_map.grid.cell
    assert (loaded.lamp.x, loaded.lamp.y) == pytest.approx((plan.lamp.x, plan.lamp.y))


@pytest.mark.parametrize("taken", ["map.pgm", "map.yaml"])
def test_a_map_is_not_written_beside_or_over_a_users_own(policy, tmp_path, taken):
    (tmp_path / taken).write_text("P5\nmine")
    with pytest.raises(FileError, match="left alone"):
        khepera.export(policy, tmp_path / "map.yaml")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["P5\nmine"]


def motion(stamped):
    shift, turn = stamped.transform.translation, stamped.transform.rotation
    return complex(shift.x, shift.y), complex(turn.w, turn.z) ** 2


def test_a_bag_puts_the_robot_and_what_it_senses_on_the_map(policy, tmp_path):
    log = khepera.load_log(record(tmp_path / "log", 500))
    assert "ROS 2 bag" in khepera.export(log, tmp_path / "run.mcap", policy=policy)
    topics = {}
    with AnyReader([tmp_path / "run.mcap"]) as bag:
        for connection, _, data in bag.messages():
            topics.setdefault(connection.topic, []).append(bag.deserialize(data, connection.msgtype))
    steps, (grid,), (mounts,) = topics["/khepera/step"], topics["/map"], topics["/tf_static"]
    assert [[step.prox3, step.left] for step in steps] == np.c_[log.proximity[:, 3], log.speeds[:, 0]].tolist()
    corner, cell = grid.info.origin.position, grid.info.resolution
    walls = (
        (np.argwhere(grid.data.reshape(grid.info.height, -1) == 100) + 0.5) @ [1j, 1] * cell + corner.x + 1j * corner.y
    )
    misses, strays = [], []
    for row, (step, tf) in enumerate(zip(steps, topics["/tf"], strict=True)):
        frames = {(one.header.frame_id, one.child_frame_id): motion(one) for one in tf.transforms}
        assert (("map", "odom") in frames) == np.isfinite(step.x)
        if np.isfinite(step.x):
            (shift, turn), (position, heading) = frames["map", "odom"], frames["odom", "base_link"]
            position, heading = shift + turn * position, turn * heading
            assert position == pytest.approx(complex(step.x, step.y) / 1000)
            particles = [complex(pose.position.x, pose.position.y) for pose in topics["/particles"][row].poses]
            strays.append(np.median(np.abs(np.array(particles) - position)))
            for mount in mounts.transforms:
                (place, facing), echo = motion(mount), topics[f"/{mount.child_frame_id}"][row]
                if echo.range < echo.max_range:
                    misses.append(np.abs(walls - position - heading * (place + facing * echo.range)).min())
    assert len(misses) > 50 and np.median(misses) < 0.012 and np.median(strays) < 0.05
    speeds = [message.twist.twist.linear.x for message in topics["/odom"]]
    assert np.mean(speeds) == pytest.approx(log.speeds.mean() * log.dialect.mm_per_second / 1000, rel=0.1)
