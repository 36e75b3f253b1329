"""Works out an imported table's period and gaps from its times, or says why they do not tell."""

import contextlib
import re
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from khepera.errors import FileError
from khepera.logs.columns import DAY, SECONDS, Columns
from khepera.logs.records import MAX_TIME
from khepera.logs.spreadsheet import GROUPED, Column
from khepera.settings.schema import LONGEST_PERIOD, SHORTEST_PERIOD

DEFAULT_PERIOD = 0.1  # the product's own
_UNSTATED_UNITS = (1.0, 1e-3, 1e-6, 1e-9)  # They differ by more than periods can, so at most one fits.
_SERIAL_DATES = (2e4, 1e6)  # Excel counts days from 1900, and MATLAB from the year 0.
_JITTER = 0.6  # of the period; an interval further off is nearer to no step, or to two
_MOST_GAPS = 0.2  # of the intervals; beyond that, the rows have no one period
_FEWEST_TIES = 0.05  # of the intervals; with as many of 0, the clock ticks more slowly than the rows come
_STRETCH, _DRIFT = 50, 1.15  # Over so many rows jitter averages out, so means this far apart are two periods.
_GRAIN, _SNAP = 0.005, 0.025  # Logs pool only if their periods are equal, so one this near to a round one is rounded.
_PACE = 0.3  # Times that miss a stated period by this share are those of an unpaced run.
_CLOCK = re.compile(r"(?:([^:]{1,30}?)[ T_]+)?(\d{1,4}):(\d\d?)(?::(\d\d?))?(?:[.,](\d{1,9}))?\s?(?:([AaPp])[Mm])?")
_OR_IGNORE = ", or ignore the column with `--column time=`"


class Timing(NamedTuple):
    time: np.ndarray  # seconds from the first row
    period: float
    paced: bool  # whether the times keep to the period
    gaps: np.ndarray


def timing_of(table: Columns, period: float | None) -> Timing:
    """`period` is the one that the user gave, if any."""
    if period is None and "period" in table:
        period = _stated_period(table["period"])
    no_gaps = np.zeros(table.rows, bool)
    if (clock := table.get("time")) is None or table.rows == 1:
        if period is None:
            table.refuse_unmapped_times()
        period = period or DEFAULT_PERIOD
        return Timing(np.round(np.arange(table.rows) * period, 6), period, True, no_gaps)
    time, unit = (_clock_seconds(clock), 1.0) if ":" in clock.texts[0] else (_numbers(clock), SECONDS.get(clock.unit))
    intervals = advances(clock, time)
    coarse = np.mean(intervals == 0) > _FEWEST_TIES and (intervals == 0).sum() > 1
    spacing = _spacing_within_ticks(intervals) if coarse else _spacing(intervals)
    if period is None and not coarse:
        _check_even(clock, intervals, spacing)
    unit = unit or _unit_that_fits(time[0], spacing, period)
    period = period or _measured_period(clock, spacing * unit)
    time, paced = (time - time[0]) * unit, bool(abs(spacing * unit / period - 1) < _PACE)
    clock.check(np.abs(time) < MAX_TIME, "is no time. Correct it.")
    if coarse and paced:
        gaps = _gaps_between_ticks(np.diff(time), period)
        time = np.append(0, np.cumsum(np.where(gaps[1:], np.maximum(np.diff(time), period), period)))
    else:
        gaps = np.append(False, ~_near(np.diff(time), period)) if paced else no_gaps
    return Timing(np.round(time, 6), period, paced, gaps)


def advances(column: Column, values: np.ndarray) -> np.ndarray:
    """From each row to the next. A clock or a counter may start again now and then, but not run backwards."""
    changes = np.diff(values)
    if (changes < 0).sum() > max(_MOST_GAPS / 2 * len(changes), 1):  # A row out of place makes two gaps.
        column.check(np.append(True, changes >= 0), "is less than in the row before. Sort the rows by time.")
    return changes


def _stated_period(column: Column) -> float:
    periods = column.numbers(whole=False) * SECONDS.get(column.unit, 1)
    sound = (periods >= SHORTEST_PERIOD) & (periods <= LONGEST_PERIOD)
    column.check(sound, f"is no period from {SHORTEST_PERIOD} to {LONGEST_PERIOD:g} s. Give --period.")
    return round(float(column.constant(periods)), 6)


def _numbers(clock: Column) -> np.ndarray:
    time = None
    with contextlib.suppress(FileError):
        # 800 and then 1,000 are thousands, whereas 800 and then 800,125 are decimals. The right reading keeps order.
        if any(map(GROUPED.fullmatch, clock.texts)) and np.all(np.diff(whole := clock.numbers()) >= 0):
            time = whole
    time = clock.numbers(whole=False, advice=_OR_IGNORE) if time is None else time
    clock.check(np.abs(time) < 2.0**64, "is no time. Correct it.")  # Nanoseconds since 1970 need 61 bits.
    return time


