"""Finds our columns among a table's own, and the units that their names state."""

import functools
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from khepera.errors import FileError
from khepera.files import FilePath
from khepera.logs.spreadsheet import Sheet, is_value
from khepera.robot.dialects import all_dialects

_OPTIONAL = ("mark", "gap", "droveon", "override")  # A blank cell in these is 0.
_NAMES = ("step", "left", "right", "leftcounter", "rightcounter", "period", *_OPTIONAL, "time", "dialect", "place")
_SERIES = ("prox", "light")
_NUMBERED = re.compile(r"(\D+)(\d{1,2})")
_BRACKETED = re.compile(r"[(\[](?!\d+[)\]])([^()\[\]]*)[)\]]")  # but not an index, as in prox[0]
_LONGEST_NAME = 100  # characters; a longer one is no name of ours, and is not searched

DAY = 86_400  # seconds
# Units are spelled as `_plain` leaves them, so mm/s is "mms".
SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
    **dict.fromkeys(("d", "days"), float(DAY)),
}
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
MM_PER_SECOND = {f"{length}{per}": mm for length, mm in MILLIMETRES.items() for per in ("s", "s1", "sec", "ps", "pers")}
PULSES_PER_SECOND = {
    f"{pulse}{per}": rate for pulse in ("pulse", "pulses", "ticks") for per, rate in (("s", 1.0), ("10ms", 100.0))
}
# What may follow a name without changing its meaning.
_RAW = re.compile(r"|raw|au|(speed)?units|unit|counts?|pulses|ticks|int|wheel|motor|speed|cmd")
_PHYSICAL = {*MILLIMETRES, "v", "mv", "volt", "volts", "lux", "lx", "percent"}
_SUFFIXES = {"period": {*SECONDS}} | {
    f"{side}{part}": {*units}
    for side in ("left", "right")
    for part, units in (("", (*MM_PER_SECOND, *PULSES_PER_SECOND)), ("counter", MILLIMETRES))
}
# Names for the time, the likeliest first.
_CLOCKS = ("time", "timestamp", "t", "elapsed", "elapsedtime", "datetime", "clock", "stamp", "date", "datenum")
_TIME_WORDS = re.compile(r"time|stamp|clock|epoch|zeit|temps|tiempo|tempo|^dt|interval")


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold().replace("%", "percent"))


@functools.lru_cache(4096)
def _name_and_unit(header: str) -> tuple[str, str]:
    """Both without their letter case, spacing or punctuation."""
    header = header[:_LONGEST_NAME].lstrip("#%")
    name, unit = _plain(_BRACKETED.sub("", header)), _plain("".join(_BRACKETED.findall(header)))
    if name in _CLOCKS:
        return name, unit
    if name in ("ms", "millis", "micros", "seconds", "sec", "secs"):  # The unit alone, as from Arduino's millis().
        return "clock", name
    for stem, units in (*_SUFFIXES.items(), *((clock, SECONDS) for clock in _CLOCKS)):
        if name.startswith(stem) and (suffix := name.removeprefix(stem).removeprefix("in")) in units:
            return stem, unit or ("" if name == "times" else suffix)
    return name, unit


