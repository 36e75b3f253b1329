"""Finds our columns among a table's own, and the units that their names state."""

import functools
import re
from collections.abc import Mapping

import numpy as np

from khepera.errors import FileError
from khepera.files import FilePath
from khepera.logs.spreadsheet import Column, Sheet, is_value
from khepera.robot.dialects import all_dialects

_OPTIONAL = ("mark", "gap", "droveon", "override")  # A blank cell in these is 0.
_NAMES = ("step", "left", "right", "leftcounter", "rightcounter", "period", *_OPTIONAL, "time", "dialect", "place")
_SERIES = ("prox", "light")
_NUMBERED = re.compile(r"(\D+)(\d{1,2})")
_SENSOR = re.compile(r"(?:prox|light)(\d{1,2})")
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


class Columns(dict[str, Column]):
    """A sheet's columns under our names. `renames` maps ours to the file's, or to nothing to ignore a column."""

    def __init__(self, path: FilePath, renames: Mapping[str, str]) -> None:
        self.path, self._renames = path, {_plain(ours): theirs.strip() for ours, theirs in renames.items()}
        if unknown := [ours for ours in self._renames if ours not in _SERIES and not _is_ours(ours)]:
            raise FileError(
                f"There is no column '{unknown[0]}' to map. Choose from: prox, light, prox0..., {', '.join(_NAMES)}."
            )
        sheet = Sheet(path, functools.cache(lambda header: bool(self._our_name(header))))
        for column in sorted(sheet.columns, key=_rank_as_clock):
            if name := self._our_name(column.header):
                first = self.setdefault(name, column)
                if first is not column and (name != "time" or _plain(column.header) == _plain(first.header)):
                    numbers = " and ".join(str(sheet.columns.index(one) + 1) for one in (first, column))
                    raise FileError(f"{path}: columns {numbers} are both '{name}'. Rename one.")
        self._others = [column for column in sheet.columns if column not in self.values()]
        self.proximity, self.light = self._sensors(sheet.header)
        self.after_left_out = sheet.read(optional=[self.get(name) for name in _OPTIONAL])
        self.rows = len(self.after_left_out)
        for column in sheet.columns:
            column.unit = _name_and_unit(column.header)[1] or _plain(column.unit)
        for name in (*self.proximity, *self.light):
            if self[name].unit in _PHYSICAL:
                raise self[name].fault("a reading must be in the robot's own counts. Give the raw values.")

    def whole(self, name: str, low: int, high: int, units: Mapping[str, float] | None = None) -> np.ndarray:
        """In the robot's own units. A value in one of the other `units` is converted to the nearest."""
        if (column := self.get(name)) is None:
            return np.zeros(self.rows, np.int32)
        values = column.numbers(optional=name in _OPTIONAL)
        if units and not _RAW.fullmatch(column.unit):
            if column.unit not in units:
                raise column.fault("its unit is unknown. Give the robot's own units, or mm and seconds.")
            values = np.round(values * units[column.unit])
            column.check((values >= low) & (values <= high), "is more than this robot can do. Check the unit.")
        sound = (values >= low) & (values <= high) & (values == np.round(values))
        column.check(sound, f"is not a whole number from {low} to {high}. Give values in the robot's own units.")
        return values.astype(np.int32)

    def refuse_unmapped_times(self) -> None:
        """Before a period is assumed, make sure that no column seems to tell it."""
        for column in self._others if "time" not in self._renames else ():
            is_clock = all(":" in cell and is_value(cell) for cell in column.cells)
            if _TIME_WORDS.search(_name_and_unit(column.header)[0]) or column.unit in SECONDS or is_clock:
                advice = f"Give `--column 'time={column.header[:40]}'` if so, or else --period."
                raise column.fault(f"this may hold the times. {advice}")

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
        return name if _is_ours(name) and not {name, stem} & self._renames.keys() else ""

    def _sensors(self, header: list[str]) -> tuple[list[str], list[str]]:
        """The names of both kinds. They may be numbered from 0 or from 1, and there may be no light sensors at all."""
        numbers = {int(sensor[1]) for sensor in map(_SENSOR.fullmatch, self) if sensor}
        first = 0 if 0 in numbers or not numbers else 1
        sizes = sorted({dialect.sensors for dialect in all_dialects()})
        count = next((size for size in sizes if first + size > max(numbers, default=0)), None)
        if count is None:
            raise FileError(f"{self.path} has more sensor columns than any Khepera. Map the right ones with --column.")
        proximity, light = ([f"{kind}{first + sensor}" for sensor in range(count)] for kind in _SERIES)
        light = light if self._renames.get("light") or self.keys() & light else []
        wanted = dict.fromkeys([*proximity, *light, "left", "right", *filter(self._renames.get, _NAMES)])
        if missing := [name for name in wanted if name not in self]:
            found = ", ".join(name[:20] for name in header[:30])
            raise FileError(
                f"{self.path} has no column for {', '.join(missing)}. Its columns are: {found}. Add a header row if "
                "there is none, or map yours with --column, as in `--column prox=IR --column left=speed_l`."
            )
        stems = {one: match[1] for one in self._others if (match := _NUMBERED.fullmatch(_name_and_unit(one.header)[0]))}
        for column, stem in stems.items():
            if not light and "light" not in self._renames and list(stems.values()).count(stem) >= count:
                advice = f"Give `--column light={stem}` if so, or else `--column light=`."
                raise column.fault(f"these may be the light sensors. {advice}")
        return proximity, light


def _is_ours(name: str) -> bool:
    return name in _NAMES or bool(_SENSOR.fullmatch(name))


def _rank_as_clock(column: Column) -> int:
    name, _ = _name_and_unit(column.header)
    return _CLOCKS.index(name) if name in _CLOCKS else 0
