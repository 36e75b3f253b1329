"""An output replaces only its own kind, and trouble with a path is told without a traceback."""

import gzip
import os
import subprocess
import sys

import pytest
from helpers import COMMAND, WINDOWS, command, edited, posix_only, record
from PIL import Image

import khepera
from khepera import files
from khepera.errors import FileError
from khepera.reports import figures


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return record(tmp_path_factory.mktemp("outputs") / "short", 4)


def write_arena(out, text="size = [700, 700]\n"):
    with files.replacing(out, kind=files.ARENA) as file:
        file.write(files.ARENA.sealed(text.encode()))


@pytest.fixture(scope="module")
def writers(short, policy):
    """By the ending of the name, and with the kind that each writes."""
    pictures = {f".{ending}": lambda out: figures.save(figures.new_figure(1, 1), out) for ending in figures.FORMATS}
    return pictures | {
        ".policy": khepera.load_policy(policy).save,
        ".html": lambda out: khepera.report(
            edited(short, short.with_name("bare"), lambda rows: rows.__delitem__(slice(1, None))), out
        ),
        ".csv": lambda out: khepera.export(short, out),
        ".mcap": lambda out: khepera.export(short, out),
        ".h": lambda out: khepera.export(policy, out),
        ".toml": write_arena,
        ".yaml": lambda out: khepera.export(policy, out),
    }


def test_an_output_replaces_its_own_kind_and_nothing_else(writers, short, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "photo.png")
    figures.new_figure(1, 1).savefig(tmp_path / "plot.pdf")
    contents = {
        "table": b"step,time,left,right\n0,0,1,1\n",
        "arena": b"size = [700, 700]\n",
        "page": b"<!doctype html><title>My notes on a Khepera report</title>",
        "code": b"/* Policy for my robot */\n",
        "packed log": gzip.compress(short.read_bytes()),
        "photo": (tmp_path / "photo.png").read_bytes(),
        "plot": (tmp_path / "plot.pdf").read_bytes(),
    }
    for ending, write in writers.items():
        write(out := tmp_path / f"out{ending}")
        first = out.stat().st_ino
        write(out)
        assert out.stat().st_ino != first
        contents["picture" if ending[1:] in figures.FORMATS else ending] = out.read_bytes()
    for ending, write in writers.items():
        for name in contents.keys() - {"picture" if ending[1:] in figures.FORMATS else ending}:
            (out := tmp_path / f"out{ending}").write_bytes(contents[name])
            with pytest.raises(FileError, match="Choose another name"):
                write(out)
            assert out.read_bytes() == contents[name]
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("ending", "edit"),
    [
        (".toml", lambda text: text.replace("700]", "900]")),
        (".csv", lambda text: text.replace("\n", ",note\n")),
        (".csv", lambda text: text.replace("\n2,", "\n7,")),
        (".h", lambda text: text.replace("65536", "65535", 1) + "/* mine */"),
    ],
)
def test_an_export_that_was_worked_on_is_the_users(writers, tmp_path, ending, edit):
    writers[ending](out := tmp_path / f"out{ending}")
    out.write_text(edit(out.read_text()))
    with pytest.raises(FileError, match="left alone"):
        writers[ending](out)


def test_no_output_goes_under_the_name_of_another_kind(writers, short, policy, tmp_path):
    attempts = [
        *((write, name) for write in writers.values() for name in ("out.XLSX", "out.jpg")),
        (lambda out: khepera.export(policy, out), "map.png"),
        (lambda out: khepera.export(short, out), "run.json"),
        (lambda out: khepera.export(short, out, "csv"), "run.mcap"),
        (lambda out: record(out, 1), "run.csv"),
        (writers[".html"], "notes.pdf"),
    ]
    for write, name in attempts:
        with pytest.raises(FileError, match=r"End (the|its) name in"):
            write(tmp_path / name)
    assert not list(tmp_path.iterdir())
    assert "CSV" in khepera.export(short, tmp_path / "run.dat", "csv")


