"""Gymnasium's frames."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from khepera.reports.figures import ORANGE, draw_arena, new_figure, plan_axes
from khepera.settings import Arena
from khepera.sim.world import World

_INCHES = 4.8  # 480 pixels; video encoders want a multiple of 16
_BODY = "#1b6ca8"


class Film:
    """Pictures of the robot in an arena, which is itself drawn only once."""

    def __init__(self, arena: Arena | None) -> None:
        figure = new_figure(_INCHES, _INCHES)
        self._canvas, self._axes = FigureCanvasAgg(figure), plan_axes(figure)
        draw_arena(self._axes, arena) if arena else self._axes.set(xlim=(-4, 4), ylim=(-4, 4))
        self._axes.set_axis_off()
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)

    def robot(self, world: World | None, bearings: np.ndarray, closeness: np.ndarray) -> np.ndarray:
        """Each sensor has a ray, which grows as something comes near. A real robot, of unknown pose, faces up."""
        x, y, heading, radius = world.bodies[["x", "y", "heading", "radius"]][0] if world else (0, 0, np.pi / 2, 1)

        def ray(bearing: float, start: float, end: float, colour: str) -> Line2D:
            points = complex(x, y) + radius * np.array([start, end]) * np.exp(1j * (heading + bearing))
            return Line2D(points.real, points.imag, color=colour, lw=2)

        nears = zip(bearings, closeness.clip(0, 1), strict=True)
        rays = [ray(bearing, 1, 1.1 + 1.5 * near, ORANGE) for bearing, near in nears]
        self._canvas.restore_region(self._background)
        for artist in (*rays, Circle((x, y), radius, fc="white", ec=_BODY, lw=2), ray(0, 0, 1, _BODY)):
            self._axes.draw_artist(self._axes.add_artist(artist))
            artist.remove()
        return np.array(self._canvas.buffer_rgba())[..., :3].copy()
