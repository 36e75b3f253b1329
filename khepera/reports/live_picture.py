"""A robot as it is now, as an array of pixels."""

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from khepera.reports.figures import Film
from khepera.sim.world import World

_INCHES = 4.8  # 480 pixels; video encoders want a multiple of 16
_BLUE, _ORANGE = "#1b6ca8", "#d68910"


class LivePicture:
    """A simulated robot in its arena, or a real one alone, since its pose is unknown."""

    def __init__(self, world: World | None, bearings: np.ndarray) -> None:
        self._world, self._bearings, self._film = (
            world,
            bearings,
            Film(world.arena if world else None, _INCHES, _INCHES),
        )

    def pixels(self, closeness: np.ndarray) -> np.ndarray:
        """(height, width, 3) bytes. Each sensor has a ray, which grows as something comes near."""
        x, y, heading, radius = 0.0, 0.0, np.pi / 2, 1.0
        if self._world:
            x, y, heading, radius = (float(self._world.bodies[name][0]) for name in ("x", "y", "heading", "radius"))

        def ray(bearing: float, start: float, end: float, colour: str) -> Line2D:
            points = complex(x, y) + radius * np.array([start, end]) * np.exp(1j * (heading + bearing))
            return Line2D(points.real, points.imag, color=colour, lw=2)

        nears = zip(self._bearings, closeness.clip(0, 1), strict=True)
        rays = [ray(bearing, 1, 1.1 + 1.5 * near, _ORANGE) for bearing, near in nears]
        return self._film.frame([*rays, Circle((x, y), radius, fc="white", ec=_BLUE, lw=2), ray(0, 0, 1, _BLUE)])
