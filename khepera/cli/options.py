"""The kinds of option, and the options that several commands share. Each has the name of the function's parameter."""

import contextlib
import functools
import json
import re
from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

import khepera

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PATH = click.Path(readable=False)  # Unchecked, since the product has its own messages. The shell completes it.
MOST_STEPS, LARGEST_SEED = 1_000_000_000, 2**63 - 1
_VALUE = re.compile(r'"[^"]*"|[^][,\s][^][,]*')  # in quotes, or up to the next comma or bracket


def option(usage: str, help: str, **more: Any) -> Decorator:
    """`usage` is as in "--from start FILE": the spellings, any other name for the parameter, and what it takes."""
    *names, takes = usage.split()
    return click.option(*names, metavar=takes, help=help, type=more.pop("type", PATH), show_default=True, **more)


def number(usage: str, low: float, high: float, help: str, **more: Any) -> Decorator:
    """Whole if the limits are. Given as the type itself, Click's range would be printed all over `--help`."""
    limits = click.IntRange(low, int(high)) if isinstance(low, int) else click.FloatRange(low, high)
    return option(usage, help, type=lambda value: limits(value), **more)


def choice(names: str, choices: str, help: str, **more: Any) -> Decorator:
    return click.option(*names.split(), type=click.Choice(choices.split(), case_sensitive=False), help=help, **more)


def flag(names: str, help: str, **more: Any) -> Decorator:
    return click.option(*names.split(), is_flag=True, help=help, **more)


def argument(name: str, metavar: str) -> Decorator:
    """As its `metavar` shows, it is optional in brackets, and may be repeated with dots."""
    is_required, count = not metavar.startswith("["), -1 if "..." in metavar else 1
    return click.argument(name, metavar=metavar, type=PATH, required=is_required, nargs=count)


def steps(help: str, **more: Any) -> Decorator:
    return number("--steps N", 1, MOST_STEPS, help, **more)


def arena(help: str, **more: Any) -> Decorator:
    help = f"A preset, such as corner, posts, rooms or t-maze, or your TOML file.  {help}".strip()
    return option("--arena NAME|FILE", help, shell_complete=_presets("arenas"), **more)


def _presets(*folders: str) -> Callable[..., list[CompletionItem]]:
    def complete(_context: click.Context, _option: click.Parameter, typed: str) -> list[CompletionItem]:
        from khepera.settings import preset_names

        names = [CompletionItem(name) for name in preset_names(*folders) if name.startswith(typed)]
        return names or [CompletionItem(typed, type="file")]

    return complete


def _import_methods(_context: click.Context, _option: click.Parameter, methods: tuple[str, ...]) -> None:
    for method in methods:
        from khepera.agents.registry import agent_class

        agent_class(method)


as_json = flag("--json as_json", "Print one JSON object.")
seed = number("--seed N", 0, LARGEST_SEED, "Fixes every random choice.", default=0)
own_method = option(
    "--method FILE.py:NAME",
    "For a policy of your own agent: where its class is. May be repeated.",
    multiple=True,
    expose_value=False,
    callback=_import_methods,
)
model = option(
    "--model NAME",
    "khepera1, khepera2, khepera3 or khepera4. Only a simulated robot needs it.",
    shell_complete=_presets("robots"),
)
port = option("--port PORT", "/dev/ttyUSB0, COM3, socket://HOST:PORT, sim://ARENA or replay://LOG.", required=True)
baud = number("--baud RATE", 50, 4_000_000, "Found by trying, if not given.")
trace = option("--trace FILE", "Append every byte on the serial line, with its time, to this file.")
name = option("--name TEXT", "The robot's name, for the log.")


def settings(command: Command) -> Command:
    """Gives the command its `settings`, from --config, any --model, and options with names like `table__key`."""

    @option(
        "--config --preset --task config FILE|NAME",
        "Your TOML file, or a preset such as genov or follow-wall, laid over the defaults. May be repeated.",
        multiple=True,
        shell_complete=_presets("tasks", "experiments"),
    )
    @functools.wraps(command)
    def with_settings(config: tuple[str, ...], model: str | None = None, **given: Any) -> None:
        from khepera.api.connecting import settings_for
        from khepera.settings.loading import nested

        keys = {key.replace("__", "."): given.pop(key) for key in list(given) if "__" in key}
        overrides = nested({key: value for key, value in keys.items() if value not in (None, ())})
        command(settings=settings_for(given.get("port", ""), *config, overrides, model=model), **given)

    return with_settings


def line(command: Command) -> Command:
    """Turns --port, with the options that go with it, into a `Connection`."""

    @baud
    @trace
    @model
    @functools.wraps(configured := settings(command))
    def with_connection(port: str | None, **given: Any) -> None:
        options = {key: given.pop(key) for key in ("baud", "trace", "name", "unpaced") if key in given}
        configured(port=khepera.Connection(port or "", **options), **given)

    return with_connection


def robot(command: Command) -> Command:
    """All the options of a command that drives."""
    return port(name(flag("--unpaced", "Run a simulated robot as fast as it can go.")(line(as_json(command)))))


def pairs(example: str, last: bool = False) -> Callable[..., list[tuple[str, str]]]:
    """A callback for an option that takes LEFT=RIGHT. They part at the first sign, or else at the `last`."""

    def parted(_context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, str]]:
        if any("=" not in text for text in texts):
            raise click.BadParameter(f"write it as {option.metavar}, such as {example}")
        return [(text.rpartition("=") if last else text.partition("="))[::2] for text in texts]

    return parted


def varied(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[Any]]:
    vary: dict[str, list[Any]] = {}
    for text in texts:
        key, _, typed = (part.strip() for part in text.partition("="))
        values = []
        with contextlib.suppress(ValueError, RecursionError):
            values = json.loads(f"[{_VALUE.sub(_as_json, typed.strip(','))}]")
        if not (key and values):
            raise click.BadParameter("write it as KEY=A,B, such as paper.discount=0.9,0.95 or paper.map=[4,4],[8,8]")
        vary.setdefault(key, []).extend(values)
    return vary


def _as_json(value: re.Match[str]) -> str:
    """From how a person types it: .5, True, or a word with or without quotes."""
    text = value[0].strip()
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return json.dumps(kind(text))
    return text.lower() if text.lower() in ("true", "false") else json.dumps(text.strip("\"'"))
