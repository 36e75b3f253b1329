"""Decides that the robot is at the lamp, whatever the lamp's power and the room's light.

Brightness alone cannot tell a near lamp from a strong one, so the robot's own travel is the ruler. The approach is
the way from half brightness to full, and the run-in is the way on from there.
The robot has arrived when any of these holds:

- The run-in is half as long as the approach. A strong lamp brightens over a longer way. Shadows can cut that way
  short, so it counts as at least the one in the log. Where the ruler is in doubt, this rule is not used.
- It is well into the run-in and heading for the lamp when the light vanishes: the lamp is now above it, where no
  sensor faces. A robot that heads for a lamp enters no shadow.
- The light vanished as it neared the lamp or turned on the spot, and it has since
  hovered in the dark at the very edge of full light.
- It is in bright light and has for some seconds come no nearer, because it is in the lamp's corner.
"""

from typing import Any

from khepera.perception.calibration import LONGEST_APPROACH
from learning.jit import inner

_SHORTEST_RUN_IN = 30.0  # mm, so that a few noisy readings are no arrival
_RUN_IN_SHARE = 0.5  # of the approach; full brightness is 0.8 to 2.4 approaches from the lamp
_PASSING = 25.0  # mm in which the light vanishes under a lamp
_HEADWAY, _LARGEST_SETBACK = 30.0, 150.0  # mm: more than dithering gains, and about the way round a post
_PATIENCE_WHEN_NEAR, _PATIENCE = 2.0, 9.0  # seconds; the longer one is enough to get round a post
_FAR_REACHING = 120.0  # mm of approach; only with more can twice the lamp be fully bright from beyond 200 mm
_ARENA_WIDE = 320.0  # mm of approach; with more, the lamp of the log was itself full from where a run may start
_BRIGHTER_ROOM = 0.88  # of the headroom in the log; the lamp's own scattered light takes less
_GLIMPSE, _WEAKER_LAMP = 0.1, 0.45  # of the approach in the log, of which an unchanged lamp shows over half
_STRAIGHT_AT, _TOWARDS = 0.9, 0.7  # cosines of the lamp's bearing: 25 and 45 degrees
_HOVERING = 90.0  # mm of shuffling about under a lamp between two sights of it; a shadow is soon left for good
_HOVER_MEMORY = 0.8  # left after each stretch of headway, so that shadows on the way do not add up
_GRADUAL = 0.1  # of level in a step; a shadow's edge gives more
_SATURATED = 0.95  # a level

STATE = {
    **dict.fromkeys(("approach", "longest_approach", "gradual", "last_level", "run_in", "headway", "waited"), 0.0),
    "hovered": 0.0,
    "since_full": LONGEST_APPROACH,  # The light has not been full yet.
}


@inner
def has_arrived(state: Any, level: float, headroom: float, travel: float, light_ahead: float) -> bool:
    """`travel` is the last step's, in mm."""
    full, half, was_half = level >= state.arrival, level >= state.arrival / 2, state.last_level >= state.arrival / 2
    if half and not was_half:
        state.gradual = level - state.last_level < _GRADUAL and light_ahead > _STRAIGHT_AT
    state.last_level = level
    # In a brighter room the sensors saturate further from the lamp.
    usual = state.usual_approach * state.usual_headroom / headroom
    needed = max(_SHORTEST_RUN_IN, _RUN_IN_SHARE * max(state.approach, usual))
    state.since_full = 0.0 if full else state.since_full + abs(travel)
    if not half:
        return _is_under_lamp(state, usual, needed, was_half, travel, light_ahead)
    nearer = travel * light_ahead
    if full:
        state.run_in = max(state.run_in + nearer, 0.0)
    else:
        state.approach = min(max(state.approach + nearer, 0.0), LONGEST_APPROACH)
        state.longest_approach = max(state.longest_approach, state.approach)
    in_doubt = _may_be_stronger(state, usual, headroom)
    near = state.run_in > 0.6 * needed and not in_doubt
    # The further a lamp reaches, the brighter it must be before waiting counts. A low wall may be in the way.
    if near or level >= (_SATURATED if in_doubt else state.arrival * min(usual / (2 * _FAR_REACHING), 1.0)):
        state.waited += state.period / (_PATIENCE_WHEN_NEAR if near else _PATIENCE)
    state.headway = max(state.headway + nearer, -_LARGEST_SETBACK)
    if state.headway > _HEADWAY:
        state.headway, state.waited = 0.0, 0.0
        state.hovered *= _HOVER_MEMORY
    return bool(state.waited >= 1 or (full and state.run_in >= needed and not in_doubt))


@inner
def _is_under_lamp(state: Any, usual: float, needed: float, was_half: bool, travel: float, light_ahead: float) -> bool:
    """For a step in the dark."""
    # A lamp whose whole approach was seen, and was short, is weaker than the one in the log.
    weaker = state.gradual and _GLIMPSE * usual < state.approach < _WEAKER_LAMP * usual
    sudden, well_in = state.since_full < _PASSING, state.run_in > (0.0 if weaker else 0.35 * needed)
    under = sudden and well_in and light_ahead > _STRAIGHT_AT and travel > 0
    if was_half and sudden and (light_ahead > _TOWARDS or not travel) and not state.hovered:
        state.hovered = state.period
    state.hovered = state.hovered + state.period if state.hovered and state.since_full < _HOVERING else 0.0
    state.run_in, state.approach = max(state.run_in - max(travel, 0.0) / 4, 0.0), 0.0
    return bool(under or state.hovered > _PATIENCE)


@inner
def _may_be_stronger(state: Any, usual: float, headroom: float) -> bool:
    """The lamp was full at first sight, or the room is brighter, which hides how far the lamp reaches."""
    unseen = state.longest_approach < _GLIMPSE * usual and usual < _ARENA_WIDE
    brighter = headroom < _BRIGHTER_ROOM * state.usual_headroom
    return bool(usual > _FAR_REACHING and (unseen or brighter))
