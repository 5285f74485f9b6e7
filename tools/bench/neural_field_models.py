"""A hash grid and a physics-informed loss, built with clmlp's API and written again in PyTorch."""

import ctypes
import itertools
import math
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np
from binding import CLMLP_FLOAT32, HashGridOptions, Library, ParameterInfo, ParameterValues
from networks import Array

HASH_PRIMES = (1, 2654435761, 805459861, 3674653429)
ACTIVATION_CODES = {"Identity": 0, "Relu": 1, "Tanh": 5}
HASH_GRID_OPTIONS = HashGridOptions(ctypes.sizeof(HashGridOptions), 16, 2, 19, 16, 512)
VISCOSITY = 0.01 / math.pi
BURGERS_EXPRESSIONS = {
    "du": "gradient(output, input)",
    "residual": "du[1] + output * du[0] - 0.01 / pi * gradient(du[0], input)[0]",
}


def create_neural_field_model(
    library: Library, widths: tuple[int, ...], activation: str, grid: HashGridOptions | None
) -> c_void_p:
    """widths[0] is the number of coordinates. Without a grid, the model gets Burgers' residual."""
    model = library.create_object("model_create", c_size_t(widths[0]))
    if grid:
        library.call_function("model_add_hash_grid", model, byref(grid))
    for index, width in enumerate(widths[1:], 2):
        code = ACTIVATION_CODES["Identity" if index == len(widths) else activation]
        library.call_function("model_add_random_dense", model, c_size_t(width), code, 0, c_size_t())
    for name, expression in {} if grid else BURGERS_EXPRESSIONS.items():
        library.call_function("model_add_expression", model, name.encode(), expression.encode())
    return model


def read_parameters(library: Library, model: c_void_p, count: int) -> list[Array]:
    """Returns the first `count` parameters, with each layer's weights as a matrix."""
    library.cdll.clmlp_model_parameter.restype = ParameterInfo
    arrays = []
    for index in range(count):
        info = library.cdll.clmlp_model_parameter(model, c_size_t(index))
        array = np.empty(info.count, np.float32)
        values = ParameterValues(info.name, CLMLP_FLOAT32, array.ctypes.data, info.count)
        library.call_function("model_read_parameter", model, ctypes.byref(values))
        arrays.append(array.reshape(-1, info.inputs) if info.inputs else array)
    return arrays


def encode_hash_grid_with_torch(
    x: Any, table: Any, grid: HashGridOptions, is_sparse: bool = False
) -> Any:
    """The hash encoding with linear interpolation. `table` is [rows, feature_count]."""
    import torch

    axis_count, max_row_count = x.shape[1], 1 << grid.log2_level_rows
    corners = torch.tensor(list(itertools.product((0, 1), repeat=axis_count)))
    resolution_ratio = grid.max_resolution / grid.min_resolution
    indices, weights, level_row_offset = [], [], 0
    for level in range(grid.level_count):
        resolution = int(
            grid.min_resolution * resolution_ratio ** (level / (grid.level_count - 1)) + 1e-6
        )
        position = x * resolution
        cell = position.long().clamp_(max=resolution - 1)
        fraction = (position - cell)[:, None]
        vertices = (cell[:, None] + corners).unbind(2)
        vertex_count = (resolution + 1) ** axis_count
        index = vertices[0]
        for axis in range(1, axis_count):
            if vertex_count > max_row_count:
                index = index ^ (vertices[axis] * HASH_PRIMES[axis])
            else:
                index = index + vertices[axis] * (resolution + 1) ** axis
        indices.append((index & (max_row_count - 1)) + level_row_offset)
        weights.append(torch.where(corners.bool(), fraction, 1 - fraction).prod(2))
        level_row_offset += min(vertex_count, max_row_count)
    # One call for all levels allocates the table's gradient once.
    features = torch.nn.functional.embedding_bag(
        torch.stack(indices, 1).flatten(0, 1),
        table,
        mode="sum",
        sparse=is_sparse,
        per_sample_weights=torch.stack(weights, 1).flatten(0, 1),
    )
    return features.reshape(len(x), -1)


def apply_layers_with_torch(x: Any, parameters: list[Any], activation: str) -> Any:
    import torch

    for index in range(0, len(parameters), 2):
        x = getattr(torch, activation.lower())(x) if index else x
        x = torch.nn.functional.linear(x, *parameters[index : index + 2])
    return x


def compute_burgers_loss_with_torch(
    points: Any, targets: Any, parameters: list[Any], activation: str, boundary_weight: float
) -> Any:
    """The columns of `targets` are the residual, u, and the row's weight for u."""
    import torch

    points = points.detach().requires_grad_()
    u = apply_layers_with_torch(points, parameters, activation)[:, 0]
    du = torch.autograd.grad(u.sum(), points, create_graph=True)[0]
    u_xx = torch.autograd.grad(du[:, 0].sum(), points, create_graph=True)[0][:, 0]
    residual = du[:, 1] + u * du[:, 0] - VISCOSITY * u_xx
    boundary_loss = (targets[:, 2] * (u - targets[:, 1]).square()).mean()
    return (residual - targets[:, 0]).square().mean() + boundary_weight * boundary_loss
