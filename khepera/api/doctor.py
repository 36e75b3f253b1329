"""Examines a robot, its line and its surroundings, and says what to do about what it finds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from serial.tools.list_ports import comports

from khepera.agents.survey import Survey
from khepera.api.connecting import connect
from khepera.errors import MismatchError
from khepera.perception.calibration import IN_VIEW, falling_light, light_falls
from khepera.perception.health import FROZEN, SUNLIT, standing_faults
from khepera.robot.dialects import Dialect
from khepera.runtime.controller import Observation
from khepera.runtime.edges import drops, sees_edges
from khepera.runtime.session import Connection
from khepera.runtime.supervisor import Expectations
from khepera.settings import Settings

_BRIGHT_WALL = 0.3  # of full scale; white paper that the robot almost touches gives about three times this
_FAINT = 0.03  # of the range from dark to saturated, between the brightest sensor and the dimmest
_SMOOTHING = 8  # steps; averages the noise away, yet a spin still shows each wall
_LEAST_RESPONSE = 0.02  # seconds' worth of a command that a wheel must turn in a step; a fifth of the default period
_DARK_FLOOR = 1.5  # times the reading that counts as a drop; noise and stains may make up the difference
_UNEVEN_FLOOR = 0.5  # of the brightest floor sensor; sound ones on one surface differ by far less
_EDGE_TEST = "Before you trust them at an edge, lift the robot and run this again: all four should then see no floor."


@dataclass(frozen=True)
class Checkup:
    facts: list[str]
    problems: list[str]  # each with its likely cause and cure


def list_ports() -> list[str]:
    """The serial ports of this computer, each with what the system knows of it."""
    return [f"{port.device}  {port.description}" for port in sorted(comports())]


def doctor(
    port: str | Connection, *, seconds: float = 3.0, wheels: bool = False, settings: Settings | None = None
) -> Checkup:
    """Watch the sensors for some seconds. The robot moves only if `wheels` is true, and then hardly from the spot."""
    with connect(port, settings) as session:
        robot, dialect, budget = session.robot, session.dialect, session.budget
        facts = [
            f"Robot: {dialect.title}, version {'/'.join(robot.versions())}, on {robot.port} at {robot.baud} baud",
            f"Round trip: up to {budget.exchange * 1000:.1f} ms; a whole step up to {budget.step * 1000:.1f} ms",
        ]
        if (volts := robot.battery()) is not None:
            facts.append(f"Battery: {volts:.2f} V")
        problems, wanted = [], session.settings.period
        try:
            if (period := session.settle_period()) > wanted:
                slowed = f"The line is too slow for {wanted * 1000:g} ms a step, so logs would use {period * 1000:g} ms"
                problems.append(f"{slowed}. {dialect.slow_line_advice(robot.baud)}.")
        except MismatchError as error:
            problems.append(str(error))
        watches_edges = session.settings.edges and sees_edges(dialect)
        if wheels and watches_edges and any(drops(robot.proximity()[dialect.ring :], dialect)):
            problems.append("The wheels were not tried, since the robot does not move while it sees no floor.")
            wheels = False
        survey = Survey(dialect, session.settings.period, session.top_speed, seconds, wheels)
        if wheels and watches_edges:
            survey.notice += " Before all this it rolls 3 cm forwards, since it cannot see the floor behind it."
        session.expectations = Expectations(examining=True)
        with session.loop(survey, survey.steps, command="doctor") as (loop, summary):
            loop.run()
        polarity = session.settings.light_polarity
    if summary.line_faults:
        problems.append(f"{summary.line_faults} replies were damaged or late. Check the cable, plugs and battery.")
    if summary.outcome != "finished":  # Half a survey would blame the wheel whose turn had not come.
        problems.append(f"The examination was cut short ({summary.outcome}), so nothing was judged. Run it again.")
        return Checkup(facts, problems)
    proximity = np.array([seen.proximity for seen in survey.seen])
    raw_light = np.array([seen.light for seen in survey.seen])
    falls = light_falls(raw_light, dialect, polarity)
    light = falling_light(raw_light, dialect, falls)
    facts += [f"{name}: {' '.join(f'{value:.0f}' for value in np.median(values, axis=0))}"
              for name, values in (("Proximity", proximity), ("Light", raw_light))]  # fmt: skip
    if dialect.light_falls is None:
        facts.append(f"Light readings {'fall' if falls else 'rise'} with brightness")
    problems += _sensor_problems(proximity[:, : dialect.ring], light, dialect)
    if watches_edges:
        floor = np.median(proximity[:_SMOOTHING, dialect.ring :], axis=0)  # before it moved
        problems += (floor_problems := list(_floor_problems(floor, dialect)))
        facts.append(f"Floor sensors: {'see below' if floor_problems else 'all four see the floor'}. {_EDGE_TEST}")
    elif dialect.layout.floor:
        facts.append("Floor sensors: not used. Nothing keeps this robot from falling off a table, so give it walls.")
    problems += [fault for fault in summary.faults if fault not in problems]
    if wheels:
        wheel_problems = list(_wheel_problems(survey.seen, loop.supervisor.motion.handedness, dialect))
        problems += wheel_problems
        facts.append(
            f"Wheels: {'see below' if wheel_problems else 'both turn as told'}. "
            "If the first spin went to the right, check the motor plugs."
        )
    return Checkup(facts, problems)


def _sensor_problems(proximity: np.ndarray, light: np.ndarray, dialect: Dialect) -> Iterator[str]:
    yield from (faults := list(standing_faults(proximity, light, dialect)))
    if FROZEN in faults:
        return
    span = dialect.darkest - dialect.brightest
    if SUNLIT not in faults and np.median(np.ptp(_smoothed(light), axis=1)) < _FAINT * span:
        yield (
            "The lamp is off, or too faint in infrared from here. Use a filament or halogen bulb (LED and fluorescent "
            "lamps give almost none), set it low, and try again from 30 cm."
        )
    echo = (_smoothed(proximity) - np.percentile(proximity, 25)).max() / dialect.full_scale
    if echo < _BRIGHT_WALL:
        seen = "Walls give only a weak echo" if echo > 3 * IN_VIEW else "No wall is in view"
        yield (
            f"{seen}. If the robot is almost touching one, the walls are too dark to see: line them with white paper. "
            "If not, put it against one and run this again."
        )


def _floor_problems(floor: np.ndarray, dialect: Dialect) -> Iterator[str]:
    def named(sensors: Iterable[object]) -> str:
        return ", ".join(str(sensor) for sensor, chosen in zip(dialect.layout.floor, sensors, strict=True) if chosen)

    if any(over := drops(floor.tolist(), dialect)):
        yield (
            f"Sensor {named(over)} sees no floor, so the robot will not move. That is right if it is lifted or at "
            "an edge. If not, clean the sensor. On a black floor, put up walls and set `edges = false`."
        )
    elif any(drops((floor / _DARK_FLOOR).tolist(), dialect)):
        yield "The floor is so dark that the robot may take it for an edge. Cover it with something paler."
    elif (weak := floor < _UNEVEN_FLOOR * floor.max()).any():
        yield f"Sensor {named(weak)} sees a much darker floor than the others. Unless it is over a mark, clean it."


def _smoothed(readings: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(readings, min(len(readings), _SMOOTHING), axis=0).mean(axis=2)


def _wheel_problems(seen: list[Observation], handedness: int, dialect: Dialect) -> Iterator[str]:
    last_speeds = np.array([observation.speeds for observation in seen])
    if all(observation.counters for observation in seen):
        travel = np.diff([observation.counters or () for observation in seen], axis=0)
        response = np.linalg.lstsq(last_speeds[1:], travel, rcond=None)[0]  # (command, counter)
        least = _LEAST_RESPONSE * dialect.pulses_per_second
        for wheel, name in enumerate(("left", "right")):
            if abs(response[wheel, 1 - wheel]) > max(abs(response[wheel, wheel]), least):
                yield f"The command for the {name} wheel turns the other one. Check the motor plugs."
            elif response[wheel, wheel] < -least:
                yield f"The {name} wheel counts backwards. Check its motor plug."
            elif response[wheel, wheel] < least:
                yield f"The {name} wheel does not turn. Free it of dust and hair, and charge the battery."
    if handedness < 0:
        yield (
            "The robot turns right when told to turn left: its motors are swapped or reversed. "
            "Check the motor plugs. Training and `run` adapt to swapped motors."
        )
