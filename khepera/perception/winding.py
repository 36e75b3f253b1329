"""How far the robot has turned in all, which is how far its tether is wound.

Commands alone do not tell, since unequal wheels turn a robot that is told to drive straight. The lamp shows that drift,
but its bearing also changes when the robot drives past it or round it. A Kalman filter tells the two apart.
Laps round a lamp in mid-arena look much like drift, so there the estimate is little better than the commands.
"""

import cmath
import math

import numpy as np

from khepera.perception.light import LightMeter
from khepera.perception.observation import Observation
from khepera.robot.dialects import Dialect

# The filter's state: the lamp's direction in the room, the robot's heading, the wheels' drift in radians for each
# wheel base of travel, and a factor on the guess of the lamp's nearness.
_LAMP, _HEADING, _DRIFT, _NEARNESS = range(4)
_NO_MOTION = np.eye(4)
_DIRECTION, _BEARING = _NO_MOTION[_LAMP], _NO_MOTION[_LAMP] - _NO_MOTION[_HEADING]  # the lamp's, as sums of the state
_FIRST_DEVIATIONS = (10.0, 0.0, 0.04, 0.4)  # Wheels differ by a few percent, and lamps by more.
_FULL_LEVEL_RANGE = 150.0  # mm from the lamp at which a level of 1 is typical
_STRETCH = 0.7  # wheel bases of wheel travel between updates; nearer readings share their errors
_BEARING_VARIANCE = 0.3**2  # A ring has gaps, and a shadow's edge hides some of its sensors.
# Variances for each wheel base of travel.
_SLIP, _UNSEEN_PASSING, _HOME_VARIANCE = 0.025**2, 0.2**2, 5.0
_CIRCLING, _CIRCLING_MEMORY = 2.5, 60.0  # radians round the lamp, within this many wheel bases
_CIRCLING_DOUBT = 10.0  # so large that only the stretches towards or away from the lamp then count
_AVERAGING, _FAINT_GLOW = 0.2, 0.02  # This weight of a new reading leaves a fifth of that glow as noise.
_NO_OFFSET = 0.14  # a level that unequal dark levels do not give
_UNMEASURED_DRIFT = 0.03  # a deviation that is still near the first
_SHARP_TURN = 0.04  # radians in a step; a gentler one is lost in the noise of the bearing
_SURE_SWING = 1.2  # radians by which the lamp has swung one way rather than the other


