"""Results as CSV files."""

import csv
from collections.abc import Mapping, Sequence

from khepera.files import FilePath, Kind, replacing
from khepera.logs.spreadsheet import as_text_cell

RUNS = Kind("table of runs", "method,seed,success,", ".csv", is_stamped=True)
TRIALS = Kind("table of trials", "policy,trials,arrived,touched,timed_out,")


def write(rows: Sequence[Mapping[str, object]], path: FilePath, kind: Kind) -> None:
    with replacing(path, "w", kind=kind, newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in (rows[0], *(row.values() for row in rows)):
            writer.writerow(as_text_cell(value) if isinstance(value, str) else value for value in row)
