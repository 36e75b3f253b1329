"""The ASCII protocol of the Khepera III. Most letters mean other things than on the I and II.

`A,0` starts the robot driving by itself and `U` its boot loader, so nothing here can spell either.
"""

import functools
from collections.abc import Collection, Sequence

from khepera.robot.dialects.base import INT32, Dialect, Request, checked_led, numbers, pair, request, whole

# The robot's default. K-Team's server drops the first character here and the firmware does not; both read this as 64.
_ACCELERATION = "064"
_FARTHEST = 9_999_999  # pulses; the server keeps nine characters of an argument, prefix and sign included
_LONG = "l"  # Without this prefix a number loses its first character, so that backwards becomes forwards.
_TIME_STAMP = r",\d{1,10}"
_WHEEL = 128.8  # mm round
_NEW_GEARS = 3  # the firmware version that came with them

# Replies end in CR LF, LF or LF CR. The last leaves its CR in front of the next reply.
_request = functools.partial(request, reply="\r?{letter}{values}\r?\n")


class Khepera3(Dialect):
    """Firmware 3.0 and later. The figures are from K-Team's manual, version 3.5."""

    name = family = "khepera3"
    title = "Khepera III"
    sensors = 11  # The last two look at the floor.
    bearings = (128, 75, 42, 13, -13, -42, -75, -128, 180)  # from the Sobot Rimulator; the manual's are rounder
    full_scale = 4095  # 12 bits
    darkest = 4000  # None are published, so these two are near the ends of the scale.
    brightest = 200
    light_falls = None
    max_speed = 43_000  # the fastest that is regulated
    mm_per_pulse = _WHEEL / 4198  # pulses in a turn
    pulses_per_second = 1 / 218.72 / mm_per_pulse  # units in 1 mm/s
    wheel_base = 88.41
    radius = 64.0
    typical_versions = ("3", "0")
    time_stamped = True
    longest_step = 160  # with four digits for every reading
    best_baud = 115200  # its only one

    versions = _request("B", r",(\d),(\d{1,2})")
    proximity = _request("N", numbers(sensors) + _TIME_STAMP, 0, full_scale)
    # The manual prints this reply's letter as n.
    light = request("O", numbers(sensors) + _TIME_STAMP, 0, full_scale, reply="\r?[on]{values}\r?\n")
    speeds = _request("E", numbers(2), -100_000, 100_000)  # twice what full power gives
    counters = _request("R", numbers(2), -INT32 - 1, INT32)
    battery = _request("V,0", r",(\d{1,2}),(\d{1,4})", 0, 9999)  # volts, and tenths of a millivolt
    full_battery = (8, 0)
    reset_motors = _request("M")
    end_autonomy = _request("A,2")

    def recognises(self, reply: bytes) -> bool:
        match = self.versions.reply.fullmatch(reply)
        return match is not None and self.variant == ("early" if int(match[1]) < _NEW_GEARS else "")

    def volts(self, values: Sequence[int]) -> float:
        return values[0] + values[1] / 10_000

    def set_speeds(self, left: int, right: int) -> Request:
        return _request("D" + pair(left, right, self.max_speed, "A wheel speed", _LONG))

    def set_counters(self, left: int, right: int) -> Request:
        return _request("I" + pair(left, right, _FARTHEST, "A counter", _LONG))

    def move_to(self, left: int, right: int) -> Request:
        return _request("F" + pair(left, right, _FARTHEST, "A position", _LONG))

    def set_move_speed(self, speed: int) -> Request:
        return _request(f"J,d{whole(speed, 2**15 - 1, 'A speed')},{_ACCELERATION}")  # d is for 16 bits

    def set_led(self, led: int, on: bool, lit: Collection[int] = ()) -> Request:
        return _request(f"K,{checked_led(led)},{bool(on):d}")


class EarlyKhepera3(Khepera3):
    """Before firmware 3.0 the gearing, and so every unit of speed and distance, was another."""

    name = "khepera3-early"
    variant = "early"
    title = "Khepera III with firmware before 3.0"
    typical_versions = ("2", "0")
    mm_per_pulse = _WHEEL / 2764
    pulses_per_second = 1 / 144.01 / mm_per_pulse
