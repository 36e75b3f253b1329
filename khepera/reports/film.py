"""Moving pictures: Gymnasium's frames, and an animation of trials."""

from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from matplotlib.patches import Circle
from PIL import Image

from khepera.errors import FileError
from khepera.evaluation.results import Evaluation
from khepera.files import PICTURE, PICTURE_CREATOR, FilePath, replacing
from khepera.reports.figures import ENDINGS, ORANGE, draw_arena, new_figure, plan_axes
from khepera.settings import Arena
from khepera.sim.world import World

_INCHES = 4.8  # 480 pixels; video encoders want a multiple of 16
_BODY = "#1b6ca8"
_ANIMATED_TRIALS, _MOST_FRAMES, _FRAME_MS = 10, 120, 80  # These keep a GIF near a megabyte and ten seconds.


class Film:
    """Pictures of what moves in an arena, which is itself drawn only once."""

    def __init__(self, arena: Arena | None) -> None:
        figure = new_figure(_INCHES, _INCHES)
        self._canvas, self.axes = FigureCanvasAgg(figure), plan_axes(figure)
        draw_arena(self.axes, arena) if arena else self.axes.set(xlim=(-4, 4), ylim=(-4, 4))
        self.axes.set_axis_off()
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(figure.bbox)

    def frame(self, artists: list[Artist]) -> np.ndarray:
        """(height, width, 3) bytes."""
        self._canvas.restore_region(self._background)
        for artist in artists:
            self.axes.draw_artist(self.axes.add_artist(artist))
            artist.remove()
        return np.array(self._canvas.buffer_rgba())[..., :3].copy()

    def robot(self, world: World | None, bearings: np.ndarray, closeness: np.ndarray) -> np.ndarray:
        """Each sensor has a ray, which grows as something comes near. A real robot, of unknown pose, faces up."""
        x, y, heading, radius = world.bodies[["x", "y", "heading", "radius"]][0] if world else (0, 0, np.pi / 2, 1)

        def ray(bearing: float, start: float, end: float, colour: str) -> Line2D:
            points = complex(x, y) + radius * np.array([start, end]) * np.exp(1j * (heading + bearing))
            return Line2D(points.real, points.imag, color=colour, lw=2)

        nears = zip(bearings, closeness.clip(0, 1), strict=True)
        rays = [ray(bearing, 1, 1.1 + 1.5 * near, ORANGE) for bearing, near in nears]
        return self.frame([*rays, Circle((x, y), radius, fc="white", ec=_BODY, lw=2), ray(0, 0, 1, _BODY)])


def save_animation(evaluation: Evaluation, path: FilePath) -> None:
    """A GIF of the first trials, all at once. They do not meet: each had the arena to itself."""
    if Path(path).suffix.lower() != ".gif":
        raise FileError(f"An animation is a GIF. End the name {path} in .gif.")
    film, paths, frames = Film(evaluation.arena), evaluation.trials.paths[:_ANIMATED_TRIALS], []
    longest = max(map(len, paths))
    for step in np.linspace(1, longest, min(longest, _MOST_FRAMES)).astype(int):
        artists: list[Artist] = []
        for trail, cause in zip(paths, evaluation.trials.causes, strict=False):
            artists.append(Line2D(*trail[:step].T, lw=1, color=ENDINGS[cause]))
            artists.append(Circle(trail[:step][-1], evaluation.radius, fc="white", ec=ENDINGS[cause], alpha=0.8))
        frames.append(Image.fromarray(film.frame(artists)).quantize(32))
    timing = {"duration": [_FRAME_MS] * (len(frames) - 1) + [1500], "loop": 0}
    with replacing(path, kind=PICTURE) as file:
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], comment=PICTURE_CREATOR, **timing)
