"""Writes the reflexes of the default method as one C99 header in fixed point, for a robot to run on board."""

from pathlib import Path

import jinja2
import numpy as np

from khepera.agents.loading import load_agent
from khepera.agents.maps.fitting import LIGHT_SCALES
from khepera.agents.maps.kohonen import ReflexAgent
from khepera.agents.policy import Policy
from khepera.errors import MismatchError
from khepera.files import C_HEADER, FilePath, replacing
from khepera.perception import arrival, floors, senses
from learning.states import blending

_FRACTION_BITS, _MAP_BITS = 16, 12
_LARGEST_INPUT = 2.8  # of a map; a closeness stays under 2.5, and 16 squares of this still fit in 31 bits
_LARGEST_VALUE = 2**15 - 1  # Action values are scaled to fill 16 bits, since only their order matters.


def write_header(policy: Policy, path: FilePath) -> None:
    agent = load_agent(policy)
    if not isinstance(agent, ReflexAgent):
        raise MismatchError(f"Only the method kohonen exports to C, not {policy.metadata.method}. Train with that.")
    # The template shares the Python code's own constants and state, so that only the formulas stand twice.
    constants = {
        name.lstrip("_"): value
        for module in (floors, senses, arrival)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, float)
    }
    state = policy.senses().states[0]
    for name in ("turn_now", "turn_next", "mm_per_unit"):  # A Khepera III's own unit is too fine for 16 bits.
        state[name] *= policy.metadata.top_speed
    obstacle_map, light_map = (policy.arrays[f"{name}_map"] for name in ("obstacle", "light"))
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), keep_trailing_newline=True)
    templates.filters["c"] = _literal
    text = templates.get_template("policy.h").render(
        policy=policy,
        about=policy.metadata,
        dialect=policy.dialect,
        constants=constants,
        state={name: _fixed(state[name]) for name in state.dtype.names},
        sensors=np.array(policy.dialect.layout.forward),
        light_scales=_fixed(LIGHT_SCALES),
        blend=blending.BLEND,
        coarse=_FRACTION_BITS - _MAP_BITS,
        largest_input=_LARGEST_INPUT,
        actions=agent.actions,
        obstacle_map=_fixed(np.vstack(list(obstacle_map)).clip(max=_LARGEST_INPUT), _MAP_BITS),
        light_map=_fixed(np.vstack(list(light_map)), _MAP_BITS),
        q=summands(policy.arrays["q"].astype(float)),
    )
    with replacing(path, kind=C_HEADER) as file:
        file.write(C_HEADER.sealed(text.encode()))


def summands(q: np.ndarray) -> dict[str, np.ndarray]:
    """The least-squares fit to Q[obstacle unit, light unit, last action, action] by one table for each pair of the
    first three. These take a tenth of the room, and the little that they leave out changes only near ties."""
    q = q - q.mean(axis=3, keepdims=True)
    rest = q - q.mean(axis=2, keepdims=True)
    tables = {
        "obstacle_light": q.mean(axis=2),
        "obstacle_last": rest.mean(axis=1),
        "light_last": rest.mean(axis=0) - rest.mean(axis=(0, 1)),
    }
    largest = max(np.abs(table).max() for table in tables.values()) or 1
    return {name: _fixed(table * _LARGEST_VALUE / largest, 0) for name, table in tables.items()}


def _fixed(values: np.ndarray, bits: int = _FRACTION_BITS) -> np.ndarray:
    return np.rint(np.asarray(values) * 2**bits).astype(np.int64)


def _literal(values: np.ndarray) -> str:
    if values.ndim:
        return "{" + ("," if values.ndim == 1 else ",\n").join(map(_literal, values)) + "}"
    return str(values)
