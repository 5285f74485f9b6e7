"""Computes a network's outputs in float64 with NumPy."""

import math
from collections.abc import Callable

import numpy as np
from networks import Array, Network

LAYER_NORM_EPSILON = 1e-5
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def compute_elu(x: Array, alpha: float = 1) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def compute_gelu(x: Array) -> Array:
    erf = np.fromiter(map(math.erf, (x / math.sqrt(2)).flat), np.float64, x.size)
    return np.asarray(x / 2 * (1 + erf.reshape(x.shape)))


def compute_softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(-1, keepdims=True))


def compute_layer_norm(x: Array, scale: Array, shift: Array) -> Array:
    standard_deviation = np.sqrt(x.var(-1, keepdims=True) + LAYER_NORM_EPSILON)
    return np.asarray((x - x.mean(-1, keepdims=True)) / standard_deviation * scale + shift)


OPERATORS: dict[str, Callable[..., Array]] = {
    "Gemm": lambda x, weights, bias: x @ weights.T + bias,
    "Add": np.add,
    "Relu": lambda x: np.maximum(x, 0),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "Elu": compute_elu,
    "Gelu": compute_gelu,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Selu": lambda x: SELU_SCALE * compute_elu(x, SELU_ALPHA),
    "Sin": np.sin,
    "Softmax": compute_softmax,
    "LayerNormalization": compute_layer_norm,
}


def compute_float64_outputs(network: Network, row_count: int, row_stride: int) -> Array:
    """Returns every row_stride-th row of the output."""
    parameters = [array.astype(np.float64) for array in network.generate_parameters()]
    x = network.generate_inputs(row_count)[::row_stride].astype(np.float64)
    return np.asarray(
        network.apply_layers(x, parameters, lambda name, *operands: OPERATORS[name](*operands))
    )
