"""The command line: thin shells over the public functions, which each load only when called."""

import atexit
import errno
import gc
import io
import logging
import os
import sys
import traceback
from typing import Any

import click

from khepera.cli import file_commands, robot_commands
from khepera.errors import KheperaError
from khepera.tables import for_terminal
from khepera.version import VERSION

INTERRUPTED = 130  # the shell's code for SIGINT
_ERROR = "Error: "  # Click puts this before a message.


class _CompileNotice(logging.Handler):
    """Says once what the first run is waiting for."""

    def emit(self, record: logging.LogRecord) -> None:
        later = "Later runs start at once."
        if not getattr(record, "cached", True):
            later = "No cache folder is writable, so every run will. Set NUMBA_CACHE_DIR to a folder of yours."
        click.echo(for_terminal(f"Compiling for this computer, which takes some seconds. {later}"), err=True)
        logging.getLogger(record.name).removeHandler(self)


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may have letters that the code page lacks.
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except KheperaError as error:
            raise click.ClickException(for_terminal(f"{_ERROR}{error}").removeprefix(_ERROR)) from error
        except OSError as error:
            # The system has refused something outside the product's checks. Without a file's name, that is the output.
            is_closed = error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL)
            if _is_from_users_code(error) or not (error.filename or is_closed or error.errno == errno.ENOSPC):
                raise
            if error.filename:
                raise click.ClickException(f"Cannot use {error.filename}: {error.strerror}. Check the path.") from error
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would try once more on the way out, and complain.
            if is_closed:  # Its reader has seen enough, as `head` does.
                context.exit(1)
            raise click.ClickException(f"Cannot write the output: {error.strerror}. Free some space.") from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            context.exit(INTERRUPTED)


def _is_from_users_code(error: Exception) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.partition(".")[0] not in {"khepera", "click", *sys.stdlib_module_names} for name in modules)


@click.group(
    cls=_Commands,
    commands={**robot_commands.commands.commands, **file_commands.commands.commands},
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
