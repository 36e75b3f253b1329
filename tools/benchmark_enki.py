"""Records, trains and sends the robot to random points, all on Enki's Khepera in generated arenas with no lamp.

A trip is right if arrival is announced within 50 mm of the point, with nothing touched. An arrival is false if it is
announced over 100 mm from it. No setting may be chosen on these figures.
"""

import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import arenas
import click
import numpy as np
from enki import RADIUS, EnkiRobot, EnkiWorld

import khepera

RIGHT, FALSE = 50.0, 100.0  # mm
_TRIP_STEPS = 2400  # four minutes
_GOAL_CLEARANCE = 15.0  # mm from the rim of a robot that stands on the point


class Trip(NamedTuple):
    outcome: str
    way: float  # mm from the start to the point, in a straight line
    miss: float = np.inf  # mm from the end to the point
    touched: bool = False

    @property
    def right(self) -> bool:
        return self.outcome == "arrived" and self.miss <= RIGHT and not self.touched

    @property
    def false(self) -> bool:
        return self.outcome == "arrived" and self.miss > FALSE


class _TracedWorld(EnkiWorld):
    """Notes where each set of readings was taken. Their noise makes them unique, so they find a log's true path."""

    def __init__(self, *arguments: object) -> None:
        self.taken_at: dict[tuple[int, ...], complex] = {}
        super().__init__(*arguments)

    def step(self, pulses_per_second: np.ndarray, seconds: float) -> None:
        super().step(pulses_per_second, seconds)
        self.taken_at[(*self.proximity[0].tolist(), *self.light[0].tolist())] = complex(*self.positions[0])


def _frame(policy: khepera.Policy, log: khepera.Log, world: _TracedWorld) -> tuple[complex, complex, float]:
    """The turn and shift from the arena's frame to the map's, and the RMS error of the mapped path after them."""
    true = np.array([world.taken_at[tuple(row)] for row in np.hstack([log.proximity, log.light]).tolist()])
    mapped = khepera.load_agent(policy).poses_of(log)[:, :2] @ [1, 1j]
    true, mapped = true[np.isfinite(mapped)], mapped[np.isfinite(mapped)]
    turn = np.exp(1j * np.angle(np.vdot(true - true.mean(), mapped - mapped.mean())))
    shift = mapped.mean() - turn * true.mean()
    return turn, shift, float(np.sqrt(np.mean(np.abs(turn * true + shift - mapped) ** 2)))


@contextlib.contextmanager
def _connected(robot: EnkiRobot, pty: bool) -> Iterator[khepera.Connection]:
    with robot.on_pty() if pty else contextlib.nullcontext() as server:
        yield khepera.Connection(server.port, unpaced=True) if server else robot.in_process()


def trips_in(number: int, count: int, steps: int | None, pty: bool) -> tuple[list[Trip], str]:
    """The trips in one arena, and a note on its map."""
    kind = arenas.KINDS[number % len(arenas.KINDS)]
    robot = EnkiRobot(arenas.arena(number, kind, RADIUS), number, _TracedWorld)
    world, trips, frame = robot.world, [], None
    with tempfile.TemporaryDirectory() as folder:
        try:
            with _connected(robot, pty) as port:
                khepera.collect(port, Path(folder, "log"), steps=steps, seed=number)
            log = khepera.load_log(Path(folder, "log"))
            policy = khepera.train(log)
            frame = _frame(policy, log, world)
            note = f"{kind}, path {frame[2]:.0f} mm off"
        except khepera.KheperaError as error:
            note = f"{kind}, {error}"
    for trip in range(count):
        world.restart(1000 * number + trip)
        while world.clearances()[0] < _GOAL_CLEARANCE:
            world.scatter()
        goal = robot.position
        world.scatter()
        way, contacts = abs(robot.position - goal), world.contacts[0]
        if not frame:
            trips.append(Trip("no map", way))
            continue
        point = frame[0] * goal + frame[1]
        try:
            with _connected(robot, pty) as port:
                outcome = khepera.run(policy, port, to=(point.real, point.imag), steps=_TRIP_STEPS).outcome
        except khepera.KheperaError as error:
            outcome = type(error).__name__
        trips.append(Trip(outcome, way, abs(robot.position - goal), bool(world.contacts[0] > contacts)))
    return trips, note


def _summary(trips: list[Trip]) -> str:
    right, outcomes = sum(trip.right for trip in trips), Counter(trip.outcome for trip in trips)
    return (
        f"{right} of {len(trips)} right ({right / len(trips):.0%}), {sum(trip.false for trip in trips)} false, "
        f"{sum(trip.touched for trip in trips)} with contact, "
        f"{sum(trip.miss <= RIGHT for trip in trips)} ended within {RIGHT:.0f} mm; "
        + ", ".join(f"{outcome} {times}" for outcome, times in outcomes.most_common())
    )


@click.command(help=__doc__)
@click.option("--arenas", "count", type=click.IntRange(1), default=20, show_default=True)
@click.option("--first", type=click.IntRange(0), default=10_000, show_default=True, help="The first arena's number.")
@click.option("--trips", type=click.IntRange(1, 1000), default=5, show_default=True, help="In each arena.")
@click.option("--steps", type=click.IntRange(1), help="Of each log. By default `collect` decides.")
@click.option("--pty", is_flag=True, help="Go through a pseudo-terminal, which is slower.")
def main(count: int, first: int, trips: int, steps: int | None, pty: bool) -> None:
    everything = []
    for number in range(first, first + count):
        made, note = trips_in(number, trips, steps, pty)
        click.echo(f"{number} ({note}): {_summary(made)}")
        everything += made
    click.echo(f"In all: {_summary(everything)}")
    null = np.mean([trip.way <= RIGHT for trip in everything])
    click.echo(f"A robot that announced arrival at its start would be right in {null:.0%}.")


if __name__ == "__main__":
    main()
