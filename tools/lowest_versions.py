"""The constraints of `make test-lowest`."""

import tomllib
from pathlib import Path

import click
from packaging.requirements import Requirement


@click.command()
def lowest_versions() -> None:
    """Print the lowest version of each dependency that pyproject.toml allows, as constraints for pip."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        lowest = [bound.version for bound in requirement.specifier if bound.operator in (">=", "==", "~=")]
        if not lowest:
            raise click.ClickException(f"Give {requirement.name} a lower bound in pyproject.toml.")
        click.echo(f"{requirement.name}=={lowest[0]}")