def _clock_seconds(column: Column) -> np.ndarray:
    """Only differences matter, so a date in local form is never read: 01/02 could be either of two days."""
    seconds, passed, last_date, last = np.zeros(len(column.lines)), 0, None, 0.0
    for row, text in enumerate(column.texts):
        if not (clock := _CLOCK.fullmatch(text)):
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                problem = f"{text[:40]!r} is not a time like those before it. Correct it{_OR_IGNORE}."
                raise column.fault(problem, column.lines[row]) from None
            seconds[row] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            continue
        date, first, second, third, fraction, half = clock.groups()
        is_minutes = not (third or date or half)  # as in 02:07.5, which is how Excel shows fractions of a second
        hours, minutes, whole = (0, first, second) if is_minutes else (first, second, third or 0)
        hours = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
        now = 3600 * hours + 60 * int(minutes) + float(f"{whole}.{fraction or 0}")
        lap = 3600 if is_minutes else DAY
        passed += lap * (row > 0 and (date != last_date or now < last - lap / 2))
        seconds[row], last_date, last = passed + now, date, now
    return seconds


def _near(intervals: np.ndarray, spacing: float) -> np.ndarray:
    return np.abs(intervals - spacing) <= _JITTER * spacing


def _spacing(intervals: np.ndarray) -> float:
    """The mean interval, gaps aside. Where short and long ones take turns, only a pair's mean is typical."""
    pairs = (intervals[1:] + intervals[:-1]) / 2
    middles = [float(np.sort(values)[(len(values) - 1) // 2]) for values in (intervals, pairs) if len(values)]
    usual = max((intervals[_near(intervals, middle)] for middle in middles), key=len)
    return float(usual.mean()) if len(usual) else 0.0


def _ticks(intervals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a slow clock: the rows at which it moves on, by how much, and whether that is one tick."""
    rows = np.flatnonzero(intervals) + 1
    moves = intervals[rows - 1]
    return rows, moves, _near(moves, _spacing(moves)) if len(rows) else np.zeros(0, bool)


def _spacing_within_ticks(intervals: np.ndarray) -> float:
    """From the ticks that have a neighbour on each side, since a recording starts and ends part of the way in one."""
    rows, moves, single = _ticks(intervals)
    whole = single[1:] & single[:-1]
    counts, lengths = np.diff(rows)[whole], moves[1:][whole]
    if not len(counts) or (np.ptp(counts) and counts.sum() < 1 / _SNAP):  # One row more or less must not matter.
        return 0.0
    full = np.abs(counts - np.sort(counts)[len(counts) // 2]) <= 1  # A tick holds a row more or less by chance.
    return float(lengths[full].sum() / counts[full].sum()) if full.mean() >= 1 - _MOST_GAPS else 0.0


def _gaps_between_ticks(intervals: np.ndarray, period: float) -> np.ndarray:
    """Where a tick lacks rows, they may be missing anywhere in it."""
    rows, moves, single = _ticks(intervals)
    gaps = np.zeros(len(intervals) + 1, bool)
    gaps[rows[~single]] = True
    odd = single[1:] & single[:-1] & (np.abs(np.diff(rows) - moves[1:] / period) > 1 + _JITTER)
    for start, end in zip(rows[:-1][odd], rows[1:][odd], strict=True):
        gaps[start : end + 1] = True
    return gaps


def _check_even(clock: Column, intervals: np.ndarray, spacing: float) -> None:
    advice = "Split the file where the period changes, or give --period in seconds."
    usual = _near(intervals, spacing)
    if (~usual).sum() > max(_MOST_GAPS * len(usual), 1) or not usual.any():
        row = (usual != usual[0]).argmax() + 1
        raise clock.fault(f"from here on, the rows are not evenly spaced. {advice}", clock.lines[row])
    rows = np.flatnonzero(usual)
    if length := min(_STRETCH, len(rows) // 4 * 2):
        stretches = rows[: len(rows) // length * length].reshape(-1, length)
        means = intervals[stretches].mean(axis=1)
        short, long = np.quantile(means, [_MOST_GAPS / 2, 1 - _MOST_GAPS / 2])
        if long > _DRIFT * short and length > 2:
            row = stretches[np.abs(np.diff(means)).argmax() + 1, 0] + 1
            raise clock.fault(f"the spacing of the rows changes near here. {advice}", clock.lines[row])


def is_period(seconds: float) -> bool:
    return SHORTEST_PERIOD * (1 - _SNAP) <= seconds <= LONGEST_PERIOD * (1 + _SNAP)


def _unit_that_fits(start: float, spacing: float, period: float | None) -> float:
    """The seconds in a unit that the file does not state, or 0 if none makes sense."""
    units = (*_UNSTATED_UNITS, DAY) if _SERIAL_DATES[0] < start < _SERIAL_DATES[1] else _UNSTATED_UNITS
    if period is None and spacing == 1:  # This is as likely a count of the rows.
        return 0.0
    return next((unit for unit in units if is_period(spacing * unit)), 1.0 if period else 0.0)


def _measured_period(clock: Column, seconds: float) -> float:
    if not is_period(seconds):
        found = f"the rows are {seconds * 1000:.4g} ms apart" if seconds else "these times give no period"
        raise clock.fault(
            f"{found}, and a step takes from {SHORTEST_PERIOD} to {LONGEST_PERIOD:g} s. Name the right unit, as in "
            "'time (ms)', or give --period in seconds. If the rows come faster, keep only one for each speed command."
        )
    rounded = round(seconds / _GRAIN) * _GRAIN
    return min(round(rounded if abs(rounded / seconds - 1) <= _SNAP else seconds, 3), LONGEST_PERIOD)
