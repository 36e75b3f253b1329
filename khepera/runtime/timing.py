"""Keeping time: the period that a line can hold, the ticks, and the check that a port which is not paced needs none."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from khepera.errors import Frozen, MismatchError, PortError, ReplyError
from khepera.robot.dialects import Request
from khepera.robot.driver import Khepera

PERIODS = (0.1, 0.125, 0.15, 0.2, 0.25)  # Few, so that logs from one line get the same one and can be pooled.
_ROUNDS = 5
_SLOWEST_BYTE = 11 / 9600
_THINKING = 0.003  # seconds for the controller and the log
_HEADROOM = 1.08  # when choosing, so that a policy trained at the period will be allowed to run at it
_COUNTER_DIGITS = 14
_SHORTEST_TIMEOUT = 0.05
_GRACE = 0.3  # A tick may start this share of a period late.

_SAMPLES = 6  # wheel steps; few, so that the verdict comes before still counters pass for a stall
_LEAST_PULSES = 3  # in a step; fewer are lost in rounding
_AGREEING = (0.85, 1.15)  # pulses counted over pulses expected
_WAIT = 0.5  # periods; an emulator that steps by command may run on by the clock after a whole one


@dataclass(frozen=True)
class Budget:
    """Seconds."""

    step: float  # for N, O and D, with the long replies that walls bring
    counters: float | None  # for the wheel counters; None if the robot does not give them
    exchange: float  # the slowest single one

    @property
    def timeout(self) -> float:
        """Short enough that a lost reply costs one tick at most."""
        return max(_SHORTEST_TIMEOUT, 1.5 * self.exchange + 0.015)

    def has_room_for_counters(self, period: float | None) -> bool:
        return self.counters is not None and (period is None or self.step + self.counters < 0.8 * period)

    def period_for(self, wanted: float, robot: Khepera, fixed: bool) -> float:
        """The wanted period if it holds. Otherwise the next that does, unless the period is `fixed` by a policy."""
        choices = [wanted] if fixed else [wanted, *(period for period in PERIODS if period > wanted)]
        for period in choices:
            if self.step * (1 if fixed else _HEADROOM) <= period:
                return period
        other_way = "Or record and train on this line" if fixed else "Or set a longer `period` with --config"
        raise MismatchError(
            f"A step takes up to {self.step * 1000:.0f} ms on this line ({robot.baud} baud), and "
            f"{'the policy needs a period of' if fixed else 'the longest period on offer is'} "
            f"{choices[-1] * 1000:g} ms. {robot.dialect.slow_line_advice(robot.baud)}. {other_way}."
        )


def measure(robot: Khepera) -> Budget:
    """Only queries are sent. The short reply to B stands in for the short reply to D."""

    def timed(query: Callable[[], object], request: Request) -> tuple[float, int]:
        seconds = []
        for _ in range(_ROUNDS):
            started = time.perf_counter()
            query()
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds), len(request.line) + len(robot.line.replies[request.key])

    dialect = robot.dialect
    short, near, light = (
        timed(robot.versions, dialect.versions),
        timed(robot.proximity, dialect.proximity),
        timed(robot.light, dialect.light),
    )
    per_byte = min(max((light[0] - short[0]) / max(light[1] - short[1], 1), 0), _SLOWEST_BYTE)
    seconds, size = map(sum, zip(short, near, light, strict=True))
    growth = per_byte * max(dialect.longest_step - size, 0)
    try:
        counters = timed(robot.counters, dialect.counters)[0] + _COUNTER_DIGITS * per_byte
    except ReplyError:
        counters = None
    return Budget(seconds + growth + _THINKING, counters, max(near[0] + growth, light[0]))


class Pacer:
    """Ticks on absolute deadlines, so that errors of sleep do not add up."""

    def __init__(
        self,
        period: float,
        clock: Callable[[], float] = time.perf_counter,  # On Windows, `monotonic` ticks in 15.6 ms.
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.period = period
        self._clock = clock
        self._sleep = sleep
        self._deadline: float | None = None

    def restart(self) -> None:
        """Make the next tick due at once, as after a pause."""
        self._deadline = None

    def wait(self) -> int:
        """Sleep until the next tick that can be kept, and return how many were skipped."""
        if self._deadline is None:
            self._deadline = self._clock()
            return 0
        self._deadline += self.period
        missed = 0
        while True:
            early = self._deadline - self._clock()
            if early > 0:
                self._sleep(early)
            elif (skip := math.ceil(-early / self.period - _GRACE)) > 0:
                missed += skip
                self._deadline += skip * self.period
            else:
                return missed


@dataclass
class Timing:
    """The times between unbroken steps, kept as a histogram so that memory stays flat."""

    period: float | None = None  # None when unpaced
    intervals: int = 0
    seconds: float = 0.0
    missed_ticks: int = 0
    _errors: Counter[int] = field(default_factory=Counter)  # by tenths of a millisecond

    def add(self, interval: float) -> None:
        self.intervals += 1
        self.seconds += interval
        if self.period:
            self._errors[round(abs(interval - self.period) * 10_000)] += 1

    @property
    def mean_period(self) -> float:
        return self.seconds / self.intervals if self.intervals else 0.0

    def error(self, share: float) -> float:
        """This share of the steps came within so many seconds of the period."""
        counted = 0
        for tenths, count in sorted(self._errors.items()):
            counted += count
            if counted >= share * self.intervals:
                return tenths / 10_000
        return 0.0


class ClockedPort(MismatchError):
    """The port runs by the clock, so it cannot be driven unpaced."""


class SteppingCheck:
    """Makes sure that an unpaced port moves one period for each command, as its log will claim.

    It compares the counters with the commands. If they disagree, it looks whether the wheels turn between commands.
    """

    def __init__(self, robot: Khepera, period: float, motion: Any) -> None:
        self._robot, self._period, self._motion = robot, period, motion
        self._ratios: list[float] = []

    def has_passed(self) -> bool:
        """Take in one step. Raises `ClockedPort`."""
        motion = self._motion
        for speed, counted, steady_steps in zip(motion.speeds, motion.counted, motion.steady_steps, strict=True):
            # Wheels lag, and a command may act a step late.
            if motion.is_counted and steady_steps >= 2 and abs(speed) * motion.pulses_per_unit >= _LEAST_PULSES:
                self._ratios.append(abs(counted / speed))
        if len(self._ratios) < _SAMPLES:
            return False
        if _AGREEING[0] < statistics.median(self._ratios) < _AGREEING[1]:
            return True
        replies = dict(self._robot.line.replies)  # These belong to the step, and go into its record.
        try:
            before = self._robot.counters()
            self._robot.sleep(_WAIT * self._period)
            pulses = sum(abs(now - then) for now, then in zip(self._robot.counters(), before, strict=True))
        except (ReplyError, PortError, Frozen):  # The next reading deals with the line, and the check starts again.
            self._ratios.clear()
            return False
        finally:
            self._robot.line.replies.update(replies)
        if pulses > 0.3 * _WAIT * motion.pulses_per_unit * sum(map(abs, motion.speeds)):
            raise ClockedPort(
                f"The robot on {self._robot.port} moves by the clock, so unpaced steps would not last "
                f"{self._period * 1000:g} ms and no log is kept. Leave out --unpaced, which is for emulators that "
                "advance one period for each speed command."
            )
        return True
