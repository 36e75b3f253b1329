"""The map in characters, with the robot's belief on it, for the live view."""

import numpy as np

from khepera.navigation.localiser import Localiser
from khepera.navigation.map import ArenaMap
from learning.slam.occupancy_grid import WALL, cells_of

_ROWS, _MOST_COLUMNS = 12, 60  # A character is two square dots, one above the other.
_DOTS = " ▄▀█"  # neither, the lower, the upper, both
_DOTS_DRAWN = 128
_ARROWS = "→↗↑↖←↙↓↘"


class TextPlan:
    def __init__(self, arena_map: ArenaMap) -> None:
        walls = arena_map.grid.points[arena_map.grid.ground == WALL]
        self._corner = walls.real.min() + 1j * walls.imag.min()
        width, height = np.ptp(walls.real), np.ptp(walls.imag)
        self._dot = max(height / (2 * _ROWS - 1), width / (_MOST_COLUMNS - 1))
        self._shape = round(width / self._dot) + 1, 2 * _ROWS
        dots = np.zeros(self._shape, int)
        dots[self._dots_at(walls)] = 1
        self._characters = np.array(list(_DOTS))[dots[:, ::2] + 2 * dots[:, 1::2]]
        marks = [(point, name[0]) for name, point in arena_map.facts.names.items()]
        for point, character in marks + ([(arena_map.facts.lamp, "*")] if arena_map.facts.lamp else []):
            self._put(self._characters, np.array([complex(*point)]), character if character.isalnum() else "*")

    def lines(self, here: Localiser | None) -> list[str]:
        """Dots are where the robot may be, and an arrow is where it most likely is."""
        characters = self._characters.copy()
        if here and here.belief.length:
            self._put(characters, here.samples(_DOTS_DRAWN), "·")
        if here and here.margin > 1:
            self._put(characters, np.array([here.position]), _ARROWS[round(here.heading / (np.pi / 4)) % 8])
        return [line for row in characters.T[::-1] if (line := "".join(row).rstrip())]

    def _dots_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cells_of(points - self._corner, self._dot, self._shape)

    def _put(self, characters: np.ndarray, points: np.ndarray, character: str) -> None:
        columns, rows = self._dots_at(points)
        characters[columns, rows // 2] = character
