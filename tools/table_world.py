"""A world whose readings are looked up in the Evorobot tables, with none of the simulator's own sensor curves."""

from pathlib import Path

import numpy as np
from evorobot import RADII, Table, raw_light, read_table

from khepera.sim.world import World

_SHADOW = 34.0  # the light table's value facing away from the lamp
_FALLOFF = 1.82  # beyond the table's last row


def table_world(folder: Path) -> type[World]:
    tables = {thing: read_table(folder / f"{thing}.sam") for thing in ("wall", "light", *RADII)}

    class TableWorld(World):
        def sense(self) -> None:
            position = np.column_stack([self.bodies["x"], self.bodies["y"]])
            self.proximity[:] = self._random.normal(0.5, 4.5, self.proximity.shape).clip(0)
            for wall in self.walls:
                along = wall[2:] - wall[:2]
                share = ((position - wall[:2]) @ along / (along @ along)).clip(0, 1)
                self._see(tables["wall"], wall[:2] + share[:, None] * along - position, 0.0)
            to_lamp = self.lamp - position
            shaded = np.zeros(len(position), bool)
            for *centre, radius in self.posts:
                to_post = centre - position
                self._see(tables[min(RADII, key=lambda name: abs(RADII[name] - radius))], to_post, radius)
                share = ((to_post * to_lamp).sum(axis=1) / (to_lamp**2).sum(axis=1)).clip(0, 1)
                shaded |= np.linalg.norm(to_post - share[:, None] * to_lamp, axis=1) < radius
            values, gaps = self._look_up(tables["light"], to_lamp, 0.0)
            share = (np.minimum(tables["light"].gaps[-1] / gaps.clip(1), 1) ** _FALLOFF * ~shaded)[:, None]
            # What fading takes out of the table's own noise is put back.
            noise = self._random.normal(0, 10, values.shape) * np.sqrt(1 - share**2)
            self.light[:] = raw_light(_SHADOW + share * (values - _SHADOW) + noise).round()

        def _see(self, table: Table, offsets: np.ndarray, radius: float) -> None:
            values, gaps = self._look_up(table, offsets, radius)
            near = gaps < table.gaps[-1] + 1
            self.proximity[near] = np.maximum(self.proximity[near], values[near])

        def _look_up(self, table: Table, offsets: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
            gaps = np.hypot(*offsets.T) - radius - self.bodies["radius"]
            turned = self.bodies["heading"] - np.arctan2(offsets[:, 1], offsets[:, 0])
            row = ((gaps - table.gaps[0]) / (table.gaps[1] - table.gaps[0])).round().clip(0, len(table.gaps) - 1)
            column = (turned / table.headings[1]).round() % len(table.headings)
            return table.values[row.astype(int), column.astype(int)], gaps

    return TableWorld
