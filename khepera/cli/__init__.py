"""The command line: thin shells over the public functions, which each load only when called."""

import atexit
import gc
import logging
from typing import Any

import click

from khepera.cli import file_commands, robot_commands
from khepera.errors import KheperaError
from khepera.version import VERSION

INTERRUPTED = 130


class _CompileNotice(logging.Handler):
    """Says once what the first run is waiting for."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo("Compiling for this computer, which takes some seconds. Later runs start at once.", err=True)
        logging.getLogger(record.name).removeHandler(self)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KheperaError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[*robot_commands.COMMANDS, *file_commands.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="khepera")
def main() -> None:
    """Teach a Khepera robot to navigate: collect, train, run. Without a robot, start with `khepera demo`."""
    # Importing Numba makes some hundred thousand objects that last. Sweeping them took a quarter of `train`.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    compiling = logging.getLogger("learning.jit")
    compiling.setLevel(logging.INFO)
    compiling.addHandler(_CompileNotice())
