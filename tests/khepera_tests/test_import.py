import csv
import io

import numpy as np
import pytest
from helpers import command, edited, record

import khepera
from khepera.errors import FileError

ARRAYS = ("proximity", "light", "speeds", "marks", "gaps")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """A clean table, with a reading over 999 and times 100 ms apart."""
    folder = tmp_path_factory.mktemp("import")
    khepera.export(record(folder / "log", 12), folder / "csv")
    table = list(csv.DictReader((folder / "csv").read_text().splitlines()))
    for row in table:
        row["time"] = f"{int(row['step']) / 10:.1f}"
    table[3] |= {"prox2": "1023", "mark": "-1"}
    return table


def as_text(rows, separator=",", header=str, cell=lambda name, value: value, names=None):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    names = names or list(rows[0])
    writer.writerows([map(header, names), *([cell(name, row[name]) for name in names] for row in rows)])
    return text.getvalue()


def imported(tmp_path, content, **options):
    (tmp_path / "log").unlink(missing_ok=True)
    (tmp_path / "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    khepera.import_csv(tmp_path / "in.csv", tmp_path / "log", **options)
    return khepera.load_log(tmp_path / "log")


def without(rows, *dropped):
    return [name for name in rows[0] if name not in dropped]


def only(wanted, change):
    return lambda name, value: change(value) if name.startswith(wanted) else value


SPELLINGS = {
    "semicolons and decimal commas": lambda rows: as_text(rows, ";", cell=lambda _, value: value.replace(".", ",")),
    "quoted decimal commas": lambda rows: as_text(rows, cell=lambda _, value: value.replace(".", ",")),
    "spaces round the names": lambda rows: as_text(rows, header=lambda name: f" {name} "),
    "NumPy's header": lambda rows: "# " + as_text(rows, " "),
    "tabs": lambda rows: as_text(rows, "\t"),
    "spaces": lambda rows: as_text(rows, " ").replace(" ", "   "),
    "a byte-order mark and CR LF": lambda rows: "\ufeff" + as_text(rows).replace("\n", "\r\n"),
    "bare CR": lambda rows: as_text(rows).replace("\n", "\r"),
    "other letter case": lambda rows: as_text(rows, header=lambda name: f" {name.upper().replace('PROX', 'Prox ')} "),
    "units in the header": lambda rows: as_text(rows).replace("time", "Time (s)"),
    "other column order": lambda rows: as_text(rows, names=list(rows[0])[::-1]),
    "blank rows": lambda rows: as_text(rows).replace("\n", "\n\n,,,\n"),
    "a title": lambda rows: "Essai n°3; left, right\n\n".encode("cp1252") + as_text(rows).encode(),
    "no time": lambda rows: as_text(rows, names=without(rows, "time", "period", "step", "dialect", "gap")),
    "milliseconds": lambda rows: as_text(
        rows, cell=only("time", lambda s: float(s) * 1000), names=without(rows, "period")
    ),
    "clock times": lambda rows: as_text(rows, cell=only("time", lambda seconds: f"14:05:0{seconds}")),
    "whole numbers with decimals": lambda rows: as_text(rows, ";", cell=only("prox", lambda value: f"{value},000")),
    "a thousands separator": lambda rows: as_text(rows).replace(",1023,", ',"1,023",'),
    "blank marks": lambda rows: as_text(rows, cell=only("mark", lambda value: value.replace("0", ""))),
    "sensors from 1": lambda rows: as_text(
        rows, header=lambda n: f"{n[:-1]}{int(n[-1]) + 1}" if n[-1].isdigit() else n
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_log(rows, tmp_path, spelling):
    clean, other = imported(tmp_path, as_text(rows)), imported(tmp_path, SPELLINGS[spelling](rows))
    assert clean.proximity[3, 2] == 1023 and other.header.period == 0.1
    assert all(np.array_equal(getattr(clean, name), getattr(other, name)) for name in (*ARRAYS, "time"))


def test_other_names_are_mapped(rows, tmp_path):
    (tmp_path / "theirs.csv").write_text(as_text(rows).replace("prox", "IR_").replace("left,", "vL,"))
    arguments = ["import", tmp_path / "theirs.csv", "--out", tmp_path / "mapped"]
    assert "no column for prox0" in command(*arguments, expect=1).stderr
    command(*arguments, "--column", "prox=IR", "--column", "left=vL")
    mapped, clean = khepera.load_log(tmp_path / "mapped"), imported(tmp_path, as_text(rows))
    assert all(np.array_equal(getattr(clean, name), getattr(mapped, name)) for name in ARRAYS)


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("prox1", "n/a", "'n/a' is not a number"),
        ("light3", "", "the cell is empty"),
        ("left", "0.5", "0.5 is not a whole number"),
        ("prox0", "2000", "2000 is not a whole number from 0 to 1023"),
        ("time", "nan", "nan is no time"),
        ("period", "0.2", "0.2 differs from the first row"),
    ],
)
def test_a_doubtful_cell_is_named_by_row_and_column(rows, tmp_path, name, value, complaint):
    with pytest.raises(FileError, match=f"row 8, column '{name}': {complaint}"):
        imported(tmp_path, "A title\n" + as_text([*rows[:5], rows[5] | {name: value}, *rows[6:]]))
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda rows: as_text(rows).replace(".", ","), "row 2.*decimal commas"),
        (lambda rows: as_text(rows[::-1]), "Sort the rows"),
        (lambda rows: as_text(rows).replace("prox1", "prox0"), "both 'prox0'"),
        (lambda rows: as_text(rows).encode("utf-16"), "CSV UTF-8"),
        (lambda rows: as_text(rows).splitlines()[0], "no rows"),
        (lambda rows: "x" * 200_000, "not plain CSV"),
    ],
)
def test_a_doubtful_file_is_refused(rows, tmp_path, spoil, complaint):
    with pytest.raises(FileError, match=complaint):
        imported(tmp_path, spoil(rows))


def test_a_jump_in_time_is_a_gap(rows, tmp_path):
    log = imported(tmp_path, as_text(rows[:4] + rows[8:], names=without(rows, "step", "gap", "period")))
    assert np.flatnonzero(log.gaps).tolist() == [4]


@pytest.mark.parametrize("model", ["khepera1", "khepera3"])
def test_export_then_import_gives_the_same_policy_and_replays(tmp_path, model):
    original = record(tmp_path / "recorded", 1500, model=model)
    original = edited(original, tmp_path / "original", lambda records: records[500].update(gap="pause", mark=1))
    khepera.export(original, tmp_path / "out.csv")
    khepera.import_csv(tmp_path / "out.csv", tmp_path / "again")
    assert khepera.train(tmp_path / "again").fingerprint == khepera.train(original).fingerprint
    assert khepera.replay(tmp_path / "again").steps == 1500


def test_speeds_that_are_not_the_tasks_actions_train(tmp_path):
    foreign = {"task": {"actions": [[0.8, 0.8], [-0.5, 0.5], [0.5, -0.5], [0.4, 0.9], [0.9, 0.4]]}}
    khepera.export(record(tmp_path / "recorded", 4500, foreign), tmp_path / "out.csv")
    assert khepera.evaluate(khepera.train(khepera.import_csv(tmp_path / "out.csv", tmp_path / "log"))).success > 0.95
