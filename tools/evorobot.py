"""Reads the sensor tables that S. Nolfi and colleagues sampled from a Khepera I for Evorobot."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

RADII = {"round": 27.0, "small": 12.5}  # of the sampled cylinders, in mm


class Table(NamedTuple):
    gaps: np.ndarray  # mm from the rim
    headings: np.ndarray  # radians that the robot has turned to the left of the object
    values: np.ndarray  # (gap, heading, sensor)


def read_table(path: Path) -> Table:
    header, *lines = path.read_text().splitlines()
    sensors, angles, count, first, step = map(int, header.split())
    values = np.loadtxt(lines, comments=["TURN", "END"]).reshape(count, angles, sensors)
    return Table(first + step * np.arange(count, dtype=float), np.arange(angles) * 2 * np.pi / angles, values)


def raw_light(values: np.ndarray) -> np.ndarray:
    """The table is inverted and rescaled. This way back is inferred, not documented."""
    return 500 * (1 - values / 1024)