class Columns:
    """A sheet's columns under our names. `renames` maps ours to the file's, or to nothing to ignore a column."""

    def __init__(self, path: FilePath, renames: Mapping[str, str]) -> None:
        self._renames = {_plain(ours): theirs.strip() for ours, theirs in renames.items()}
        for ours in self._renames:
            if ours not in (*_NAMES, *_SERIES) and not _is_sensor(ours):
                raise FileError(
                    f"There is no column '{ours}' to map. Choose from: prox, light, prox0..., {', '.join(_NAMES)}."
                )
        self.sheet = Sheet(path, functools.cache(lambda header: bool(self._our_name(header))))
        self.positions = self._positions()
        self.sensors = self._sensor_names()
        self.sheet.read(optional=[self.positions.get(name) for name in _OPTIONAL])
        for name in itertools.chain(*self.sensors.values()):
            if self.unit(name) in _PHYSICAL:
                raise self.fault(name, "a reading must be in the robot's own counts. Give the raw values.")

    def __len__(self) -> int:
        return len(self.sheet.line_numbers)

    def __contains__(self, name: str) -> bool:
        return name in self.positions

    def _our_name(self, header: str) -> str:
        name = _name_and_unit(header)[0]
        stem, number = numbered.groups() if (numbered := _NUMBERED.fullmatch(name)) else ("", "")
        for ours, theirs in self._renames.items():
            if theirs and ours in _SERIES and (number := name.removeprefix(_plain(theirs))) != name:
                if number.isdecimal():
                    return f"{ours}{int(number)}"
            elif theirs and ours not in _SERIES and _plain(theirs) in (name, _plain(header[:_LONGEST_NAME])):
                return ours
        name = f"{stem}{int(name.removeprefix(stem))}" if stem else "time" if name in _CLOCKS else name
        return name if (name in _NAMES or _is_sensor(name)) and not {name, stem} & self._renames.keys() else ""

    def _positions(self) -> dict[str, int]:
        positions: dict[str, int] = {}
        header = self.sheet.header
        clocks = [_name_and_unit(name)[0] for name in header]
        for at in sorted(range(len(header)), key=lambda at: _CLOCKS.index(clocks[at]) if clocks[at] in _CLOCKS else 0):
            if (name := self._our_name(header[at])) and name not in positions:
                positions[name] = at
            elif name and (name != "time" or _plain(header[at]) == _plain(header[positions[name]])):
                raise FileError(
                    f"{self.sheet.path}: columns {positions[name] + 1} and {at + 1} are both '{name}'. Rename one."
                )
        return positions

    def _sensor_names(self) -> dict[str, list[str]]:
        """They may be numbered from 0 or from 1. There may be no light sensors at all."""
        numbers = {int(re.sub(r"\D", "", name)) for name in self.positions if _is_sensor(name)}
        first = 0 if 0 in numbers or not numbers else 1
        sizes = sorted({dialect.sensors for dialect in all_dialects()})
        count = next((size for size in sizes if first + size > max(numbers, default=0)), None)
        if count is None:
            raise FileError(
                f"{self.sheet.path} has more sensor columns than any Khepera. Map the right ones with --column."
            )
        names = {kind: [f"{kind}{first + sensor}" for sensor in range(count)] for kind in _SERIES}
        if not self._renames.get("light") and not self.positions.keys() & names["light"]:
            names["light"] = []
        mapped = (name for name in _NAMES if self._renames.get(name))
        wanted = [*names["prox"], *names["light"], "left", "right", *mapped]
        if missing := [name for name in wanted if name not in self.positions]:
            found = ", ".join(name[:20] for name in self.sheet.header[:30])
            raise FileError(
                f"{self.sheet.path} has no column for {', '.join(dict.fromkeys(missing))}. Its columns are: {found}. "
                "Add a header row if there is none, or map yours with --column, as in "
                "`--column prox=IR --column left=speed_l`."
            )
        if not names["light"] and "light" not in self._renames:
            self._refuse_unmapped_series(count)
        return names

    def _unknown(self) -> dict[int, str]:
        return {at: name for at, name in enumerate(self.sheet.header) if at not in self.positions.values()}

    def _refuse_unmapped_series(self, count: int) -> None:
        stems = {
            at: match[1]
            for at, name in self._unknown().items()
            if (match := _NUMBERED.fullmatch(_name_and_unit(name)[0]))
        }
        for at, stem in stems.items():
            if list(stems.values()).count(stem) >= count:
                advice = f"Give `--column light={stem}` if so, or else `--column light=`."
                raise self.sheet.fault(at, f"these may be the light sensors. {advice}")

    def refuse_unmapped_times(self) -> None:
        """Before a period is assumed, make sure that no column seems to tell it."""
        for at, header in self._unknown().items() if "time" not in self._renames else ():
            (name, unit), cells = _name_and_unit(header), self.sheet.cells(at)
            is_clock = all(":" in cell and is_value(cell) for cell in cells)
            if _TIME_WORDS.search(name) or (unit or _plain(self.sheet.units[at])) in SECONDS or is_clock:
                advice = f"Give `--column 'time={header[:40]}'` if so, or else --period."
                raise self.sheet.fault(at, f"this may hold the times. {advice}")

    def texts(self, name: str) -> list[str]:
        return self.sheet.texts(self.positions[name]) if name in self else []

    def unit(self, name: str) -> str:
        at = self.positions[name]
        return _name_and_unit(self.sheet.header[at])[1] or _plain(self.sheet.units[at])

    def fault(self, name: str, problem: str, row: int | None = None) -> FileError:
        return self.sheet.fault(self.positions[name], problem, None if row is None else self.sheet.line_numbers[row])

    def check(self, name: str, sound: np.ndarray, problem: str) -> None:
        if not sound.all():
            cell = self.texts(name)[row := int(sound.argmin())][:40]
            raise self.fault(name, f"{cell if is_value(cell) or cell.isalnum() else repr(cell)} {problem}", row)

    def whole(self, name: str, low: int, high: int, units: Mapping[str, float] | None = None) -> np.ndarray:
        """In the robot's own units. A value in one of the other `units` is converted to the nearest."""
        if name not in self:
            return np.zeros(len(self), np.int32)
        values = self.sheet.numbers(self.positions[name], optional=name in _OPTIONAL)
        if units and not _RAW.fullmatch(unit := self.unit(name)):
            if unit not in units:
                raise self.fault(name, "its unit is unknown. Give the robot's own units, or mm and seconds.")
            values = np.round(values * units[unit])
            self.check(name, (values >= low) & (values <= high), "is more than this robot can do. Check the unit.")
        sound = (values >= low) & (values <= high) & (values == np.round(values))
        self.check(name, sound, f"is not a whole number from {low} to {high}. Give values in the robot's own units.")
        return values.astype(np.int32)

    def constant(self, name: str, values: np.ndarray) -> Any:
        self.check(name, values == values[0], "differs from the first row. Split the file where it changes.")
        return values[0]


def _is_sensor(name: str) -> bool:
    return bool((numbered := _NUMBERED.fullmatch(name)) and numbered[1] in _SERIES)
