"""Follows a wall by raw echoes, at whatever distance they are strong enough to steer by.

The numbers came from a random search for speed without contact, over simulated robots and arenas.
"""

import math

from khepera.robot.dialects import Dialect

_WANTED_ECHO = 0.095  # of full scale: about 33 mm from a white wall for a Khepera I, and 20 mm for a II
_OF_STRONGEST = 0.2  # Dark walls never read high, so it is at most this share of the strongest echo so far.
_FAINTEST = 0.055  # of full scale; any less, and noise would steer
_LOST_ECHO = 0.2  # of the wanted echo
_BLOCKED = 0.7  # wanted echoes ahead at which a corner begins
_CLEAR = 0.22  # and ends
_DIAGONAL_WEIGHT = 1.7  # A diagonal sensor sees the wall from further off, and sees it coming.
_GAIN = 0.3  # turn for a log of the echo's error
_DAMPING = 0.18  # and for its change in one step
_WARY = 0.45  # and for the echo ahead
_GENTLE = 0.4  # for each step of delay
_ROUNDING = 0.6  # The turn, against the forward speed, that rounds a wall's end at the usual distance.
_LONGEST_ROUNDING = 4.2  # radians without a wall, which is more than any wall's end takes


class WallFollower:
    """`side` is 1 for a wall on the left and -1 for one on the right. Turns are positive to the left."""

    def __init__(self, dialect: Dialect, side: int, strongest_echo: float) -> None:
        layout = dialect.layout
        self.side = side
        self._near, self._far = (layout.left, layout.right)[::side]
        self._weights = layout.weights(diagonal=_DIAGONAL_WEIGHT, sides=1)
        self._front = layout.front
        self._wanted = min(_WANTED_ECHO * dialect.echo_scale, _OF_STRONGEST * strongest_echo)
        self._wanted = max(self._wanted, _FAINTEST * dialect.echo_scale)
        self._damping = _DAMPING * dialect.size  # A larger robot's step changes its echoes less.
        self._cornering = True  # The wall that it has just met is still ahead.
        self._error: float | None = None
        self._rounded = 0.0

    @property
    def is_lost(self) -> bool:
        return self._rounded > _LONGEST_ROUNDING

    @property
    def is_steady(self) -> bool:
        """Whether it is running beside the wall, and not turning at a corner or an end."""
        return self._error is not None

    def steer(self, echoes: list[float], last_turn: float, delay: int = 0) -> tuple[float, float]:
        """Forward speed and turn, in shares of the top speed. `last_turn` is in radians.

        Where the echoes come `delay` steps late, it steers more gently, or it would weave.
        """
        gentle = 1 / (1 + _GENTLE * delay)
        near, far = (max(echoes[s] * self._weights[s] for s in flank) for flank in (self._near, self._far))
        wanted = max(self._wanted, far)  # In a narrow passage, keep to the middle.
        ahead = max(echoes[sensor] for sensor in self._front) / max(self._wanted, min(near, far))
        self._cornering = ahead > (_CLEAR if self._cornering else _BLOCKED)
        if self._cornering:
            self._error = None
            return 0.0, -self.side * gentle
        if near < _LOST_ECHO * self._wanted:
            self._error = None
            self._rounded += abs(last_turn)
            turn = -_ROUNDING
        else:
            error = math.log(near / wanted)
            change = 0.0 if self._error is None else error - self._error
            self._error, self._rounded = error, 0.0
            turn = (_GAIN * error * gentle + self._damping * change) * gentle + _WARY * max(ahead - _CLEAR, 0)
            turn = max(turn, -_ROUNDING)
        speed = gentle**0.5 / (1 + abs(turn))
        return speed, -self.side * turn * speed
