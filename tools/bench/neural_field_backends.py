"""Backends for one Adam step with a hash grid, and with the loss of Burgers' equation."""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from binding import LossTerm, TrainerOptions
from inference_backends import (
    THREAD_COUNTS,
    BackendConfiguration,
    BenchmarkCase,
    open_library,
    set_torch_thread_count,
)
from networks import Array
from neural_field_models import (
    HASH_GRID_OPTIONS,
    apply_layers_with_torch,
    compute_burgers_loss_with_torch,
    create_neural_field_model,
    encode_hash_grid_with_torch,
    read_parameters,
)
from training_backends import (
    create_step_configuration,
    create_trainer_configuration,
    list_chunk_sizes,
)

BOUNDARY_LOSS_WEIGHT = 10


def create_model(case: BenchmarkCase, has_hash_grid: bool) -> ctypes.c_void_p:
    library, network = open_library(case.library_path), case.network
    return create_neural_field_model(
        library, network.widths, network.activation, HASH_GRID_OPTIONS if has_hash_grid else None
    )


def generate_examples(case: BenchmarkCase, has_hash_grid: bool) -> tuple[Array, Array]:
    rng, widths = np.random.default_rng(1), case.network.widths
    x = rng.random((case.row_count, widths[0]), np.float32)
    return x, rng.random((case.row_count, widths[-1] if has_hash_grid else 3), np.float32)


def configure_clmlp_neural_field_step(
    case: BenchmarkCase, has_hash_grid: bool
) -> Iterator[BackendConfiguration]:
    terms = (LossTerm * 2)(
        LossTerm(b"residual"), LossTerm(b"output", 0, BOUNDARY_LOSS_WEIGHT, True)
    )
    options = TrainerOptions(
        ctypes.sizeof(TrainerOptions),
        epsilon=1e-15,
        terms=terms,
        term_count=0 if has_hash_grid else 2,
    )
    yield create_trainer_configuration(
        case, create_model(case, has_hash_grid), options, *generate_examples(case, has_hash_grid)
    )


def create_torch_trainer(case: BenchmarkCase, has_hash_grid: bool, is_sparse: bool) -> Any:
    """Returns the loss as a function of inputs and targets, and the optimisers."""
    import torch

    activation, layer_count = case.network.activation, len(case.network.widths) - 1
    arrays = read_parameters(
        open_library(case.library_path),
        create_model(case, has_hash_grid),
        has_hash_grid + 2 * layer_count,
    )
    if has_hash_grid:
        arrays[0] = arrays[0].reshape(-1, HASH_GRID_OPTIONS.feature_count)
    parameters = [torch.from_numpy(array).requires_grad_() for array in arrays]
    optimisers: list[Any] = [torch.optim.Adam(parameters[is_sparse:], eps=1e-15, fused=True)]
    if is_sparse:
        optimisers.append(torch.optim.SparseAdam(parameters[:1], eps=1e-15))

    def compute_loss(x: Any, y: Any) -> Any:
        if not has_hash_grid:
            return compute_burgers_loss_with_torch(
                x, y, parameters, activation, BOUNDARY_LOSS_WEIGHT
            )
        features = encode_hash_grid_with_torch(x, parameters[0], HASH_GRID_OPTIONS, is_sparse)
        return (apply_layers_with_torch(features, parameters[1:], activation) - y).square().mean()

    return compute_loss, optimisers


def configure_pytorch_neural_field_step(
    case: BenchmarkCase, has_hash_grid: bool
) -> Iterator[BackendConfiguration]:
    import torch

    x, y = map(torch.from_numpy, generate_examples(case, has_hash_grid))

    def run_step(trainer: Any, thread_count: int, chunk_size: int) -> float:
        compute_loss, optimisers = trainer
        set_torch_thread_count(thread_count)
        total_loss = 0.0
        for inputs, targets in zip(x.split(chunk_size), y.split(chunk_size)):
            loss = compute_loss(inputs, targets) * (len(inputs) / case.row_count)
            loss.backward()
            total_loss += loss.item()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return total_loss

    for thread_count in THREAD_COUNTS:
        for chunk_size in [case.row_count] if has_hash_grid else list_chunk_sizes(case):
            for is_sparse in (False, True)[: 1 + has_hash_grid]:
                yield create_step_configuration(
                    f"{thread_count} threads, {'sparse' if is_sparse else 'fused'} Adam, "
                    f"{chunk_size} rows per chunk",
                    partial(
                        run_step,
                        create_torch_trainer(case, has_hash_grid, is_sparse),
                        thread_count,
                        chunk_size,
                    ),
                )