class Winding:
    """For one robot, step by step. In the dark it counts the commands, and the drift that it has seen before."""

    def __init__(self, dialect: Dialect, period: float) -> None:
        self.handedness = 0  # +1 once the lamp has shown the motors to be wired as documented, -1 if swapped
        self._turn_per_unit = dialect.turn(0, 1, period)
        self._wheel_base = dialect.wheel_base
        self.way = 0.0  # wheel bases that the wheels have rolled, with which the error grows
        self._swing = self._last_turn = 0.0
        self._in_room = self._on_body = 0j  # the mean glow, if it keeps its direction in the room or on the body
        self._swings = 0.0
        self._last_bearing: float | None = None
        # These count from the last update.
        self._turn = self._travel = self._passing = self._wheel_travel = self._unseen = self._sideways = 0.0
        self._restart(0.0)

    @property
    def radians(self) -> float:
        """Positive in the sense of a command with right > left, whichever way that really turns the robot."""
        return self._heading + self._turn

    def update(self, seen: Observation, meter: LightMeter) -> None:
        """Take in one step, which `meter` has read already."""
        left, right = seen.speeds
        turn, travel = (right - left) * self._turn_per_unit, (right + left) / 2 * self._turn_per_unit
        self._watch_swing(turn, meter.bearing, seen.gap)
        self._turn += turn
        self._travel += travel
        self._wheel_travel += abs(travel) + abs(turn) / 2
        bearing = self._faint_bearing(meter.glow, turn)
        if meter.bearing is not None and (self.handedness or meter.level > _NO_OFFSET):
            bearing = meter.bearing * (self.handedness or 1)
        if bearing is None:
            self._unseen += abs(travel)
        else:
            nearness = math.sqrt(meter.level) * self._wheel_base / _FULL_LEVEL_RANGE
            self._passing += travel * math.sin(bearing) * nearness
            self._sideways += abs(travel * math.sin(bearing))
        if self._wheel_travel > _STRETCH:
            self._filter(bearing)

    def _restart(self, heading: float) -> None:
        self._heading = heading
        self._state = np.array([heading, heading, 0.0, 1.0])
        self._covariance = np.diag(np.square(_FIRST_DEVIATIONS))
        self._home: float | None = None  # the lamp's usual direction
        self._circled = self._lit_travel = self._net_travel = 0.0

    def assume_drift(self, drift: float | None) -> None:
        """Take another estimate of the wheels' drift, for all the way so far, unless the lamp has given one."""
        if drift is not None and self._covariance[_DRIFT, _DRIFT] > _UNMEASURED_DRIFT**2:
            self._state[_HEADING] += (drift - self._state[_DRIFT]) * self._net_travel
            self._state[_DRIFT], self._heading = drift, float(self._state[_HEADING])

    def _faint_bearing(self, glow: complex, turn: float) -> float | None:
        """From the average of several readings, if the light swings against the robot's turns as a lamp's does."""
        glow = glow if self.handedness >= 0 else glow.conjugate()
        self._in_room *= cmath.rect(1, -turn)
        self._in_room += _AVERAGING * (glow - self._in_room)
        self._on_body += _AVERAGING * (glow - self._on_body)
        if abs(turn) > _SHARP_TURN:
            self._swings += _AVERAGING / 4 * (abs(self._in_room) - abs(self._on_body) - self._swings)
        return cmath.phase(self._in_room) if self._swings > 0 and abs(self._in_room) > _FAINT_GLOW else None

    def _watch_swing(self, turn: float, bearing: float | None, gap: bool) -> None:
        """A robot that turns left sees the lamp swing right. Wheels lag, so the turn must have lasted two steps."""
        before, self._last_bearing = self._last_bearing, bearing
        lasting, self._last_turn = turn * self._last_turn > _SHARP_TURN**2, turn
        if lasting and not gap and bearing is not None and before is not None:
            swing = math.remainder(before - bearing, math.tau) * math.copysign(1, turn)
            if abs(swing) < 2 * abs(turn):  # More is a shadow's edge, or the lamp passing overhead.
                self._swing = min(max(self._swing + swing, -2 * _SURE_SWING), 2 * _SURE_SWING)
            if abs(self._swing) > _SURE_SWING:
                was, self.handedness = self.handedness or 1, 1 if self._swing > 0 else -1
                if self.handedness != was:
                    self._restart(self._heading)

    def _filter(self, bearing: float | None) -> None:
        motion = _NO_MOTION.copy()
        motion[_HEADING, _DRIFT], motion[_LAMP, _NEARNESS] = self._travel, self._passing
        self._state = motion @ self._state
        self._state[_HEADING] += self._turn
        self._net_travel += self._travel
        self._covariance = motion @ self._covariance @ motion.T
        self._covariance[_HEADING, _HEADING] += _SLIP * self._wheel_travel
        self._covariance[_LAMP, _LAMP] += _UNSEEN_PASSING * self._unseen + self._passing**2
        if abs(self._circled) > _CIRCLING:  # Errors in the lamp's nearness now add up, and would pass for drift.
            self._covariance[_LAMP, _LAMP] += _CIRCLING_DOUBT * self._sideways**4
        self._circled += self._passing - self._circled * abs(self._travel) / _CIRCLING_MEMORY
        if bearing is not None:
            surprise = math.remainder(bearing - self._state[_LAMP] + self._state[_HEADING], math.tau)
            if abs(surprise) > 1.2:  # The robot has been carried, or has passed under the lamp.
                self._covariance[_LAMP, _LAMP] += surprise**2
            self._correct(_BEARING, surprise, _BEARING_VARIANCE)
            self._hold_lamp_still()
        self.way += self._wheel_travel
        self._heading = float(self._state[_HEADING])
        self._turn = self._travel = self._passing = self._wheel_travel = self._unseen = self._sideways = 0.0

    def _hold_lamp_still(self) -> None:
        """A lamp that the robot does not drive round stays in much the same direction, so errors cannot add up."""
        lamp = float(self._state[_LAMP])
        if self._home is None or abs(self._circled) > _CIRCLING:
            self._home, self._lit_travel = lamp, 0.0
        elif travel := abs(self._travel):
            self._lit_travel += travel
            if self._lit_travel > _CIRCLING_MEMORY / 3:
                surprise = math.remainder(self._home - lamp, math.tau)
                self._correct(_DIRECTION, surprise, _HOME_VARIANCE / travel)

    def _correct(self, observed: np.ndarray, surprise: float, variance: float) -> None:
        spread = self._covariance @ observed
        gain = spread / (observed @ spread + variance)
        self._state += gain * surprise
        self._covariance -= gain[:, None] * spread
