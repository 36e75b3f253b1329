"""The ASCII protocol of `kh4server`, the program of K-Team's that serves a Khepera IV.

`S` and `T` overflow a buffer in that program, `X` sends more than it should and `A,0` starts the robot driving by
itself, so nothing here can spell them.
"""

import functools
from collections.abc import Collection, Sequence

from khepera.robot.dialects.base import INT32, Dialect, Request, checked_led, numbers, pair, request, whole

_RAMP = "3,0,20,1"  # the server's own: increment, divider, and least speeds while accelerating and braking
_FARTHEST = 99_999_999  # pulses; the server has room for nine characters of an argument, the sign included
_LEDS = 3  # left, right and rear
_GREEN, _DARK = "0,32,0", "0,0,0"  # red, green and blue, each up to 63

# The USB port is a terminal, which may put a CR of its own before the LF.
_request = functools.partial(request, reply="{letter}{values}\r?\r\n")


class Khepera4(Dialect):
    """The figures are from K-Team's manual, version 3.0."""

    name = family = "khepera4"
    title = "Khepera IV"
    sensors = 12  # The last four look at the floor: left, front left, front right and right.
    bearings = (135, 90, 45, 0, -45, -90, -135, 180)
    full_scale = 1023  # 10 bits
    echo_gain = 2.0  # Its sensors reach far,
    saturating_range = 103.0  # and are saturated 30 mm before contact.
    darkest = 1010  # None are published, so these two are near the ends of the scale.
    brightest = 50
    light_falls = None  # The manual says both.
    max_speed = 1200  # 813 mm/s
    pulses_per_second = 100.0  # A unit is one pulse in 10 ms.
    mm_per_pulse = 0.00678181  # 19456 pulses in a turn of a 42 mm wheel
    wheel_base = 105.4
    radius = 70.4
    typical_versions = ("B", "5")
    longest_step = 147  # with four digits for every reading
    best_baud = 115200  # its only one
    needs_link_held = True  # The manual warns that its Linux crashes.

    versions = _request("B", r",([A-P]),(\d{1,2})")
    # Section 6 of the manual allows 1024.
    proximity = _request("N", numbers(sensors), 0, full_scale + 1)
    light = _request("O", numbers(sensors), 0, full_scale + 1)
    speeds = _request("E", numbers(2), -(2**15), 2**15)  # Another client may have set any speed of 16 bits.
    counters = _request("R", numbers(2), -INT32 - 1, INT32)
    battery = _request("V,0", r",(\d{1,5})", 0, 20_000)  # millivolts
    full_battery = (8400,)
    end_autonomy = _request("A,2")

    def volts(self, values: Sequence[int]) -> float:
        return values[0] / 1000

    def set_speeds(self, left: int, right: int) -> Request:
        return _request("D" + pair(left, right, self.max_speed, "A wheel speed"))

    def set_counters(self, left: int, right: int) -> Request:
        if left or right:  # The server would answer as if it had obeyed.
            raise ValueError(f"A Khepera IV can set its counters only to 0, not to {left!r} and {right!r}")
        return _request("I")

    def move_to(self, left: int, right: int) -> Request:
        return _request("F" + pair(left, right, _FARTHEST, "A position"))

    def set_move_speed(self, speed: int) -> Request:
        return _request(f"J,{_RAMP},{whole(speed, self.max_speed, 'A speed')}")

    def set_led(self, led: int, on: bool, lit: Collection[int] = ()) -> Request:
        states = [on if other == checked_led(led, _LEDS) else other in lit for other in range(_LEDS)]
        return _request("K," + ",".join(_GREEN if state else _DARK for state in states))
