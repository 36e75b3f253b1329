"""A map and a run in ROS's formats, whose lengths are in metres."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from khepera.agents.places.agent import Kohonen
from khepera.errors import MissingExtra
from khepera.files import FilePath, Kind, check_output, replacing
from khepera.logs.export import mcap_columns, mcap_stamps, mcap_writer
from khepera.logs.reader import Log, rows_of
from khepera.navigation.map import ArenaMap, readings_of, senses_of
from khepera.perception.senses import Cues
from khepera.reports.following import reasoning_on
from learning.slam.occupancy_grid import GUESSED, WALL

_YAML = Kind("exported ROS map", "", ".yaml .yml", seal=b"# A map for ROS. %s")
_PGM = Kind("picture of a ROS map", "P5\n# Written by `khepera export`", ".pgm", is_stamped=True)
_TYPES = {  # by topic, without any sensor's number
    "/map": "nav_msgs/msg/OccupancyGrid",
    "/tf_static": "tf2_msgs/msg/TFMessage",
    "/tf": "tf2_msgs/msg/TFMessage",
    "/khepera/step": "khepera_msgs/msg/Step",
    "/prox": "sensor_msgs/msg/Range",
    "/odom": "nav_msgs/msg/Odometry",
    "/particles": "geometry_msgs/msg/PoseArray",
}
_INFRARED, _CONE = 1, math.radians(30)  # The cone is nominal: a map's model of the beam has none.
_UP = 0.0, -(0.5**0.5), 0.0, 0.5**0.5  # Particles have no heading, so their arrows point at the ceiling.
_FOREVER = {"sec": 9223372036, "nsec": 854775807}
# Reliable and transient local, so that a viewer which starts late still gets the one message.
_LATCHED = {"history": 1, "depth": 1, "reliability": 1, "durability": 1, "liveliness": 1}
_TIMELESS = dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), _FOREVER)
_QOS = json.dumps([_LATCHED | _TIMELESS | {"avoid_ros_namespace_conventions": False}])


def _cells(arena_map: ArenaMap, free: int, occupied: int, unknown: int) -> tuple[np.ndarray, complex]:
    """By y and then x, and the lower left corner of the first, in mm."""
    grid = arena_map.grid
    cells = np.select([grid.ground >= GUESSED, grid.ground == WALL], [free, occupied], unknown)
    return cells.T, grid.origin - grid.cell / 2 * (1 + 1j)


def write_map(arena_map: ArenaMap, path: FilePath, comments: list[str]) -> Path:
    """For map_server. Returns the picture's path."""
    picture, lamp = Path(path).with_suffix(".pgm"), arena_map.plan().lamp
    shades, corner = _cells(arena_map, free=254, occupied=0, unknown=205)
    keys = {
        "image": picture.name,
        "mode": "trinary",
        "resolution": round(arena_map.grid.cell / 1000, 9),
        "origin": [round(corner.real / 1000, 6), round(corner.imag / 1000, 6), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    } | ({} if lamp is None else {"lamp": [lamp.x / 1000, lamp.y / 1000]})
    text = yaml.safe_dump(keys, default_flow_style=None, sort_keys=False, allow_unicode=True)
    check_output(path, _YAML)  # Neither is written unless both can be.
    with replacing(picture, kind=_PGM) as file:
        file.write(b"P5\n# Written by `khepera export`\n%d %d\n255\n" % shades.T.shape)
        file.write(shades[::-1].astype(np.uint8).tobytes())
    with replacing(path, kind=_YAML) as file:
        file.write(_YAML.sealed((text + "".join(f"{line}\n" for line in comments)).encode()))
    return picture


def write_bag(agent: Kohonen, log: Log, poses: np.ndarray, path: FilePath) -> None:
    """`poses` has x, y and heading on the agent's map for each step, or NaN where the robot was lost."""
    try:
        from rosbags.typesys import Stores, get_types_from_msg, get_typestore
    except ImportError as error:
        raise MissingExtra("rosbags") from error
    columns = mcap_columns(log) | dict(zip(("x", "y", "heading"), poses.T, strict=True))
    kinds = {np.dtype(float).kind: "float64", np.dtype(object).kind: "string"}
    step = "\n".join(f"{kinds.get(values.dtype.kind, 'int64')} {name}" for name, values in columns.items())
    types = get_typestore(Stores.ROS2_HUMBLE)
    types.register(get_types_from_msg(step, _TYPES["/khepera/step"]))
    channels: dict[str, int] = {}
    with mcap_writer(log, path, profile="ros2") as writer:
        for stamp, topics in _messages(agent, log, rows_of(columns.values())):
            for topic, fields in topics.items():
                kind = _TYPES[topic.rstrip("0123456789")]
                if topic not in channels:
                    definition, _ = types.generate_msgdef(kind, ros_version=2)
                    schema = writer.register_schema(kind, "ros2msg", definition.encode())
                    qos = _QOS if topic in ("/map", "/tf_static") else ""
                    channels[topic] = writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": qos})
                data = types.serialize_cdr(_built(types, kind, fields), kind)
                writer.add_message(channels[topic], stamp, bytes(data), stamp)


def _built(types: Any, kind: str, fields: tuple) -> Any:
    """A message from a tuple of its fields. One inside it is a tuple too, and several are a list."""
    values = list(fields)
    for at, (_, (_, inner)) in enumerate(types.fielddefs[kind][1]):
        if isinstance(values[at], tuple):
            values[at] = _built(types, inner, values[at])
        elif isinstance(values[at], list):
            values[at] = [_built(types, inner[0][1], one) for one in values[at]]
    return types.types[kind](*values)


def _messages(agent: Kohonen, log: Log, rows: Iterator[tuple]) -> Iterator[tuple[int, dict[str, tuple]]]:
    """Each step's time, and its messages by topic. The frames are those of REP 105, with one for each sensor."""
    arena_map, calibration, period = agent.mapped("give poses"), agent.metadata.calibration, log.header.period
    ring, closeness = arena_map.ring, Cues(senses_of(log, calibration)).closeness
    rim = min(ring.radius, ring.nearest)
    ranges = readings_of(log, closeness, calibration, arena_map.facts.gauges).ranges
    ranges = np.where(ranges < ring.farthest, ranges - rim, np.inf) / 1000
    beam = _INFRARED, _CONE, (ring.nearest - rim) / 1000, (ring.farthest - rim) / 1000
    drove = log.header.policy == agent.policy.fingerprint
    guesses, odometry = reasoning_on(arena_map, agent, log, drove).guesses, agent.odometry_of(log)
    for row, (stamp, step) in enumerate(zip(mcap_stamps(log).tolist(), rows, strict=True)):
        time = divmod(stamp, 10**9)
        topics = ({} if row else _lasting(arena_map, rim, time)) | {"/khepera/step": step}
        topics |= {f"/prox{at}": ((time, f"prox{at}"), *beam, metres) for at, metres in enumerate(ranges[row])}
        topics |= _placed(time, step[-3:], odometry[row], odometry[max(row - 1, 0)], period)
        if guesses is not None and row < len(guesses):
            points = guesses[row, ::2] + 1j * guesses[row, 1::2]
            topics["/particles"] = (time, "map"), [(_metres(one), _UP) for one in points[np.isfinite(points)].tolist()]
        yield stamp, topics


def _lasting(arena_map: ArenaMap, rim: float, time: tuple) -> dict[str, tuple]:
    cells, corner = _cells(arena_map, free=0, occupied=100, unknown=-1)
    about = time, arena_map.grid.cell / 1000, *cells.T.shape, _pose(corner, 0.0)
    places = enumerate(rim * np.exp(1j * arena_map.ring.bearings))
    mounts = [((time, "base_link"), f"prox{sensor}", _pose(place, np.angle(place))) for sensor, place in places]
    return {"/map": ((time, "map"), about, cells.astype(np.int8).ravel()), "/tf_static": (mounts,)}


def _placed(time: tuple, on_map: tuple, odometry: np.ndarray, before: np.ndarray, period: float) -> dict[str, tuple]:
    position, heading = complex(*odometry[:2]), odometry[2]
    speed = ((position - complex(*before[:2])) * np.exp(-1j * heading)).real / period
    twist = _metres(speed), (0.0, 0.0, math.remainder(heading - before[2], math.tau) / period)
    pose, covariance = _pose(position, heading), np.zeros(36)
    transforms = [((time, "odom"), "base_link", pose)]
    if np.isfinite(on_map).all():
        turn = on_map[2] - heading
        transforms += [((time, "map"), "odom", _pose(complex(*on_map[:2]) - position * np.exp(1j * turn), turn))]
    return {"/odom": ((time, "odom"), "base_link", (pose, covariance), (twist, covariance)), "/tf": (transforms,)}


def _metres(mm: complex) -> tuple:
    return mm.real / 1000, mm.imag / 1000, 0.0


def _pose(position: complex, heading: float) -> tuple:
    """A transform has the same fields."""
    return _metres(position), (0.0, 0.0, math.sin(heading / 2), math.cos(heading / 2))
