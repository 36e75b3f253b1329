"""Follows a wall: spin at a corner, round the wall's end, and between them steer by a PD law.

The bug algorithm uses the same law with its own gains. Those here came from a random search for speed without contact,
over simulated robots and arenas.
"""

import math
from typing import Any

from khepera.perception.floors import FRONT, LEFT_DIAGONAL, LEFT_SIDE, RIGHT_DIAGONAL, RIGHT_SIDE
from khepera.robot.dialects import Dialect
from learning.jit import inner

_WANTED_ECHO = 0.095  # of full scale: about 33 mm from a white wall for a Khepera I, and 20 mm for a II
_OF_STRONGEST = 0.2  # Dark walls never read high, so it is at most this share of the strongest echo so far.
_FAINTEST = 0.055  # of full scale; any less, and noise would steer
_LOST_ECHO = 0.2  # of the wanted echo
_DIAGONAL_WEIGHT = 1.7  # A diagonal sensor sees the wall from further off, and sees it coming.
_GAIN, _DAMPING, _WARY = 0.3, 0.18, 0.45  # turn for the log of the echo's error, its change, and the echo ahead
_GENTLE = 0.4  # for each step of delay
_LONGEST_ROUNDING = 4.2  # radians without a wall, which is more than any wall's end takes


@inner
def turn_from_wall(follower: Any, ahead: float, correction: float, shy: float, is_lost: bool, way: float) -> float:
    """1 is a spin. `correction` is the PD law's turn, `shy` that for other obstacles, and `way` the last step's."""
    follower.spinning = ahead > (follower.free if follower.spinning else follower.blocked)
    if follower.spinning:
        return 1.0
    follower.lost_for = follower.lost_for + way if is_lost else 0.0
    if is_lost:
        return float(shy - follower.rounding * (follower.lost_for > follower.onward))
    return float(shy + max(correction, -follower.rounding))


class WallFollower:
    """By raw echoes, at whatever distance they are strong enough to steer by.

    `side` is 1 for a wall on the left and -1 for one on the right. Turns are positive to the left.
    """

    blocked, free = 0.7, 0.22  # wanted echoes ahead at which a corner begins, and ends
    rounding, onward = 0.6, -1.0  # This turn, against the forward speed, rounds a wall's end. It begins at once.
    spinning, lost_for = True, 0.0  # The wall that it has just met is still ahead.

    def __init__(self, dialect: Dialect, side: int, strongest_echo: float) -> None:
        self.side = side
        self._wanted = min(_WANTED_ECHO * dialect.echo_scale, _OF_STRONGEST * strongest_echo)
        self._wanted = max(self._wanted, _FAINTEST * dialect.echo_scale)
        self._damping = _DAMPING * dialect.size  # A larger robot's step changes its echoes less.
        self._error = 0.0
        self.is_steady = False  # whether it is running beside the wall, and not turning at a corner or an end

    @property
    def is_lost(self) -> bool:
        return self.lost_for > _LONGEST_ROUNDING

    def steer(self, echoes: list[float], last_turn: float, delay: int = 0) -> tuple[float, float]:
        """Forward speed and turn, in shares of the top speed, by each sector's echo and the last radians.

        Where the echoes come `delay` steps late, it steers more gently, or it would weave.
        """
        gentle = 1 / (1 + _GENTLE * delay)
        left = max(_DIAGONAL_WEIGHT * echoes[LEFT_DIAGONAL], echoes[LEFT_SIDE])
        right = max(_DIAGONAL_WEIGHT * echoes[RIGHT_DIAGONAL], echoes[RIGHT_SIDE])
        near, far = (left, right) if self.side > 0 else (right, left)
        ahead = echoes[FRONT] / max(self._wanted, min(near, far))
        is_lost, before = near < _LOST_ECHO * self._wanted, self._error
        self._error = error = 0.0 if is_lost else math.log(near / max(self._wanted, far))  # the middle of a passage
        correction = (_GAIN * error * gentle + self._damping * (error - before) * self.is_steady) * gentle
        turn = turn_from_wall(self, ahead, correction + _WARY * max(ahead - self.free, 0), 0, is_lost, abs(last_turn))
        self.is_steady = not (self.spinning or is_lost)
        speed = 0.0 if self.spinning else gentle**0.5 / (1 + abs(turn))
        return speed, -self.side * turn * (speed or gentle)
