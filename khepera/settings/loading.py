"""Reads presets and users' TOML files, and lays one over another."""

import difflib
import functools
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
from msgspec.structs import replace

from khepera.errors import SettingsError
from khepera.settings.arena import Arena
from khepera.settings.schema import Settings
from khepera.settings.values import small_file

Source = str | os.PathLike[str] | Mapping[str, Any]
Schema = TypeVar("Schema")

DEFAULT_ARENA, DEFAULT_TASK = "corner", "seek-lamp"
MAX_FILE_BYTES = 1_000_000  # far beyond any settings, and still read within a second or so
# The TOML reader needs memory by the square of the parts in one key, so long keys are looked for first.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"\.(?:{_KEY_PART}\.){{16}}")
_INDEX = re.compile(r"\[\d+]")
_LONGEST_KEY = 100  # characters that a message quotes and compares
_PICTURE = re.compile(r"\.(png|p[bgpn]m|jpe?g|bmp|gif|tiff?)$", re.IGNORECASE)
_OF_THE_RUN = ("model", "period", "top_speed", "given", "robot", "line")  # A policy or log passes none of these on.

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the presets inside the package; a checkout keeps them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "config"


def load_settings(*sources: Source, model: str | None = None) -> Settings:
    """Lay each source over the defaults. A source is a file, a task or experiment preset, or a dict."""
    layers = [_read(source, "config", "tasks", "experiments") for source in sources]
    table = _preset("defaults")
    chosen = model or next((layer["model"] for layer in reversed(layers) if "model" in layer), table["model"])
    chosen = str(chosen).lower()
    if chosen not in preset_names("robots"):
        raise SettingsError(f"Unknown robot model '{chosen}'. Choose from: {', '.join(preset_names('robots'))}.")
    chosen = _model_like(layers, chosen)
    table = _merge(_merge(table, _preset(f"tasks/{DEFAULT_TASK}")), _preset(f"robots/{chosen}"))
    settings = convert(table, Settings, "The defaults")
    for source, layer in zip(sources, layers, strict=True):
        table = _merge(table, layer)
        settings = convert(table, Settings, _label(source))
    given = {key for layer in layers for key in _flattened(layer)} | ({"model"} if model else set())
    return replace(settings, model=chosen, given=tuple(sorted(given)))


def _model_like(layers: list[dict[str, Any]], chosen: str) -> str:
    """A file that describes another kind of robot is laid over that kind's preset, which has the keys that it lacks."""
    named = [layer["robot"].get("dialect") for layer in layers if isinstance(layer.get("robot"), dict)]
    family = str(next(filter(None, reversed(named)), "")).partition("-")[0]
    models = [chosen, *preset_names("robots")] if family else []
    return next((model for model in models if _preset(f"robots/{model}")["robot"]["dialect"] == family), chosen)


def restore_settings(recorded: Mapping[str, Any]) -> Settings:
    """The settings that a log or a policy records, with the default robot and line.

    Keys that have been added since have their defaults, and keys that have gone are dropped.
    """
    kept = {key: value for key, value in recorded.items() if key not in _OF_THE_RUN}
    known, given = _keys(Settings), recorded.get("given")
    values = {key: value for key, value in _flattened(kept).items() if key in known or key.startswith("agents.")}
    return replace(
        load_settings(nested(values)), given=tuple(map(str, given if isinstance(given, list | tuple) else ()))
    )


def values_of(settings: Settings) -> dict[str, Any]:
    """Every setting, by its dotted key."""
    return _flattened(msgspec.json.decode(msgspec.json.encode(settings)))


