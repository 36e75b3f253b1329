"""A long short-term memory with linear outputs, and its gradient by backpropagation through time.

`gates` is (4 * cells, inputs + cells + 1): the input gates, forget gates, output gates and new contents, each fed by
the inputs, the cells' last outputs and a bias. `readout` is (outputs, cells + 1). A memory is (2, cells): the contents
of the constant error carrousels, and the cells' outputs.
"""

import numpy as np

from learning.jit import inner, kernel

_ENTER, _KEEP, _SHOW, _CONTENT = range(4)


def new_weights(inputs: int, cells: int, outputs: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    gates = random.normal(0, 0.5, (4, cells, inputs + cells + 1))
    gates[..., inputs:] *= 0.2
    gates[_KEEP, :, -1] = 3.0  # A cell remembers until it learns to forget.
    return gates.reshape(4 * cells, -1), random.normal(0, 0.1, (outputs, cells + 1))


@inner
def _affine(weights: np.ndarray, row: int, first: np.ndarray, second: np.ndarray) -> float:
    total = weights[row, -1]
    for column in range(len(first)):
        total += weights[row, column] * first[column]
    for column in range(len(second)):
        total += weights[row, len(first) + column] * second[column]
    return total


@inner
def step(
    gates: np.ndarray, readout: np.ndarray, memory: np.ndarray, inputs: np.ndarray, opened: np.ndarray, out: np.ndarray
) -> None:
    """Take one input. `memory` changes in place; `opened`, (4, cells), gets the activations and `out` the outputs."""
    cells = memory.shape[1]
    for kind in range(4):
        for cell in range(cells):
            total = _affine(gates, kind * cells + cell, inputs, memory[1])
            opened[kind, cell] = np.tanh(total) if kind == _CONTENT else 1 / (1 + np.exp(-total))
    for cell in range(cells):
        memory[0, cell] = opened[_KEEP, cell] * memory[0, cell] + opened[_ENTER, cell] * opened[_CONTENT, cell]
        memory[1, cell] = opened[_SHOW, cell] * np.tanh(memory[0, cell])
    for output in range(len(readout)):
        out[output] = _affine(readout, output, memory[1], inputs[:0])


@kernel
def forward(gates: np.ndarray, readout: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From an empty memory: each step's outputs, and the memories and activations that `backward` needs."""
    steps, cells = len(series), len(gates) // 4
    outputs = np.zeros((steps, len(readout)))
    memories, opened = np.zeros((steps + 1, 2, cells)), np.zeros((steps, 4, cells))
    for at in range(steps):
        for cell in range(cells):
            memories[at + 1, 0, cell], memories[at + 1, 1, cell] = memories[at, 0, cell], memories[at, 1, cell]
        step(gates, readout, memories[at + 1], series[at], opened[at], outputs[at])
    return outputs, memories, opened


@kernel
def backward(
    gates: np.ndarray,
    readout: np.ndarray,
    series: np.ndarray,
    memories: np.ndarray,
    opened: np.ndarray,
    errors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the sum of `errors` times the outputs, for `gates` and for `readout`."""
    inputs, cells = series.shape[1], len(gates) // 4
    for_gates, for_readout = np.zeros(gates.shape), np.zeros(readout.shape)
    to_contents, to_outputs, to_sums = np.zeros(cells), np.zeros(cells), np.zeros((4, cells))
    for at in range(len(series) - 1, -1, -1):
        for output in range(len(readout)):
            for_readout[output, cells] += errors[at, output]
            for cell in range(cells):
                for_readout[output, cell] += errors[at, output] * memories[at + 1, 1, cell]
                to_outputs[cell] += errors[at, output] * readout[output, cell]
        for cell in range(cells):
            enter, keep = opened[at, _ENTER, cell], opened[at, _KEEP, cell]
            show, content = opened[at, _SHOW, cell], opened[at, _CONTENT, cell]
            squashed = np.tanh(memories[at + 1, 0, cell])
            to_contents[cell] += to_outputs[cell] * show * (1 - squashed**2)
            to_sums[_ENTER, cell] = to_contents[cell] * content * enter * (1 - enter)
            to_sums[_KEEP, cell] = to_contents[cell] * memories[at, 0, cell] * keep * (1 - keep)
            to_sums[_SHOW, cell] = to_outputs[cell] * squashed * show * (1 - show)
            to_sums[_CONTENT, cell] = to_contents[cell] * enter * (1 - content**2)
            to_contents[cell], to_outputs[cell] = to_contents[cell] * keep, 0.0
        for row in range(4 * cells):
            to_sum = to_sums[row // cells, row % cells]
            for_gates[row, -1] += to_sum
            for column in range(inputs):
                for_gates[row, column] += to_sum * series[at, column]
            for cell in range(cells):
                for_gates[row, inputs + cell] += to_sum * memories[at, 1, cell]
                to_outputs[cell] += to_sum * gates[row, inputs + cell]
    return for_gates, for_readout
