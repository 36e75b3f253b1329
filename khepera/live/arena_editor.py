"""The simulated table: its truth for the page to draw, and the changes that a person makes to it."""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from khepera.live.messages import Arrange, Refused
from khepera.reports.player import drawn_plan
from khepera.settings.arena import Additions, Arena, Block, Event, Pose, Wall
from khepera.sim.world import World

_BLOCK, _WIDEST_DOOR = 2.5, 12.0  # in radii of the robot
_DIRECTIONS, _SAMPLES = 36, 200  # across a doorway, and along each of those
_KINDS = ("walls", "blocks", "posts")  # in the order in which they are drawn


class ArenaEditor:
    def __init__(self, world: World) -> None:
        self._world, self._count = world, 0
        self._drawn: tuple[Arena | None, dict[str, Any]] = None, {}
        named = {kind: list(map(self._named, getattr(world.arena, kind))) for kind in _KINDS}
        world.set_arena(replace(world.arena, **named))

    def arrange(self, message: Arrange) -> None:
        world, (x, y) = self._world, message.at
        match message.action:
            case "move" if message.thing == "robot":
                event = Event(at=0, carry=Pose(x=x, y=y, heading=math.degrees(world.bodies["heading"][0])))
            case "move":
                event = Event(at=0, move=message.thing, to=message.at)
            case "remove":
                event = Event(at=0, remove=message.thing)
            case "block":
                block = Block(x=x, y=y, size=(_BLOCK * world.radius,) * 2)
                event = Event(at=0, add=Additions(blocks=[self._named(block)]))
            case "door":
                event = Event(at=0, add=Additions(walls=[self._named(self._door_through(complex(x, y)))]))
        world.apply(event)

    def plan(self) -> dict[str, Any]:
        """Without the posts that wander. `names` has one entry for each shape."""
        if (arena := self._world.arena) is not self._drawn[0]:
            still = replace(arena, posts=[post for post in arena.posts if not post.speed])
            names = [""] * (1 + len(arena.patches)) + [thing.name for kind in _KINDS for thing in getattr(still, kind)]
            self._drawn = arena, drawn_plan(still) | {"names": names}
        return self._drawn[1]

    def truth(self) -> dict[str, Any]:
        body, posts = self._world.bodies[0], self._world.arena.wanderers
        wanderers = [[*body["wanderers"][index, :2].tolist(), post.radius] for index, post in enumerate(posts)]
        return {"pose": [float(body[name]) for name in ("x", "y", "heading")], "wanderers": wanderers}

    def _named(self, thing: Any) -> Any:
        """An event needs a name to move or remove a thing by."""
        self._count += 1
        return replace(thing, name=thing.name or f"thing {self._count}")

    def _door_through(self, point: complex) -> Wall:
        """The shortest wall through the point that meets something at both ends."""
        lengths = np.linspace(0, _WIDEST_DOOR * self._world.radius, _SAMPLES)
        rays = point + np.outer(np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS), lengths)
        meets = self._world.geometry.clearances(np.dstack([rays.real, rays.imag])).reshape(rays.shape) < lengths[1]
        reaches = np.where(meets.any(axis=1), lengths[meets.argmax(axis=1)], np.inf)
        widths = reaches.reshape(2, -1).sum(axis=0)
        if not 0 < widths.min() < lengths[-1]:
            raise Refused("There is no doorway there. Click in the gap between two walls.")
        best = widths.argmin()
        start, end = (complex(rays[ray, meets[ray].argmax()]) for ray in (best, best + _DIRECTIONS // 2))
        return Wall(start=(start.real, start.imag), end=(end.real, end.imag))
