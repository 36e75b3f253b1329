"""One simulated robot as a NumPy record, for the kernels: its build, its state, and what is its own in its trial."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from khepera.errors import SettingsError
from khepera.perception.state import state_of
from khepera.robot.dialects import dialect_named
from khepera.settings.arena import MAX_WANDERERS
from khepera.settings.robot import FloorSensors, ProximitySensors, RobotModel
from khepera.sim.optics import RAYS

_STATE = {
    "random": np.uint64(0),  # the place in its own stream of random numbers
    **dict.fromkeys(("x", "y", "heading", "held"), 0),  # `held` is in seconds
    **dict.fromkeys(("speed", "counter"), (0, 0)),  # of each wheel, in pulses
    **dict.fromkeys(("touched", "fallen"), False),
    **dict.fromkeys(("lamp_x", "lamp_y", "lamp_height", "lamp_power"), 0),  # of the lamp that is lit for it
    # A shaded lamp lights the directions whose dot product with `beam` is at least `beam_edge`.
    "beam": (0, 0),
    "beam_edge": 0,
    "wanderers": np.zeros((MAX_WANDERERS, 3)),  # x, y and heading of the posts that wander
    "wanderer_count": np.uint64(0),
}
_OF_WHEELS = "lag slip friction delayed swapped"
_OF_PROXIMITY = "strength setback falloff cutoff reach ceiling quantum noise signal_noise delay dropouts"
_SLANTS = np.linspace(-1, 1, RAYS)  # of the rays, as shares of the cone


def build_unit(model: RobotModel, seed: int) -> np.ndarray:
    """One robot of a model, with the gains, floors and wheels that the seed gives it."""
    dialect = dialect_named(model.dialect)
    sensors, floor_sensors = dialect.ring, dialect.sensors - dialect.ring
    wheels, proximity, light = model.wheels, _with_curve(model.proximity), model.light
    down = (floor_sensors and model.floor_sensors) or FloorSensors([], 0, 0, 0, 0)
    if len(model.places) != sensors:
        raise SettingsError(f"This robot has {sensors} sensors. Give `robot.places` an entry for each.")
    if len(down.places) != floor_sensors:
        raise SettingsError(f"This robot has {floor_sensors} floor sensors. List `robot.floor_sensors.places`.")
    random = np.random.default_rng([seed, 0])

    def around(middle: float, spread: float, count: int | None = sensors) -> Any:
        return middle + spread * random.uniform(-1, 1, count)

    unit = record(
        **_STATE,
        **{name: getattr(wheels, name) for name in _OF_WHEELS.split()},
        **{name: getattr(proximity, name) for name in _OF_PROXIMITY.split()},
        radius=model.radius,
        mm_per_pulse=dialect.mm_per_pulse,
        place=_unit_vectors(np.array(model.places)),
        ray=_unit_vectors(np.add.outer(model.directions, _SLANTS * proximity.cone)),
        wheel_size=1 + np.array([0.5, -0.5]) * around(0, wheels.mismatch, None),
        gain=around(1, proximity.gain_spread),
        floor=proximity.floor[0] + (proximity.floor[1] - proximity.floor[0]) * random.random(sensors),
        light_gain=around(1, light.gain_spread),
        dark=around(light.dark, light.dark_spread),
        room_light=np.zeros(sensors),
        light_strength=light.strength,
        light_falloff=light.falloff,
        light_noise=light.noise,
        focus=light.focus,
        rises=light.rises,
        saturated=light.saturated,
        base=wheels.base * around(1, wheels.base_error, None),
        down_place=np.reshape(down.places, (-1, 2)),
        down_drop=[down.drop] * floor_sensors,
        down_echo=(down.white - down.drop) * around(1, down.gain_spread, floor_sensors),
        down_noise=[down.noise] * floor_sensors,
    )
    unit["floor"][0, proximity.dead] = -np.inf
    unit["light_gain"][0, light.dead] = 0
    return unit


def record(**fields: Any) -> np.ndarray:
    """An array of one record. Plain integers become floats, so that all robots of a shape share their kernels."""
    arrays = {name: np.asarray(value) for name, value in fields.items()}
    return state_of({name: one.astype(float) if one.dtype.kind == "i" else one for name, one in arrays.items()})


def _unit_vectors(degrees: np.ndarray) -> np.ndarray:
    """In the robot's own frame."""
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=-1).astype(np.float32)


def _with_curve(sensors: ProximitySensors) -> ProximitySensors:
    """With a `range`, a wall straight ahead reads full scale at an eighth of it, and nothing at all of it."""
    if sensors.range is None:
        return sensors
    setback, reach = sensors.range / 3, 2 * sensors.range
    lengths = np.outer([sensors.range / 8, sensors.range], 1 / np.cos(np.radians(_SLANTS * sensors.cone)))
    near, far = ((lengths < reach) * (20 / (lengths + setback)) ** sensors.falloff).mean(axis=1)
    strength = sensors.ceiling / (near - far)
    return replace(sensors, strength=strength, setback=setback, cutoff=strength * far, reach=reach)
