"""The ASCII protocol of the Khepera III. Most letters mean other things than on the I and II.

`A` starts the robot driving by itself and `U` its boot loader, so nothing here can spell either.
"""

import functools
import re

from khepera.robot.dialects.base import INT32, Dialect, Request, checked_led, numbers, whole

_ACCELERATION = 64
_TIME_STAMP = r",\d{1,10}"


@functools.lru_cache(maxsize=256)
def _request(command: str, values: str = "", low: int = 0, high: int = 0, letters: str = "") -> Request:
    # Replies end in CR LF, LF or LF CR. The last leaves its CR in front of the next reply.
    reply = f"\r?[{letters or command[0].lower()}]{values}\r?\n"
    return Request(f"{command}\n".encode(), re.compile(reply.encode()), low, high)


class Khepera3(Dialect):
    """Firmware 3.0 and later."""

    name = family = "khepera3"
    title = "Khepera III"
    sensors = 11  # The last two look at the floor.
    bearings = (128, 75, 42, 13, -13, -42, -75, -128, 180)
    full_scale = 4095
    darkest = 4000
    brightest = 200
    light_falls = None
    max_speed = 43_000
    mm_per_pulse = 128.8 / 4198
    pulses_per_second = 1 / 218.72 / mm_per_pulse
    wheel_base = 88.41
    typical_versions = ("3", "0")
    time_stamped = True
    longest_step = 160
    baud_advice = "Use the cable instead of Bluetooth, or bring the computer nearer"

    versions = _request("B", r",(\d),(\d{1,2})")
    proximity = _request("N", numbers(11) + _TIME_STAMP, 0, 4095)
    light = _request("O", numbers(11) + _TIME_STAMP, 0, 4095, letters="on")  # The manual prints its letter as n.
    speeds = _request("E", numbers(2), -100_000, 100_000)
    counters = _request("R", numbers(2), -INT32 - 1, INT32)
    battery = _request("V,0", r",(\d{1,2}),(\d{1,4})", 0, 9999)  # volts, and tenths of a millivolt
    reset_motors = _request("M")

    def set_speeds(self, left: int, right: int) -> Request:
        return _pair("D", left, right, self.max_speed, "A wheel speed")

    def set_counters(self, left: int, right: int) -> Request:
        return _pair("I", left, right, INT32, "A counter")

    def move_to(self, left: int, right: int) -> Request:
        return _pair("F", left, right, INT32, "A position")

    def set_move_speed(self, speed: int) -> Request:
        return _request(f"J,d{whole(speed, 2**15 - 1, 'A speed')},{_ACCELERATION}")

    def set_led(self, led: int, on: bool) -> Request:
        return _request(f"K,{checked_led(led)},{bool(on):d}")


class EarlyKhepera3(Khepera3):
    """Before firmware 3.0 the gearing, and so every unit of speed and distance, was another."""

    name = "khepera3-early"
    title = "Khepera III with firmware before 3.0"
    typical_versions = ("2", "0")
    mm_per_pulse = 128.8 / 2764
    pulses_per_second = 1 / 144.01 / mm_per_pulse


def _pair(letter: str, left: int, right: int, limit: int, what: str) -> Request:
    # Without its prefix a number loses its first character, so that backwards becomes forwards.
    return _request(f"{letter},l{whole(left, limit, what)},l{whole(right, limit, what)}")
