"""The ASCII protocol of the Khepera I and II."""

import functools
import re

from khepera.robot.dialects.base import INT32, Dialect, Request, checked_led, numbers, whole

_ACCELERATION = 64


@functools.lru_cache(maxsize=256)
def _request(command: str, values: str = "", low: int = 0, high: int = 0) -> Request:
    return Request(f"{command}\n".encode(), re.compile(f"{command[0].lower()}{values}\r\n".encode()), low, high)


class Khepera1(Dialect):
    name = family = "khepera"
    title = "Khepera I or II"
    sensors = 8
    bearings = (90, 45, 10, -10, -45, -90, -170, 170)
    full_scale = 1023
    darkest = 500
    brightest = 50
    light_falls = True
    max_speed = 127
    pulses_per_second = 100.0
    mm_per_pulse = 0.08
    wheel_base = 53.0
    typical_versions = ("5.02", "5.01")
    longest_step = 91
    baud_advice = (
        "Switch the robot to its 38400 baud serial mode (Khepera II: rotary selector at 3; Khepera I: the jumpers, "
        "see its manual) and restart it"
    )

    versions = _request("B", r",(\d{1,3}\.\d{1,3})" * 2)
    proximity = _request("N", numbers(8), 0, 1023)
    light = _request("O", numbers(8), 0, 1023)
    speeds = _request("E", numbers(2), -1000, 1000)
    counters = _request("H", numbers(2), -INT32 - 1, INT32)

    def set_speeds(self, left: int, right: int) -> Request:
        return _pair("D", left, right, self.max_speed, "A wheel speed")

    def set_counters(self, left: int, right: int) -> Request:
        return _pair("G", left, right, INT32, "A counter")

    def move_to(self, left: int, right: int) -> Request:
        return _pair("C", left, right, 2**23 - 2, "A position")

    def set_move_speed(self, speed: int) -> Request:
        return _request("J" + f",{whole(speed, self.max_speed, 'A speed')},{_ACCELERATION}" * 2)

    def set_led(self, led: int, on: bool) -> Request:
        return _request(f"L,{checked_led(led)},{bool(on):d}")


def _pair(letter: str, left: int, right: int, limit: int, what: str) -> Request:
    return _request(f"{letter},{whole(left, limit, what)},{whole(right, limit, what)}")
