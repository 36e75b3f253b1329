"""Lays an arena's plan over a learned map, so that points of the one can be found on the other."""

import numpy as np
from scipy import ndimage, optimize

from khepera.errors import TrainingError
from khepera.navigation.map import ArenaMap
from khepera.settings import Arena
from learning.slam.occupancy_grid import GUESSED

_ANGLES, _REFINED = 120, 6  # turns of the plan that are tried, and how many of the best are then fitted closely
_WORST_SCALE = 0.06  # No log shows the wheels' true size, so a map may be larger or smaller by this share.
_MOST_FLOOR = 1.15  # times the plan's. A small plan may fit the walls of one part of a larger arena.
# Lengths are in wheel bases.
_MISSED = 0.8  # A wall that is further from its place in the plan counts as absent.
_WORST_FIT, _TIE = 0.3, 0.02  # mean misfits: of a plan of another arena, and between two fits that are as good
_IN_PLACE = 0.06  # by which a plan in the map's own frame may fit worse than at its best

Overlay = tuple[complex, complex]  # The point p of the plan is at a * p + b on the map.


def overlay_of(arena_map: ArenaMap, plan: Arena, base: float) -> Overlay:
    """The walls fix the plan's position. Where they look alike from several sides, the light decides.

    A plan that fits where it lies is in the map's own frame, and stays there.
    """
    grid = arena_map.grid
    floor, corners = grid.ground >= GUESSED, np.array(plan.corners) @ [1, 1j]
    rim = _along(corners, np.roll(corners, 1), base / 2)
    solids = [complex(post.x, post.y) for post in plan.posts]
    for block in plan.blocks:
        solids += [complex(*corner) for corner in block.outline or [(block.x or 0, block.y or 0)]]
    ends = np.array([[complex(*wall.start), complex(*wall.end)] for wall in plan.walls]).reshape(-1, 2)
    inside = np.concatenate([solids, _along(ends[:, 0], ends[:, 1], base / 2)])
    spots, light = grid.points[floor][::20], grid.light[floor][::20]
    light = light / np.hypot(np.abs(light), 2)  # Noise alone has a strength of about 1.
    middle = grid.points[ndimage.binary_fill_holes(grid.ground > 0)].mean()

    def laid(guess: np.ndarray) -> Overlay:
        a = (1 + _WORST_SCALE * np.tanh(guess[3])) * np.exp(1j * guess[0])
        return a, middle + base * complex(guess[1], guess[2]) - a * _centroid(corners)

    def misfits(a: complex, b: complex) -> tuple[float, float]:
        """Of the outer walls, and of all else."""
        points = (a * np.concatenate([rim, inside]) + b - grid.origin) / grid.cell
        gaps = ndimage.map_coordinates(grid.clearance, [points.real, points.imag], order=1, mode="nearest") / base
        others = gaps[len(rim) :].clip(0, _MISSED).sum() / len(rim)
        if plan.lamp:
            towards = a * complex(plan.lamp.x, plan.lamp.y) + b - spots
            others -= _MISSED / 2 * np.mean((light * np.exp(-1j * np.angle(towards))).real)
        return np.abs(gaps[: len(rim)]).clip(max=_MISSED).mean(), others

    def cost(guess: np.ndarray) -> float:
        return sum(misfits(*laid(guess)))

    guesses = np.outer(np.arange(_ANGLES), [2 * np.pi / _ANGLES, 0, 0, 0])
    costs = np.array([cost(guess) for guess in guesses])
    dips = [at for at in costs.argsort() if costs[at] <= min(costs[at - 1], costs[(at + 1) % _ANGLES])]
    simplex = np.vstack([np.zeros(4), np.diag([0.03, 0.3, 0.3, 0.3])])
    options = [{"initial_simplex": guesses[at] + simplex, "xatol": 0.01} for at in dips[:_REFINED]]
    fits = [optimize.minimize(cost, np.zeros(4), method="Nelder-Mead", options=option) for option in options]
    best, *rivals = sorted(fits, key=lambda fit: fit.fun)
    planned = abs(_triangles(laid(best.x)[0] * corners).sum())
    if misfits(*laid(best.x))[0] > _WORST_FIT or grid.area > _MOST_FLOOR * planned:
        raise TrainingError(
            "The outer walls on the robot's map are not those of this arena, so the places cannot be found. "
            "Give --arena a file of the arena that was mapped"
            + ", or name the places with the digit keys" * bool(plan.route)
            + "."
        )
    if sum(misfits(1, 0)) < best.fun + _IN_PLACE:
        return 1, 0
    places = np.array([complex(place.x, place.y) for place in plan.route.places]) if plan.route else corners
    for rival in rivals:
        moved = np.abs(np.polyval(np.subtract(laid(rival.x), laid(best.x)), places)).max()
        if rival.fun < best.fun + _TIE and moved > base:
            raise TrainingError(
                "The arena looks the same from two sides, so the robot cannot tell its places apart. "
                "Put a lamp or a block off its middle, and add that to the arena's file."
            )
    return laid(best.x)


def _triangles(corners: np.ndarray) -> np.ndarray:
    """The signed area between each side and the origin."""
    return (np.roll(corners, 1).conj() * corners).imag / 2


def _centroid(corners: np.ndarray) -> complex:
    areas = _triangles(corners)
    return np.sum((corners + np.roll(corners, 1)) * areas) / (3 * areas.sum())


def _along(starts: np.ndarray, ends: np.ndarray, step: float) -> np.ndarray:
    """Points on these segments, about `step` apart."""
    parts = [np.linspace(a, b, 2 + round(abs(b - a) / step)) for a, b in zip(starts, ends, strict=True)]
    return np.concatenate([np.zeros(0, complex), *parts])
