"""Runs the examples in the manual: blocks marked python or sh, after saving each block that has a title."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from khepera.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(python|sh|toml)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def run_examples(page):
    names = {}
    sys.path.insert(0, "")  # as at the Python prompt
    for language, title, code in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(code)
        elif language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                program, *arguments = shlex.split(line)
                assert program == "khepera" and not main(arguments, standalone_mode=False), line


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name_of)
def test_the_examples_run(page, tmp_path):
    """Each page has one process: starting one for each command would take longer than most of the commands."""
    result = subprocess.run(
        [sys.executable, __file__, page], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, timeout=900
    )
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_the_links_lead_somewhere(page):
    assert [link for link in re.findall(r"]\(([^)]*)\)", page.read_text()) if not leads_somewhere(page, link)] == []


def test_the_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and f"]({page.name})" not in index] == []


def test_every_tool_loads_and_every_table_has_its_place():
    code = """
from tools.__main__ import TOOLS, main
from tools.manual import marked_tables
tools = {name: main.get_command(None, name) for name in TOOLS}
tables = {name for name, tool in tools.items() if name != "tables" and any(p.name == "write" for p in tool.params)}
assert tables == set(marked_tables()), tables ^ set(marked_tables())
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
