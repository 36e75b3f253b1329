"""Whether logs can teach a task at all, and what more they could use. No simulator is involved."""

from collections.abc import Sequence

import numpy as np

from khepera.errors import TrainingError
from khepera.logs.reader import Log
from khepera.perception.calibration import Calibration
from khepera.perception.monitor import events_in
from khepera.tasks.base import Task
from khepera.tasks.experience import Experience

FEWEST_TRANSITIONS = 200
_AMPLE_TRANSITIONS = 1400
_AMPLE_STEPS = 40  # of each kind
_SILENT = "never responded, so others stand in; check it with `khepera doctor`"
_FEWEST_MARKS, _AMPLE_MARKS = 10, 300
AMPLE_VISITS = 3
_NEAR = 0.3  # closeness


def check_length(steps: int, transitions: int, findings: Sequence[str] = ()) -> None:
    """`findings` are those of `health.examine`."""
    if findings and steps >= FEWEST_TRANSITIONS > transitions:
        raise TrainingError(
            f"Only {transitions} of the log's {steps} steps can be used. Put right what was found, and record again:"
            + "".join(f"\n- {finding}" for finding in findings)
        )
    if steps == 0:
        raise TrainingError("The log is empty: it holds no steps. Record some with `khepera collect`.")
    if steps >= 2 * FEWEST_TRANSITIONS > 2 * transitions:
        raise TrainingError(
            f"The log is broken by so many gaps that only {transitions} of its {steps} steps can be used. "
            "Check the line with `khepera doctor`, then record again."
        )
    if transitions < FEWEST_TRANSITIONS:
        raise TrainingError(
            f"The log is too short: {transitions} usable steps, and training needs at least {FEWEST_TRANSITIONS}. "
            "Record more with `khepera collect`; `train` takes several logs."
        )


def check_light(calibrations: list[Calibration], why_no_map: str = "") -> None:
    if not any(calibration.saw_light for calibration in calibrations):
        if why_no_map:  # The room may well be dark on purpose.
            raise TrainingError(f"The log gives no map, and has no light to steer by. As for the map, {why_no_map}.")
        raise TrainingError(
            "The log has no light in it: the light sensors show only noise, or it was imported without their columns. "
            "Switch on a lamp that gives infrared "
            "(a filament or halogen bulb, not an LED), set it low enough for the sensors, and record again."
        )


def check_teachable(task: Task, steps: Experience) -> None:
    if task.carried_back:  # Only whole trials count, and the agent finds those.
        return
    if np.ptp(steps.speeds[:, 1] - steps.speeds[:, 0]) == 0 or np.ptp(steps.forward) == 0:
        raise TrainingError(
            "The log does not show both driving and turning, so it cannot teach when to do which. "
            "Record one with `khepera collect`."
        )
    if steps.before.closeness.max() < _NEAR / 2:
        raise TrainingError(
            "The robot never saw a wall in this log, so a policy from it would drive into them. "
            "Record for longer, in a smaller arena, or with walls of a lighter colour."
        )
    if task.settings.reward_from == "marks" and np.abs(steps.marks).sum() < _FEWEST_MARKS:
        raise TrainingError(
            f"Rewards are set to come from marks, and the log has fewer than {_FEWEST_MARKS}. "
            "Press + and - during `khepera collect`, or take rewards from the sensors."
        )


def shortcomings(task: Task, steps: Experience, calibrations: list[Calibration], logs: Sequence[Log]) -> list[str]:
    """What the logs lack, in words. `steps` are their transitions. The agent of a maze or a route says so itself."""
    if task.plan:
        return []
    lacks, layout, reward_from = [], task.dialect.layout, task.settings.reward_from
    if len(steps) < _AMPLE_TRANSITIONS:
        lacks.append(f"only {len(steps)} usable steps; record 1,500 at least, and 4,500 for the best result")
    for side, sensors in {"on the left": layout.left, "ahead": layout.front, "on the right": layout.right}.items():
        count = int((steps.before.closeness[:, sensors].max(axis=1) > _NEAR).sum())
        if count < _AMPLE_STEPS:
            lacks.append(f"{_seldom(count)} near a wall {side}; record for longer or in a smaller arena")
    lit = any(calibration.saw_light for calibration in calibrations)
    if task.needs_light and not lit:
        lacks.append("no light seen, so the policy cannot find a lamp (LEDs give no infrared); `run --to` needs none")
    elif task.needs_light:
        ahead, aside = steps.before.light_ahead, steps.before.light_aside
        for side, cosine in {"ahead": ahead, "behind": -ahead, "on the left": aside, "on the right": -aside}.items():
            if (count := int((cosine > 0.7).sum())) < _AMPLE_STEPS:
                lacks.append(f"{_seldom(count)} with the light {side}; record for longer or use a stronger lamp")
    visits = sum(int(events_in(log, task.all_settings).visits.sum()) for log in logs)
    if lit and task.seeks_lamp and visits < AMPLE_VISITS:
        lacks.append(
            f"lamp reached {('never', 'once', 'twice')[visits]}; steering needs only its glow, but if `run` "
            "does not announce arrival, lower the lamp or `task.arrival`"
        )
    marks = round(float(np.abs(steps.marks).sum()))
    if reward_from == "marks" and marks < _AMPLE_MARKS:
        lacks.append(f"only {marks} marks; teaching by marks alone takes several hundred")
    if reward_from == "marks" and steps.marks.min() >= 0:
        lacks.append("no punishments, so nothing teaches it to avoid walls; press - whenever it runs up to one")
    if reward_from == "sensors" and marks >= _FEWEST_MARKS:
        lacks.append(f"{marks} marks were not used; add `--reward-from both` if they should count")
    return lacks + [
        f"{sensor} {_SILENT}" for sensor, logs in _dead(calibrations).items() if len(logs) == len(calibrations)
    ]


def dead_in_some(calibrations: list[Calibration], names: list[str]) -> list[str]:
    """The sensors that were dead in only some of the logs, each with the first such log."""
    return [
        f"in {names[logs[0]]}{f' and {len(logs) - 1} more' * (len(logs) > 1)}, {sensor} {_SILENT}"
        for sensor, logs in _dead(calibrations).items()
        if len(logs) < len(calibrations)
    ]


def _dead(calibrations: list[Calibration]) -> dict[str, list[int]]:
    logs: dict[str, list[int]] = {}
    for number, calibration in enumerate(calibrations):
        for kind in ("proximity", "light"):
            for sensor in np.flatnonzero(getattr(calibration, f"dead_{kind}")):
                logs.setdefault(f"{kind} sensor {sensor}", []).append(number)
    return logs


def _seldom(count: int) -> str:
    return f"only {count} steps" if count else "never"
