"""Posts that wander about. Each robot has its own copies, which turn away from it as they do from a wall."""

import numpy as np

from khepera.errors import SettingsError
from khepera.settings.arena import Post
from khepera.sim.geometry import Geometry

_MEANDER = 0.5  # radians by which a post's heading drifts in a second
_BERTH = 5.0  # mm that it keeps from what it meets


def check_places(posts: list[Post], geometry: Geometry) -> None:
    for post in posts:
        if geometry.clearances(np.array([post.x, post.y]))[0] < post.radius:
            raise SettingsError(f"The post at ({post.x:g}, {post.y:g}) has no room to wander. Move it onto open floor.")


def wander(
    posts: list[Post], bodies: np.ndarray, geometry: Geometry, seconds: float, random: np.random.Generator
) -> None:
    for index, post in enumerate(posts):
        poses = bodies["wanderers"][:, index]
        headings = poses[:, 2] + _MEANDER * np.sqrt(seconds) * random.standard_normal(len(poses))
        stride = min(post.speed * seconds, post.radius)  # A longer one could cross a wall.
        ahead = poses[:, :2] + stride * np.column_stack([np.cos(headings), np.sin(headings)])
        room, room_ahead = (_room(places, bodies, geometry) for places in (poses[:, :2], ahead))
        free = room_ahead > np.minimum(room, post.radius + _BERTH)
        poses[free, :2] = ahead[free]
        poses[:, 2] = np.where(free, headings, random.uniform(-np.pi, np.pi, len(poses)))


def _room(places: np.ndarray, bodies: np.ndarray, geometry: Geometry) -> np.ndarray:
    to_robots = np.hypot(places[:, 0] - bodies["x"], places[:, 1] - bodies["y"]) - bodies["radius"]
    return np.minimum(geometry.clearances(places), to_robots)