def test_a_file_that_appears_during_the_writing_is_kept(tmp_path):
    with pytest.raises(FileError, match="left alone"), files.replacing(tmp_path / "out", kind=files.REPORT):
        (tmp_path / "out").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_file_that_another_program_holds_loses_no_work(tmp_path, monkeypatch):
    write_arena(out := tmp_path / "plan.toml", "first")
    replace = os.replace

    def as_on_windows(source, target):
        if target == out:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    with out.open(), monkeypatch.context() as patch, pytest.raises(files.FileInUse, match=r"saved as plan\.unsaved"):
        if not WINDOWS:
            patch.setattr(os, "replace", as_on_windows)
        write_arena(out, "second")
    assert sorted(path.read_text().splitlines()[1] for path in tmp_path.iterdir()) == ["first", "second"]
    write_arena(out, "third")
    assert [path.read_text().splitlines()[1] for path in tmp_path.iterdir()] == ["third"]


@posix_only
@pytest.mark.parametrize(
    ("out", "complaint"),
    [
        ("x" * 400, "shorter name"),
        ("missing/out", "create its folder"),
        ("file/out", "Not a directory"),
        ("loop", "symbolic links"),
        ("new/", "names a folder"),
        ("/dev/full", "No space"),
    ],
)
def test_a_path_that_cannot_be_written_is_named(short, tmp_path, monkeypatch, out, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    for write in (lambda: khepera.export(short, out), lambda: record(out, 1)):
        with pytest.raises(FileError, match=complaint):
            write()


@posix_only
def test_the_longest_name_that_the_disk_allows_is_written(short, tmp_path):
    khepera.export(short, out := tmp_path / ("x" * 255))
    assert out.read_text().startswith("step,")


@posix_only
@pytest.mark.parametrize("mode", [0o000, 0o555])
def test_a_folder_that_is_shut_or_read_only_is_refused_before_the_work(tmp_path, mode):
    (tmp_path / "folder").mkdir(mode)
    tmp_path.chmod(0o755)
    code = (
        "import os; from khepera import files; os.getuid() or os.setuid(65534);"  # Nothing is shut to root.
        "files.check_output('folder/out', files.POLICY)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "FileError: Cannot write folder/out: Permission denied" in result.stderr


@posix_only
def test_names_that_are_not_utf_8_or_not_in_the_code_page(short, log, tmp_path):
    table, imported = (tmp_path / os.fsdecode(b"caf\xe9" + ending) for ending in (b".csv", b".log"))
    khepera.export(short, table)
    strict = os.environ | {"PYTHONIOENCODING": "cp1252:strict"}
    assert "Imported 4 steps" in command("import", table, "--out", imported, env=strict).stdout
    assert "\\u0418" in command("import", table, "--out", tmp_path / "Иван.log", env=strict).stdout
    assert khepera.info(imported)["robot"]["name"] == "caf?.csv"
    khepera.report(imported, tmp_path / "page.html")
    (linked := tmp_path / os.fsdecode(b"\xff.log")).symlink_to(log)
    khepera.train(linked, tmp_path / "policy")
    assert khepera.load_policy(tmp_path / "policy").metadata.logs[0].name == "?.log"


@posix_only
def test_output_that_is_closed_or_full_gives_no_traceback(short):
    reading, closed = os.pipe()
    os.close(reading)
    for output, said in ((closed, ""), (os.open("/dev/full", os.O_WRONLY), "Error: Cannot write the output")):
        result = subprocess.run([COMMAND, "info", short], stdout=output, stderr=subprocess.PIPE, text=True)
        os.close(output)
        assert result.returncode == 1 and result.stderr.partition(": No space")[0] == said


@posix_only
def test_without_a_cache_folder_no_quicker_start_is_promised(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from khepera.cli import main\nfrom learning.jit import kernel\n"
        "main.callback()\n@kernel\ndef one():\n    return 1\none()"
    )
    (blocker := tmp_path / "__pycache__").touch()  # A file in the way stops even root from making a folder.
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocker))
    said = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True).stderr
    assert "Set NUMBA_CACHE_DIR" in said and "at once" not in said
