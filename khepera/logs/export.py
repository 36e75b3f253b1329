"""Writes a log as CSV."""

import csv

import numpy as np

from khepera.files import FilePath, replacing
from khepera.logs.reader import Log

_BATCH = 8192


def write_csv(log: Log, path: FilePath) -> None:
    columns = {
        "step": log.step,
        "time": log.time,
        **{f"prox{sensor}": values for sensor, values in enumerate(log.proximity.T)},
        **{f"light{sensor}": values for sensor, values in enumerate(log.light.T)},
        "left": log.speeds[:, 0],
        "right": log.speeds[:, 1],
        "period": np.broadcast_to(log.header.period, len(log)),
        "dialect": np.broadcast_to(log.dialect.name, len(log)),
        "mark": log.marks,
        "gap": log.gaps.view(np.int8),
        "override": log.overrides.view(np.int8),
    }
    if log.counters is not None:
        columns |= {"left_counter": log.counters[:, 0], "right_counter": log.counters[:, 1]}
    with replacing(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for start in range(0, len(log), _BATCH):
            batch = [values[start : start + _BATCH].tolist() for values in columns.values()]
            writer.writerows(zip(*batch, strict=True))
