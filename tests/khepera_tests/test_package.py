import ast
import graphlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import command

import khepera

ROOT = Path(__file__).parents[2]
# Each part may import only those before it.
LAYERS = [
    *("version", "errors", "tables", "files", "settings", "robot", "logs", "perception", "runtime", "tasks"),
    *(
        "navigation",
        "agents",
        "sim",
        "ports",
        "evaluation",
        "reports",
        "api",
        "gym",
        "experiments",
        "live",
        "public",
        "cli",
        "__main__",
    ),
]
NO_LEARNING = ("khepera.robot", "khepera.logs")


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path):
    """Wherever they stand: at the top, in a function, or under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (name if (name := f"{node.module}.{one.name}") in MODULES else node.module for one in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


MODULES = {module_name(path): path for package in ("khepera", "learning") for path in (ROOT / package).rglob("*.py")}
IMPORTS = {name: set(imports_of(path)) & MODULES.keys() for name, path in MODULES.items()}


def rank(module):
    """The package itself names all that is public, so only the command line stands above it."""
    package, part, *_ = *module.split("."), "public"
    return -1 if package == "learning" else LAYERS.index(part)


def test_imports_point_one_way():
    upward = [(module, other) for module in MODULES for other in IMPORTS[module] if rank(other) > rank(module)]
    assert not upward
    for module in MODULES:
        if module.startswith(NO_LEARNING):
            assert all(rank(other) >= 0 for other in IMPORTS[module]), module


def test_no_imports_go_round_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES) > 100


def test_every_public_name_loads():
    assert all(getattr(khepera, name) for name in khepera.__all__)


def test_the_driver_and_the_help_do_not_load_numba():
    code = "import sys, khepera.cli; khepera.Khepera; assert not {'numba', 'numpy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", folder, folder / "source"], check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("[!.]*.*") if "__pycache__" not in path.parts}


def test_the_wheel_holds_two_whole_packages_and_all_the_presets(installed):
    assert {path.name for path in installed.iterdir() if "dist-info" not in path.name} == {"khepera", "learning"}
    assert files_in(installed / "khepera/presets") >= files_in(ROOT / "config")
    assert all(files_in(installed / package) >= files_in(ROOT / package) for package in ("khepera", "learning"))


def test_a_command_runs_from_the_wheel_where_no_cache_can_be_written(installed, tmp_path):
    # A file in the way stops even root from making a folder.
    for package in list(installed.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {"PYTHONPATH": str(installed), "HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}
    code = f"import khepera.cli; assert khepera.__file__.startswith({str(installed)!r}); khepera.cli.main()"
    arguments = [sys.executable, "-c", code, "evaluate", "hand-written", "--task", "avoid-obstacles", "--trials", "5"]
    result = subprocess.run(arguments, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Compiling for this computer") == 1 and "5 trials" in result.stdout


def test_the_demo_arrives_replays_and_draws(tmp_path):
    result = command("demo", cwd=tmp_path)
    assert "Arrived at the lamp" in result.stdout and "(100.0%)" in result.stdout
    for name in ("map", "trajectories", "arena"):
        assert (tmp_path / "khepera-demo" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
