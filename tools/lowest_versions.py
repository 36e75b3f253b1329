"""Prints the lowest version of each dependency that pyproject.toml allows, as constraints for pip."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in map(Requirement, project["dependencies"]):
    lowest = [bound.version for bound in requirement.specifier if bound.operator in (">=", "==", "~=")]
    if not lowest:
        raise SystemExit(f"Give {requirement.name} a lower bound in pyproject.toml.")
    print(f"{requirement.name}=={lowest[0]}")
