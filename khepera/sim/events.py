"""What changes in an arena during a run: its events, and the posts that wander."""

from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from khepera.errors import SettingsError
from khepera.settings.arena import Additions, Arena, Block, Event, Pose, Post, SunPatch, Wall, redrawn
from khepera.sim.geometry import Geometry

Thing = Wall | Block | Post | SunPatch
_KINDS = Additions.__struct_fields__  # the arena's lists of things that have names
_MEANDER = 0.5  # radians by which a post's heading drifts in a second
_BERTH = 5.0  # mm that it keeps from what it meets


def in_order(arena: Arena, radius: float) -> list[Event]:
    """The events by their times. Each is tried now, so that none fails in the middle of a run."""
    events = sorted(arena.events, key=lambda event: event.at)
    for event in events:
        try:
            geometry = Geometry(arena := after(event, arena))
            check_wanderers(arena.wanderers, geometry)
            if isinstance(event.carry, Pose):
                check_room(geometry, event.carry, radius)
        except SettingsError as error:
            raise SettingsError(f"The arena's event at {event.at:g} s cannot happen. {error}") from error
    return events


def check_room(geometry: Geometry, pose: Pose, radius: float) -> None:
    if not geometry.clearances([pose.x, pose.y])[0] > radius:
        raise SettingsError(
            f"A robot {2 * radius:g} mm wide does not fit at ({pose.x:g}, {pose.y:g}). Choose a place on open floor."
        )


def check_wanderers(posts: list[Post], geometry: Geometry) -> None:
    for post in posts:
        if geometry.clearances([post.x, post.y])[0] < post.radius:
            raise SettingsError(f"The post at ({post.x:g}, {post.y:g}) has no room to wander. Move it onto open floor.")


def after(event: Event, arena: Arena) -> Arena:
    changes: dict[str, Any]
    if event.add:
        changes = {kind: getattr(arena, kind) + getattr(event.add, kind) for kind in _KINDS}
    elif arena.lamp and "lamp" in (event.move, event.remove):  # One that goes out keeps its place, as the goal.
        lamp = arena.lamp
        changes = {"lamp": replace(lamp, x=event.to[0], y=event.to[1]) if event.to else replace(lamp, power=0.0)}
    elif event.remove is not None:
        gone = _named(event.remove, arena)
        changes = {kind: [thing for thing in getattr(arena, kind) if thing not in gone] for kind in _KINDS}
    elif event.move is not None:
        moved = _named(event.move, arena)
        shift = np.subtract(event.to or 0, np.mean([_middle(thing) for thing in moved], axis=0)).tolist()
        changes = {
            kind: [redrawn(thing, 1, *shift) if thing in moved else thing for thing in getattr(arena, kind)]
            for kind in _KINDS
        }
    else:
        changes = {key: new for key in ("lamp", "daylight", "room_light") if (new := getattr(event, key)) is not None}
    try:
        return Arena(**asdict(arena) | changes) if changes else arena
    except ValueError as error:
        raise SettingsError(f"It breaks a rule of arenas: {error}.") from error


def _named(name: str, arena: Arena) -> list[Thing]:
    things = [thing for kind in _KINDS for thing in getattr(arena, kind) if thing.name]
    if named := [thing for thing in things if thing.name == name]:
        return named
    names = sorted({thing.name for thing in things} | ({"lamp"} if arena.lamp else set()))
    choice = f"Choose from: {', '.join(names)}." if names else "Give a wall, block, post or sun patch that `name`."
    raise SettingsError(f"Nothing in the arena is named '{name}' at that time. {choice}")


def _middle(thing: Thing) -> np.ndarray:
    if isinstance(thing, Wall):
        return np.mean([thing.start, thing.end], axis=0)
    return np.array([thing.x, thing.y]) if isinstance(thing, Post) or not thing.outline else np.mean(thing.outline, 0)


def wander(
    posts: list[Post], bodies: np.ndarray, geometry: Geometry, seconds: float, random: np.random.Generator
) -> None:
    """Each robot has its own copies of the posts, which turn away from it as they do from a wall."""

    def room_at(places: np.ndarray) -> np.ndarray:
        to_robots = np.hypot(places[:, 0] - bodies["x"], places[:, 1] - bodies["y"]) - bodies["radius"]
        return np.minimum(geometry.clearances(places), to_robots)

    for post, poses in zip(posts, bodies["wanderers"].swapaxes(0, 1), strict=False):
        headings = poses[:, 2] + _MEANDER * np.sqrt(seconds) * random.standard_normal(len(poses))
        stride = min(post.speed * seconds, post.radius)  # A longer one could cross a wall.
        ahead = poses[:, :2] + stride * np.column_stack([np.cos(headings), np.sin(headings)])
        free = room_at(ahead) > np.minimum(room_at(poses[:, :2]), post.radius + _BERTH)
        poses[free, :2] = ahead[free]
        poses[:, 2] = np.where(free, headings, random.uniform(-np.pi, np.pi, len(poses)))
