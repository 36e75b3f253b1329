import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import WINDOWS, edited, record

import khepera
from khepera.errors import FileError


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return record(tmp_path_factory.mktemp("logs") / "short", 5)


def test_a_log_cut_at_any_byte_keeps_its_whole_steps(short, tmp_path):
    content, cut = short.read_bytes(), tmp_path / "cut"
    for length in range(content.index(b"\n") + 1, len(content), 7):
        cut.write_bytes(content[:length])
        assert len(khepera.load_log(cut)) == content[: length + 1].count(b"\n") - 1


def test_zeros_left_by_a_power_cut_are_dropped(short, tmp_path):
    (tmp_path / "cut").write_bytes(short.read_bytes()[:-20] + bytes(4096))
    assert len(khepera.load_log(tmp_path / "cut")) == 4


def test_a_log_saved_by_a_windows_editor_opens(short, tmp_path):
    (tmp_path / "saved.txt").write_bytes(b"\xef\xbb\xbf" + short.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert np.array_equal(khepera.load_log(tmp_path / "saved.txt").light, khepera.load_log(short).light)


@pytest.mark.parametrize("damage", [{"prox": [1, 2]}, {"left": "fast"}, {"light": [-1] * 8}])
def test_a_damaged_line_is_named_and_the_advice_works(short, tmp_path, damage):
    broken = edited(short, tmp_path / "broken", lambda records: records[3].update(damage))
    with pytest.raises(FileError, match=r"damaged at line 4.*Delete that line"):
        khepera.load_log(broken)
    mended = khepera.load_log(edited(broken, tmp_path / "mended", lambda records: records.pop(3)))
    assert mended.gaps.tolist() == [False, False, True, False]


def test_a_newer_format_is_refused_by_name(short, tmp_path):
    newer = edited(short, tmp_path / "newer", lambda records: records[0].update(version=99, robot=None))
    with pytest.raises(FileError, match="format version 99"):
        khepera.load_log(newer)


@pytest.mark.parametrize(("content", "complaint"), [(b"", "is empty"), (b"a,b\n1,2\n", "not a khepera log")])
def test_other_files_are_not_taken_for_logs(tmp_path, content, complaint):
    (tmp_path / "other.log").write_bytes(content)
    with pytest.raises(FileError, match=complaint):
        khepera.load_log(tmp_path / "other.log")


def test_nothing_overwrites_a_log(short, log, tmp_path):
    before = short.read_bytes()
    # Windows lets few users make symbolic links.
    (Path.hardlink_to if WINDOWS else Path.symlink_to)(tmp_path / "link", short)
    for write in (
        lambda out: record(out, 5),
        lambda out: khepera.train(log, out),
        lambda out: khepera.export(log, out),
    ):
        for out in (short, tmp_path / "link"):
            with pytest.raises(FileError, match="never overwritten"):
                write(out)
    assert short.read_bytes() == before


def test_export_has_a_complete_row_for_each_step(short, tmp_path):
    marked = edited(short, tmp_path / "marked", lambda records: records[2].update(mark=-1, gap="pause"))
    khepera.export(marked, tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    log = khepera.load_log(marked)
    assert all(all(row.values()) for row in rows)
    assert [[int(row[f"prox{i}"]) for i in range(8)] for row in rows] == log.proximity.tolist()
    assert [[int(row[f"light{i}"]) for i in range(8)] for row in rows] == log.light.tolist()
    assert [[int(row["left"]), int(row["right"])] for row in rows] == log.speeds.tolist()
    assert [rows[1][name] for name in ("step", "period", "dialect", "mark", "gap")] == [
        "1",
        "0.1",
        "khepera",
        "-1",
        "1",
    ]


def test_only_a_policy_replaces_a_policy(log, policy):
    with pytest.raises(FileError, match="is a policy"):
        khepera.export(log, policy, "csv")


def test_named_places_are_read_and_survive_export_and_import(short, tmp_path):
    def name_places(records):
        records[2]["place"], records[5]["place"] = "Dock, north", "=1+1"

    assert khepera.load_log(short).places == {}
    named = edited(short, tmp_path / "named", name_places)
    assert khepera.load_log(named).first(4).places == {1: "Dock, north"}
    khepera.export(named, tmp_path / "out.csv")
    assert ",'=1+1\n" in (tmp_path / "out.csv").read_text()
    khepera.import_csv(tmp_path / "out.csv", tmp_path / "again")
    assert khepera.load_log(tmp_path / "again").places == {1: "Dock, north", 4: "=1+1"}


@pytest.mark.parametrize(
    ("line", "damage", "complaint"),
    [
        (2, {"right": -128}, r"line 3.*\$.right"),
        (2, {"prox": [1024] * 8}, r"line 3.*\$.prox"),
        (2, {"time": -1e300}, r"line 3.*\$.time"),
        (0, {"created": "last Tuesday"}, "header.*`created` must be a date"),
    ],
)
def test_what_no_robot_could_have_logged_is_refused_on_reading(short, tmp_path, line, damage, complaint):
    broken = edited(short, tmp_path / "broken", lambda records: records[line].update(damage))
    for read in (khepera.load_log, khepera.replay):
        with pytest.raises(FileError, match=complaint):
            read(broken)


def test_times_that_mcap_cannot_hold_are_refused(short, tmp_path):
    early = edited(short, tmp_path / "early", lambda records: records[0].update(created="0001-01-01T00:00:00"))
    with pytest.raises(FileError, match="from 1970 to 2262"):
        khepera.export(early, tmp_path / "out.mcap")


def test_two_logs_in_one_file_are_to_be_split(short, tmp_path):
    (tmp_path / "both").write_bytes(short.read_bytes() * 2)
    with pytest.raises(FileError, match=r"two logs.*line 7\. Split"):
        khepera.load_log(tmp_path / "both")


def test_pauses_are_told_from_hitches_after_export_and_import_too(short, tmp_path):
    def add_gaps(records):
        records[2]["gap"], records[3]["gap"], records[5]["gap"] = "line", "pause", "late"
        del records[4]

    khepera.export(edited(short, tmp_path / "gaps", add_gaps), tmp_path / "out.csv")
    khepera.import_csv(tmp_path / "out.csv", tmp_path / "again")
    for log in map(khepera.load_log, (tmp_path / "gaps", tmp_path / "again")):
        assert log.gaps.tolist() == [False, True, True, True] and log.pauses.tolist() == [False, False, True, True]
