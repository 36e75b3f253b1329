"""CQ-L: in each stage of a route, the likeliest module picks the next cell of a learned map.

The modules learn from where each move was seen to lead. The gate learns the order from the task's reward.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from khepera.agents.hand_written import HandWritten
from khepera.agents.interface import Decision, Observations, State
from khepera.agents.places.steering import fit_steering
from khepera.agents.policy import Metadata, Policy, TrainingReport
from khepera.agents.route import cells, placing
from khepera.agents.route.cells import NOWHERE
from khepera.agents.route.scouting import Scout, effort
from khepera.agents.route.walkers import Walkers
from khepera.agents.views import Flow
from khepera.errors import MismatchError, TrainingError
from khepera.logs.reader import Log
from khepera.navigation.map import ArenaMap
from khepera.navigation.mapping import survey
from khepera.navigation.overlay import overlay_of
from khepera.navigation.trip import LOST
from khepera.settings import Arena, schema
from khepera.settings.arena import plain_name
from khepera.tasks.dataset import Dataset
from khepera.tasks.experience import Experience
from khepera.tasks.goals import Route
from khepera.tasks.rewards import RewardFunction
from khepera.tasks.skills import Skill
from learning.online.replay import ReplayBuffer
from learning.selection import cq_l
from learning.slam.readings import xy

_IMPOSSIBLE = -1e6  # the value of an action that a cell does not have
_OUTCOMES = 2  # that are remembered of each action. With so few, a passage that gets blocked is soon given up.
_KEPT_MOVES = 2000  # about an hour of the robot's
_SWEEPS, _LOG_SWEEPS = 3, 200  # over the known moves: as many as fit into one step, and enough to settle
_USUAL_STOPS = 3  # that `cq_l.steps` is meant for
_COMPLETING, _FINDING = 0.97, 0.7  # the least shares, of the cells to start in and of the tries to find itself
_ADD_A_LANDMARK = "put a lamp or a block off the arena's middle, and start again"
_NO_MAP = "it has no map yet, so it only wanders; give it more steps, and start --from its log"
_CHANGED = "The arena no longer fits the map, so the robot maps it again."


class CompositionalQ(HandWritten):
    """Until it has a map, it wanders as the hand-written controller does."""

    name = "cq-l"
    Options = schema.CqL
    own_task = Route
    wanted_steps = 4500
    learned = ("q", "gate", "bias")
    task: Route
    floor: cells.Cells | None = None

    def __init__(self, metadata: Metadata, reward: RewardFunction | None = None) -> None:
        super().__init__(metadata, reward)
        assert metadata.plan and metadata.plan.route
        self._plan, self._route = metadata.plan, metadata.plan.route
        # While it learns:
        self._moves = ReplayBuffer(_KEPT_MOVES)
        self._scout: Scout | None = None
        self._walker: Walkers | None = None
        self._stage = self._rounds = 0
        self._found: list[bool] = []  # whether it found itself, in each try on a new map
        self._module: int | None = None
        self._under_way: tuple[int, int] | None = None  # a cell and an action

    @property
    def composer(self) -> cq_l.Composer:
        return cq_l.Composer(self.arrays["q"], self.arrays["gate"], self.arrays["bias"])

    def initial_arrays(self) -> dict[str, np.ndarray]:
        if not (floor := self.floor):
            return {}
        places, stages = len(floor.goals), self.task.stops
        # A move that was never made counts as worse than any detour that is known.
        q = np.where(floor.neighbours == NOWHERE, _IMPOSSIBLE, -float(len(floor.points)))
        return cq_l.Composer(np.tile(q, (places, 1, 1)), np.zeros((stages, places)), np.zeros(stages))._asdict()

    def load(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        arena_map = ArenaMap.of(self.arrays, self.facts, self.dialect)
        if arrays and not arena_map:
            raise ValueError("it has modules, but no map")
        self.floor = cells.Cells(self, arena_map) if arena_map else None
        super().load(arrays)

    def resume(self, earlier: Policy) -> None:
        """An earlier policy brings its map and its modules, and its gate too unless the order is new."""
        old = self.with_policy(earlier)
        if not old.floor:
            return
        if not self._route.places:
            self._adopt(old._plan)
        if old._route.places != self._route.places:
            raise MismatchError(
                "The earlier policy was learned with other places. Only the order may change; "
                "otherwise leave out --from."
            )
        arrays, shape = dict(earlier.arrays), (*old.floor.neighbours.shape, _OUTCOMES)
        if list(map(plain_name, old._route.order)) != list(map(plain_name, self._route.order)):
            stages = self.task.stops
            arrays |= {"gate": np.zeros((stages, len(old.floor.goals))), "bias": np.zeros(stages)}
        super().resume(Policy(earlier.metadata, arrays))
        self.arrays["outcomes"] = self.checked("outcomes", np.int64, *shape).clip(NOWHERE, shape[0] - 1)

    def _adopt(self, plan: Arena) -> None:
        """For a route that gives only an order: take the walls and the places of this plan."""
        assert plan.route
        placing.check_named(self._route, [place.name for place in plan.route.places])
        self._route = replace(self._route, places=plan.route.places)
        self._plan = self.task.plan = replace(plan, route=self._route)
        self.metadata = replace(self.metadata, plan=self._plan)

    # Driving

    def initial_state(self, count: int) -> State:
        if not self.floor:
            return super().initial_state(count)
        return Walkers(self.floor, count, int(self.composer.gate[0].argmax()))

    def keep(self, state: State, robots: np.ndarray) -> State:
        return state.keep(robots) if self.floor else super().keep(state, robots)

    def act(self, observations: Observations, state: State) -> Any:
        """The robot goes by the order that its gate has learned."""
        if not self.floor:
            return Decision(super().act(observations, state), status="no map")
        walkers, stops = state, self.floor.goals[self.composer.gate.argmax(axis=1)]
        (made, failed), trips = walkers.look(observations), walkers.trips
        reached = made & walkers.is_visit
        gave_up = failed & (walkers.is_visit | [trip.outcome == LOST for trip in trips])
        walkers.visits += reached
        for robot in np.flatnonzero(made | failed).tolist():
            here, stage = walkers.here[robot], walkers.visits[robot] % len(stops)
            cell = self.floor.neighbours[here, cq_l.best_action(self.composer, stage, here)]
            # After a move has failed, the modules would only try it again. So the planner takes over for this stage.
            cell = stops[stage] if failed[robot] or here == stops[stage] else cell
            walkers.go(robot, cell, is_visit=cell == stops[stage])
        done, status = gave_up | reached & (walkers.visits % len(stops) == 0), f"places reached {walkers.visits[0]}"
        outcome, notice = (trips[0].outcome, trips[0].reason) if gave_up[0] else ("completed the route", "")
        return Decision(walkers.speeds(observations), done, reached, outcome, status, notice)

    # Learning from logs

    def fit(self, dataset: Dataset) -> TrainingReport:
        """Map the arena, and learn from the path on it as if the robot were driving it now."""
        surveyed, base = survey(dataset, self.task, self.settings.places.names), self.dialect.wheel_base
        if not (arena_map := surveyed.arena_map):
            if self.metadata.command == "train":  # `learn` goes on to explore.
                raise TrainingError(
                    "No map of the arena can be made from this log, and a route needs one. "
                    "Record 4,500 steps or more with `khepera collect`."
                )
            return TrainingReport()
        if self._route.places:
            overlay = overlay_of(arena_map, self._plan, base)
        else:
            overlay = 1, 0
            self._adopt(placing.plan_with_named_places(arena_map, self._route))
        places = placing.places_on(arena_map, self._route, overlay, base)
        order = {name: self.arrays[name] for name in ("gate", "bias") if self.floor}  # It holds on any map.
        arrays, self.facts = arena_map.stored()
        self.facts["route"] = {"names": list(places), "overlay": xy(np.array(overlay, complex)).tolist()}
        arrays |= fit_steering(dataset, self.task, arena_map.facts.gauges, self.metadata.seed)
        self.metadata = replace(self.metadata, calibration=dataset.calibration)
        self.arrays = arrays | cells.cut_into_cells(arena_map, list(places.values()), base)
        self.floor = floor = cells.Cells(self, arena_map)
        self.arrays |= (
            self.initial_arrays() | order | {"outcomes": np.full((*floor.neighbours.shape, _OUTCOMES), NOWHERE)}
        )
        self._moves, self._found = ReplayBuffer(_KEPT_MOVES), floor.finds_itself(dataset.logs)
        moves = [self._remember(*move) for move in floor.crossings([log.pauses for log in dataset.logs])]
        self._learn_elements(_LOG_SWEEPS)
        for _ in range(_LOG_SWEEPS if moves else 0):
            self._learn_composition(self.random.permutation(np.array(moves)))
        return TrainingReport(
            notes=(*surveyed.notes, f"Cells: {len(floor.points)}, with {len(moves)} moves among them")
        )

    # Learning on the moving robot

    def default_steps(self) -> int:
        """More for a larger arena, a slower robot or a longer route."""
        return round(self.options.steps * effort(self) * max(self.task.stops / _USUAL_STOPS, 1))

    def prepare(self) -> None:
        if not self.floor:
            placing.check_named(self._route, [place.name for place in self._route.places])
            placing.check_places(self._plan, self.dialect.wheel_base)
        spare, nothing = cq_l.Composer(np.zeros((1, 1, 1)), np.zeros((1, 1)), np.zeros(1)), np.zeros((0, 5), np.int64)
        cq_l.learn_elements(spare, np.zeros(1, np.int64), nothing, 1.0)  # Its kernels compile now.
        cq_l.learn_composition(spare, nothing, 1.0, 1.0)
        cq_l.chances(spare, 0)

    def explore(self, observations: Observations, state: State, epsilon: float) -> Decision:
        if not self.floor or self._scout or (self._walker and self._walker.doubts_map):
            return self._scouting(observations)
        walkers = self._walker = self._walker or self.initial_state(1)
        (made,), (failed,) = walkers.look(observations)
        if made or failed:
            cell = int(walkers.here[0])
            if self._under_way:  # A move that failed has gained nothing, wherever the search for a way has led.
                self._learn_move(*self._under_way, cell if made else self._under_way[0])
            self._under_way = (cell, self._choose_move(cell)) if made else None
            walkers.go(0, self.floor.neighbours[self._under_way] if self._under_way else NOWHERE)
        return Decision(walkers.speeds(observations), status=f"rounds {self._rounds}")

    def observe(self, steps: Experience, on_policy: bool) -> None:
        """One step teaches nothing. `explore` learns from each whole move, as it ends."""

    def _choose_move(self, cell: int) -> int:
        assert self.floor
        possible = self.floor.neighbours[cell] != NOWHERE
        if (untried := possible & (self.arrays["outcomes"][cell, :, -1] == NOWHERE)).any():
            return int(self.random.choice(np.flatnonzero(untried)))
        if self.random.random() < self.options.epsilon and possible.any():
            return int(self.random.choice(np.flatnonzero(possible)))
        return self._pursue(cell)

    def _learn_move(self, cell: int, action: int, reached: int) -> None:
        stage = self._stage
        self._remember(cell, action, reached)
        self._module = self._module if stage == self._stage else None
        self._learn_elements(_SWEEPS)
        self._learn_composition(self._moves.sample(self.options.replays, self.random)[0])

    def _pursue(self, cell: int) -> int:
        # The switch holds until the module is at its goal. Drawn at every move, it would reach none of them.
        if self._module is None or (self.floor and cell == self.floor.goals[self._module]):
            self._module = cq_l.switch(self.composer, self._stage, self.random)
        return int(self.arrays["q"][self._module, cell].argmax())

    def _scouting(self, observations: Observations) -> Decision:
        """If the map comes out badly, the robot explores on. An older map is kept until there is a new one."""
        scout, floor = self._scout or Scout(self), self.floor
        decision = scout.step(observations)
        if scout.has_enough:
            self.fit(scout.dataset())
        self._scout = scout if self.floor is floor else None
        self._walker = self._under_way = None
        return decision._replace(notice=_CHANGED * bool(floor and len(scout.seen) == 1))

    def _remember(self, cell: int, action: int, reached: int) -> list[int]:
        """Note where a move led and whether it was paid. Returns it as a row for `learn_composition`."""
        assert self.floor
        outcomes = self.arrays["outcomes"][cell, action]
        outcomes[:] = *outcomes[1:], reached
        places = [name for name, goal in zip(self.floor.names, self.floor.goals, strict=True) if goal == reached]
        move = [cell, action, reached, self._stage, self._stage + any(self.task.pays(self._stage, p) for p in places)]
        self._moves.add(np.array([move]))
        self._rounds += move[-1] == self.task.stops
        self._stage = move[-1] % self.task.stops
        return move

    def _learn_elements(self, sweeps: int) -> None:
        assert self.floor
        outcomes = self.arrays["outcomes"]
        moves = np.column_stack([*np.nonzero(outcomes != NOWHERE)[:2], outcomes[outcomes != NOWHERE]])
        for _ in range(sweeps):
            cq_l.learn_elements(self.composer, self.floor.goals, moves, self.options.module_rate)

    def _learn_composition(self, moves: np.ndarray) -> None:
        cq_l.learn_composition(self.composer, moves, self.options.gate_rate, self.options.bias_rate)

    # Describing

    def describe(self) -> list[str]:
        return [
            f"in stage {stage}, use the module for {self.floor.names[gate.argmax()]} ({gate.max():.0%})"
            if gate.max() >= cq_l.SURE and self.floor
            else f"stage {stage} is not learned yet"
            for stage, gate in enumerate(self._gates(), 1)
        ]

    def shortcomings(self) -> list[str]:
        if not self.floor:
            return [_NO_MAP]
        cut_off = (self.composer.q.max(axis=2) <= -len(self.floor.points)).mean(axis=1) > 0.5
        lacks = [f"it found no way to '{name}'" for name in np.array(self.floor.names)[cut_off]]
        lacks += ["the arena no longer fits its map, and it had no time to make another"] * bool(self._scout)
        if unsure := [str(stage) for stage, gate in enumerate(self._gates(), 1) if gate.max() < cq_l.SURE]:
            lacks.append(f"the gate has not learned stage {', '.join(unsure)}")
        return [f"{lack}; go on with `khepera learn --method cq-l --from POLICY`" for lack in lacks]

    def skills(self, steps: Experience) -> list[Skill]:
        """The route is rehearsed from every cell, as if each move came out as meant."""
        if not (floor := self.floor):
            return []
        here = starts = np.arange(len(floor.points))
        completes = np.ones(len(starts), bool)
        for stage, module in enumerate(self.composer.gate.argmax(axis=1)):
            onward = floor.neighbours[starts, self.composer.q[module].argmax(axis=1)]
            onward = np.where((onward == NOWHERE) | (starts == floor.goals[module]), starts, onward)
            for _ in starts:
                here = onward[here]
            completes &= (here == floor.goals[module]) & self.task.pays(stage, floor.names[module])
        return [
            Skill("would complete its route", "starts on its map", completes, _COMPLETING),
            Skill("found itself on its map", "tries", np.array(self._found, bool), _FINDING, _ADD_A_LANDMARK),
        ]

    def flows(self) -> list[Flow]:
        if not (floor := self.floor):
            return []
        points = floor.on_plan(floor.points)
        targets = points[floor.neighbours[np.arange(len(points)), self.composer.q.argmax(axis=2)]]
        targets[np.arange(len(targets)), floor.goals] = points[floor.goals]
        return [Flow(f"Module for {name}", points, ends) for name, ends in zip(floor.names, targets, strict=True)]

    def poses_of(self, log: Log) -> np.ndarray:
        return self.floor.poses_of(log) if self.floor else np.full((len(log), 3), np.nan)

    def _gates(self) -> list[np.ndarray]:
        return [cq_l.chances(self.composer, stage) if self.floor else np.zeros(1) for stage in range(self.task.stops)]
