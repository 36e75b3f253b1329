"""A map and a run in ROS's formats, whose lengths are in metres."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from khepera.errors import MissingExtra
from khepera.files import FilePath, Kind, check_output, replacing
from khepera.logs.export import mcap_columns, mcap_stamps, mcap_writer
from khepera.logs.reader import Log, rows_of

FREE, OCCUPIED, UNKNOWN = 0, 100, -1

_YAML = Kind("exported ROS map", "", ".yaml .yml", seal=b"# A map for ROS. %s")
_PGM = Kind("picture of a ROS map", "P5\n# Written by `khepera export`", ".pgm", is_stamped=True)
_STEP = "khepera_msgs/msg/Step"
_CONE = math.radians(30)  # Nominal: a map's model of the beam is no cone.
_FOREVER = {"sec": 9223372036, "nsec": 854775807}
# Reliable and transient local, so that a viewer which starts late still gets the one message.
_LATCHED = {"history": 1, "depth": 1, "reliability": 1, "durability": 1, "liveliness": 1}
_TIMELESS = dict.fromkeys(("deadline", "lifespan", "liveliness_lease_duration"), _FOREVER)
_QOS = json.dumps([_LATCHED | _TIMELESS | {"avoid_ros_namespace_conventions": False}])


class Grid(NamedTuple):
    """Lengths here and in `Estimates` are still in mm."""

    cells: np.ndarray  # FREE, OCCUPIED or UNKNOWN, by x and then y
    cell: float
    corner: complex  # the lower left one of the first cell


class Estimates(NamedTuple):
    """What a policy makes of each step of a log."""

    poses: np.ndarray  # x, y and heading on the map; NaN where it was lost
    odometry: np.ndarray  # the same by the wheels alone
    ranges: np.ndarray  # from each sensor; infinite where it sees nothing
    range_limits: tuple[float, float]
    sensors: np.ndarray  # complex: where each is on the robot. It looks straight outwards.
    particles: np.ndarray  # complex; it may have fewer rows


def write_map(grid: Grid, path: FilePath, lamp: complex | None, comments: list[str]) -> Path:
    """For map_server. Returns the picture's path."""
    picture = Path(path).with_suffix(".pgm")
    keys = {
        "image": picture.name,
        "mode": "trinary",
        "resolution": round(grid.cell / 1000, 9),
        "origin": [round(grid.corner.real / 1000, 6), round(grid.corner.imag / 1000, 6), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.196,
    } | ({} if lamp is None else {"lamp": [lamp.real / 1000, lamp.imag / 1000]})
    text = yaml.safe_dump(keys, default_flow_style=None, sort_keys=False, allow_unicode=True)
    shades = np.select([grid.cells == FREE, grid.cells == OCCUPIED], [254, 0], 205).astype(np.uint8)
    check_output(path, _YAML)  # Neither is written unless both can be.
    with replacing(picture, kind=_PGM) as file:
        file.write(b"P5\n# Written by `khepera export`\n%d %d\n255\n" % shades.shape + shades.T[::-1].tobytes())
    with replacing(path, kind=_YAML) as file:
        file.write(_YAML.sealed((text + "".join(f"{line}\n" for line in comments)).encode()))
    return picture


def write_bag(log: Log, path: FilePath, grid: Grid, estimates: Estimates) -> None:
    messages = _Messages(log, estimates)
    with mcap_writer(log, path, profile="ros2") as writer:
        channels: dict[str, int] = {}
        for stamp, topic, message in messages.all(grid):
            kind = message.__msgtype__
            if topic not in channels:
                definition, _ = messages.types.generate_msgdef(kind, ros_version=2)
                schema = writer.register_schema(kind, "ros2msg", definition.encode())
                qos = _QOS if topic in ("/map", "/tf_static") else ""
                channels[topic] = writer.register_channel(topic, "cdr", schema, {"offered_qos_profiles": qos})
            writer.add_message(channels[topic], stamp, bytes(messages.types.serialize_cdr(message, kind)), stamp)


class _Messages:
    """The frames are those of REP 105: map, odom and base_link, with one more for each sensor."""

    def __init__(self, log: Log, estimates: Estimates) -> None:
        try:
            from rosbags.typesys import Stores, get_types_from_msg, get_typestore
        except ImportError as error:
            raise MissingExtra("rosbags") from error
        self._log, self._estimates = log, estimates
        x, y, heading = estimates.poses.T
        self._columns = mcap_columns(log) | {"x": x, "y": y, "heading": heading}
        kinds = {np.dtype(float).kind: "float64", np.dtype(object).kind: "string"}
        fields = (f"{kinds.get(values.dtype.kind, 'int64')} {name}" for name, values in self._columns.items())
        self.types: Any = get_typestore(Stores.ROS2_HUMBLE)
        self.types.register(get_types_from_msg("\n".join(fields), _STEP))

    def all(self, grid: Grid) -> Iterator[tuple[int, str, Any]]:
        stamps = mcap_stamps(self._log).tolist()
        for row, (stamp, values) in enumerate(zip(stamps, rows_of(self._columns.values()), strict=True)):
            self._time = self._new("builtin_interfaces/Time", *divmod(stamp, 10**9))
            topics = {} if row else self._lasting(grid)
            topics |= {"/khepera/step": self.types.types[_STEP](*values)} | self._sensed(row) | self._placed(row)
            yield from ((stamp, topic, message) for topic, message in topics.items())

    def _lasting(self, grid: Grid) -> dict[str, Any]:
        about = self._new(
            "nav_msgs/MapMetaData", self._time, grid.cell / 1000, *grid.cells.shape, self._pose(grid.corner)
        )
        cells = grid.cells.T.astype(np.int8).ravel()
        mounts = [
            self._transform("base_link", f"prox{sensor}", place, np.angle(place))
            for sensor, place in enumerate(self._estimates.sensors)
        ]
        return {
            "/map": self._new("nav_msgs/OccupancyGrid", self._header("map"), about, cells),
            "/tf_static": self._new("tf2_msgs/TFMessage", mounts),
        }

    def _sensed(self, row: int) -> dict[str, Any]:
        infrared, limits = 1, np.divide(self._estimates.range_limits, 1000)
        return {
            f"/prox{at}": self._new("sensor_msgs/Range", self._header(f"prox{at}"), infrared, _CONE, *limits, mm / 1000)
            for at, mm in enumerate(self._estimates.ranges[row])
        }

    def _placed(self, row: int) -> dict[str, Any]:
        estimates = self._estimates
        (x, y, heading), before = estimates.odometry[row], estimates.odometry[max(row - 1, 0)]
        position, period = complex(x, y), self._log.header.period
        speed = ((position - complex(*before[:2])) * np.exp(-1j * heading)).real / period
        spin = self._new("geometry_msgs/Vector3", 0.0, 0.0, math.remainder(heading - before[2], math.tau) / period)
        twist = self._new("geometry_msgs/Twist", self._point(speed, "Vector3"), spin)
        odometry = self._new(
            "nav_msgs/Odometry",
            self._header("odom"),
            "base_link",
            self._new("geometry_msgs/PoseWithCovariance", self._pose(position, heading), np.zeros(36)),
            self._new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )
        transforms = [self._transform("odom", "base_link", position, heading)]
        if np.isfinite(pose := estimates.poses[row]).all():
            turn = pose[2] - heading
            transforms += [self._transform("map", "odom", complex(*pose[:2]) - position * np.exp(1j * turn), turn)]
        topics = {"/odom": odometry, "/tf": self._new("tf2_msgs/TFMessage", transforms)}
        if row < len(estimates.particles):
            # They have no heading, so their arrows point at the ceiling.
            up = self._new("geometry_msgs/Quaternion", 0.0, -(0.5**0.5), 0.0, 0.5**0.5)
            points = estimates.particles[row][np.isfinite(estimates.particles[row])]
            poses = [self._new("geometry_msgs/Pose", self._point(point), up) for point in points.tolist()]
            topics["/particles"] = self._new("geometry_msgs/PoseArray", self._header("map"), poses)
        return topics

    def _new(self, kind: str, *fields: object) -> Any:
        return self.types.types[kind.replace("/", "/msg/")](*fields)

    def _header(self, frame: str) -> Any:
        return self._new("std_msgs/Header", self._time, frame)

    def _point(self, mm: complex, kind: str = "Point") -> Any:
        return self._new(f"geometry_msgs/{kind}", mm.real / 1000, mm.imag / 1000, 0.0)

    def _yaw(self, angle: float) -> Any:
        return self._new("geometry_msgs/Quaternion", 0.0, 0.0, math.sin(angle / 2), math.cos(angle / 2))

    def _pose(self, position: complex, heading: float = 0.0) -> Any:
        return self._new("geometry_msgs/Pose", self._point(position), self._yaw(heading))

    def _transform(self, parent: str, child: str, shift: complex, turn: float) -> Any:
        transform = self._new("geometry_msgs/Transform", self._point(shift, "Vector3"), self._yaw(turn))
        return self._new("geometry_msgs/TransformStamped", self._header(parent), child, transform)
