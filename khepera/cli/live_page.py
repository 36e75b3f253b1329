"""The command `ui`."""

import os
import sys
import threading
import webbrowser
from typing import Any

import click

import khepera
from khepera.cli import options


@click.command(short_help="Open a live page: explore, train, and click where to go.")
@click.argument("policy", required=False, type=options.PATH)
@click.option("--port", type=options.PATH, metavar="PORT", help="The robot's.  [default: a simulated robot]")
@options.baud
@options.trace
@click.option("--name", help="The robot's name, for the log.")
@click.option("--unpaced", is_flag=True, help="For an emulator: let the page set its speed.")
@click.option("--folder", default=".", type=options.PATH, metavar="DIR", help="For the page's logs and policies.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="To let a phone in, give this computer's address on your network.",
)
@click.option("--http-port", type=options.Within(0, 65535), default=0, help="The page's.  [default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.settings
def ui(
    policy: str | None,
    port: str | None,
    folder: str,
    host: str,
    http_port: int,
    no_browser: bool,
    config: tuple[str, ...],
    model: str | None,
    **line: Any,
) -> None:
    """Open a live page in the browser, on which you explore, train, and click where the robot should go.

    The first line printed is the page's address. Whoever has it can drive the robot. Ctrl-C ends it.
    """
    from khepera.api.connecting import settings_for

    def ready(address: str) -> None:
        click.echo(address)
        click.echo("Open that address in a browser. Whoever has it can drive the robot. Ctrl-C ends this.", err=True)
        if not no_browser and _has_screen():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    connection = khepera.Connection(port or "", **line)
    settings = settings_for(connection, *config, model=model)
    khepera.ui(policy, connection, folder=folder, host=host, http_port=http_port, settings=settings, ready=ready)


def _has_screen() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform in ("win32", "darwin") or bool({"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys())