def given_values(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in values_of(settings).items() if key in settings.given}


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        values |= _flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return values


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as tables, which `load_settings` takes."""
    table: dict[str, Any] = {}
    for key, value in values.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        table = _merge(table, value)
    return table


def load_arena(source: Source | Arena = DEFAULT_ARENA) -> Arena:
    """Read an arena from a preset's name, a TOML file, a dict or a ROS map's YAML. An `Arena` stands for itself."""
    if isinstance(source, Arena):
        return source
    label = _label(source)
    if _PICTURE.search(label):
        raise SettingsError(
            f"{label} is a picture, which has no scale. Give its ROS map's .yaml, or a .toml file with a line like "
            f'drawing = {{ image = "{Path(label).name}", mm_per_pixel = 2 }}'
        )
    is_ros_map = label.lower().endswith((".yaml", ".yml"))
    table = {"ros_map": label} if is_ros_map else _read(source, "arena", "arenas")
    if table.keys() & {"ros_map", "drawing"}:
        from khepera.settings.pictures import Pictured, with_floor  # It brings in SciPy and Pillow.

        table = with_floor(table, convert(table, Pictured, label), Path() if is_ros_map else Path(label).parent, label)
    return convert(table, Arena, label)


def preset_names(*folders: str) -> list[str]:
    return sorted(path.stem for folder in folders for path in (PRESETS / folder).glob("*.toml"))


def _label(source: Source) -> str:
    return "Settings" if isinstance(source, Mapping) else str(source)


def _read(source: Source, kind: str, *folders: str) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return _lower_keys(msgspec.to_builtins(dict(source), enc_hook=lambda array: array.tolist()))  # NumPy too
    for folder in () if os.path.isfile(source) else folders:
        if (name := str(source).lower()) in preset_names(folder):
            return _preset(f"{folder}/{name}")
    if not os.path.exists(source):
        names = ", ".join(preset_names(*folders))
        raise SettingsError(f"There is no {kind} file or preset named '{source}'. Check it, or choose from: {names}.")
    return _parse(Path(source))


@functools.cache
def _preset(name: str) -> dict[str, Any]:
    return _parse(PRESETS / f"{name}.toml")


def _parse(path: Path) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text := small_file(path, MAX_FILE_BYTES, "1 MB").decode("utf-8-sig")):
            raise RecursionError
        return _lower_keys(tomllib.loads(text))
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8 and try again.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    except ValueError as error:  # Python refuses to read an integer of thousands of digits.
        raise SettingsError(f"{path} has a number that is far too long. Correct it and try again.") from error
    except RecursionError as error:
        raise SettingsError(f"{path} is nested too deeply. Settings need three levels at most.") from error


def _lower_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.lower(): _lower_keys(item) for key, item in value.items()}
    return lowered if len(lowered) == len(value) else value  # Two spellings of one key: let one be refused.


def _merge(base: dict[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def convert(table: dict[str, Any], schema: type[Schema], label: str) -> Schema:
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{label}: {_explained(str(error), schema)}") from error


def _explained(error: str, schema: type) -> str:
    """msgspec's complaint, in terms of the user's file."""
    problem, _, place = error.partition(" - at `$.")
    place, known = place.rstrip("`"), _keys(schema)
    if not (unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)):
        kind = known.get(_INDEX.sub("", place))
        if choices := getattr(getattr(kind, "item_type", kind), "values", None):
            problem += f" (choose from: {', '.join(map(str, choices))})"
        return f"wrong value{place and f' at {place!r}'}: {problem}. Correct it and try again."
    key = f"{place}.{unknown[1]}".lstrip(".")[:_LONGEST_KEY]
    mixed_up = key in (Arena if schema is Settings else Settings).__struct_fields__
    hint = " Arenas go in --arena or sim://, and settings in --config." if mixed_up else ""
    nearest = max(known, key=functools.partial(_likeness, _INDEX.sub("", key)), default="")
    return f"unknown key '{key}'. " + (f"Did you mean '{nearest}'?" if nearest else "This table takes none.") + hint


def _likeness(key: str, known: str) -> float:
    """Weigh the last word most, so that a key in the wrong table is found too."""
    last_words = difflib.SequenceMatcher(None, key.rpartition(".")[2], known.rpartition(".")[2])
    return 2 * last_words.ratio() + difflib.SequenceMatcher(None, key, known).ratio()


@functools.cache
def _keys(schema: type) -> dict[str, msgspec.inspect.Type]:
    """Every dotted key, with its type."""

    def below(kind: Any, prefix: str) -> Iterator[tuple[str, msgspec.inspect.Type]]:
        for inner in [kind.item_type] if isinstance(kind, msgspec.inspect.ListType) else getattr(kind, "types", ()):
            yield from below(inner, prefix)
        for field in getattr(kind, "fields", ()):
            yield prefix + field.name, field.type
            yield from below(field.type, f"{prefix}{field.name}.")

    return dict(below(msgspec.inspect.type_info(schema), ""))
