"""All that a page shows, as plain values. It only reads the station, and never makes the robot's thread wait."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from khepera.live.agenda import Activity
from khepera.live.station import Station
from khepera.navigation.map import ArenaMap
from khepera.navigation.trip import State
from khepera.perception.calibration import nominal_calibration
from khepera.reports.player import drawn_plan, drawn_robot

_ACTIVITIES = {
    Activity.STEERING: "Driving by hand",
    Activity.PAUSED: "Exploring is paused",
    Activity.TRAINING: "Training…",
    Activity.DISCONNECTED: "Not connected to the robot",
}
_STATES: dict[str, str] = {
    State.LOCALISING: "finding out where it is",
    State.VERIFYING: "making sure where it is",
    State.SEARCHING: "looking for another way",
    State.RECOVERING: "backing out of a tight spot",
}


class PageState:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._tracer = ThreadPoolExecutor(1)  # Tracing a large map's walls would hold the pages up.
        self._map: ArenaMap | None = None
        self._plan: dict[str, Any] | None = None

    def parts(self) -> dict[str, Any]:
        station, agenda = self._station, self._station.agenda
        summary, track, editor, policy = station.summary, station.track, agenda.editor, station.policy
        is_exploring = agenda.activity.is_recording
        own_map = None if is_exploring else agenda.arena_map
        calibration = policy.metadata.calibration if policy else nominal_calibration(summary.dialect, summary.period)
        return {
            "activity": agenda.activity,
            "doing": self._doing(),
            "said": agenda.said,
            "progress": summary.steps / summary.limit if is_exploring and summary.limit else None,
            "step": summary.steps,
            "missedTicks": summary.timing.missed_ticks,
            "robot": drawn_robot(summary.dialect, calibration),
            "readings": {"proximity": summary.observation.proximity, "light": summary.observation.light},
            "battery": summary.volts,
            "located": track.located,
            "trail": track.trail,
            "plan": self._plan_of(own_map or track.grown_map),
            "places": [(name, *point) for name, point in own_map.facts.names.items()] if own_map else [],
            "zones": own_map.facts.keep_out if own_map else [],
            "tour": agenda.tour,
            "policy": station.policy_file.name if own_map and station.policy_file else None,
            "files": station.files,
            "pace": agenda.pace,
            "table": editor and editor.plan(),
            "truth": editor and editor.truth(),
        }

    def _doing(self) -> str:
        station, agenda = self._station, self._station.agenda
        trip, tour = station.trip, agenda.tour
        if station.summary.blind and agenda.activity != Activity.DISCONNECTED:
            return "The robot does not answer. Lift it if it moves"
        if agenda.activity == Activity.GOING and tour:
            left = f"{round(trip.distance_left, -1):.0f} mm to go" if math.isfinite(trip.distance_left) else ""
            return ": ".join(filter(None, [f"Going to {tour[0].label}", _STATES.get(trip.state, left)]))
        if agenda.activity == Activity.EXPLORING:
            return f"Exploring: {station.summary.controller.status()}"
        return _ACTIVITIES.get(agenda.activity, "Standing still")

    def _plan_of(self, arena_map: ArenaMap | None) -> dict[str, Any] | None:
        """The last one stands in until this one is traced."""
        if arena_map is not self._map:
            self._map = arena_map
            self._tracer.submit(self._trace, arena_map)
        return self._plan if arena_map else None

    def _trace(self, arena_map: ArenaMap | None) -> None:
        self._plan = drawn_plan(arena_map.plan()) if arena_map else None
