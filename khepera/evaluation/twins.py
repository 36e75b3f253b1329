"""The simulated robot and arena that a policy is scored with: twins of those in its logs."""

import os
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from khepera.agents.base import Agent
from khepera.agents.places.agent import Kohonen
from khepera.agents.policy import Policy
from khepera.navigation.map import ArenaMap
from khepera.robot.dialects import dialect_named
from khepera.settings import DEFAULT_ARENA, Arena, RobotModel, Settings, Source, load_arena, load_settings, preset_names
from khepera.settings.loading import given_values, nested
from khepera.sim.world import build_unit


class NamedArena(NamedTuple):
    arena: Arena
    name: str

    @classmethod
    def of(cls, source: "Source | Arena | NamedArena") -> "NamedArena":
        if isinstance(source, NamedArena):
            return source
        return cls(
            load_arena(source), os.fspath(source) if isinstance(source, str | os.PathLike) else "the arena given"
        )


def arena_for(agent: Agent, otherwise: str = DEFAULT_ARENA) -> NamedArena:
    """The arena that a policy was trained in: the simulated one if its logs say, or else its map."""
    about = agent.metadata
    if about.plan:
        name = about.arena_name if about.arena == about.plan else f"the policy's own {about.goal}"
        return NamedArena(about.plan, name)
    if about.arena:
        return NamedArena(about.arena, about.arena_name)
    if arena_map := learned_map(agent):
        return NamedArena(arena_map.plan(), "the floor plan that the policy learned")
    return NamedArena.of(otherwise)


def learned_map(agent: Agent | None) -> ArenaMap | None:
    return agent.arena_map if isinstance(agent, Kohonen) else None


def robot_for(policy: Policy, settings: Settings, unit: int | None = None) -> tuple[RobotModel, np.ndarray]:
    """A twin of the robot in the policy's logs, unless `unit` gives the seed of another."""
    if "model" not in settings.given:
        settings = load_settings(nested(given_values(settings)), model=likeliest_model(policy))
    model = settings.robot
    if policy.dialect.family == model.dialect:
        model = replace(model, dialect=policy.metadata.dialect)
    policy.check_fits(dialect_named(model.dialect))
    return model, _twin(policy, model, settings.given) if unit is None else build_unit(model, unit)


def likeliest_model(policy: Policy) -> str:
    """A robot does not say which model it is, but the floors of its sensors do."""
    floor = float(np.median(policy.metadata.calibration.floors))

    def unlikeness(name: str) -> tuple[bool, float]:
        robot = load_settings(model=name).robot
        low, high = robot.proximity.floor
        return robot.dialect != policy.dialect.family, max(low - floor, floor - high)

    return min(preset_names("robots"), key=unlikeness)


def _twin(policy: Policy, model: RobotModel, given: tuple[str, ...]) -> np.ndarray:
    """A unit with what a log can reveal: floors, dark levels, dead sensors and wheels. Settings come first."""
    body = build_unit(model, 0)
    if policy.metadata.report.transitions:
        calibration = policy.metadata.calibration
        dead_light = np.array(calibration.dead_light)
        offsets = np.array(calibration.dark) - np.median(calibration.dark)
        floors = np.where(calibration.dead_proximity | np.isinf(body["floor"]), -np.inf, calibration.floors)
        revealed = {
            "proximity.floor": floors,
            "light.dark": model.light.dark + np.where(dead_light, 0, offsets),
            "light.rises": not calibration.light_falls,
            "wheels.swapped": calibration.handedness < 0,
        }
        for key, value in revealed.items():
            if f"robot.{key}" not in given or key == "light.dark":  # The given level is the middle of these.
                body[key.partition(".")[2]] = value
        body["light_gain"] *= ~dead_light
    # A policy with a map corrects its odometry for its own robot's wheels, and would be misled by any others.
    if places := policy.metadata.facts.get("places"):
        if not {"robot.wheels.base", "robot.wheels.base_error"} & set(given):
            body["base"] = policy.dialect.wheel_base / places["turn_scale"]
        if "robot.wheels.mismatch" not in given:
            body["wheel_size"] = 1 + np.array([-0.5, 0.5]) * places["bend"] * body["base"]
    return body
