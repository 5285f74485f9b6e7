"""Backends for one Adam step, and for the output with its gradient with respect to the input."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from binding import (
    CLMLP_FLOAT32,
    CLMLP_LOSS_CROSS_ENTROPY,
    CLMLP_LOSS_MSE,
    Examples,
    TrainerOptions,
    create_pointer_array,
)
from inference_backends import (
    CHUNK_ROW_COUNTS,
    THREAD_COUNTS,
    BackendConfiguration,
    BenchmarkCase,
    create_torch_forward,
    create_torch_parameters,
    open_library,
    set_torch_thread_count,
)
from networks import Array

CHECKED_STEP_COUNT = 3
TRAINING_LOSS_TOLERANCE = 1e-3


def is_classifier(case: BenchmarkCase) -> bool:
    return case.network.widths[-1] >= 10


def generate_targets(case: BenchmarkCase) -> Array:
    rng, output_width = np.random.default_rng(2), case.network.widths[-1]
    if is_classifier(case):
        return rng.integers(output_width, size=case.row_count).astype(np.float32)
    return rng.standard_normal((case.row_count, output_width), np.float32)


def create_step_configuration(name: str, run_step: Callable[[], float]) -> BackendConfiguration:
    """The output that is compared between backends is the loss of each of the first steps."""
    losses = np.array([[run_step() for _ in range(CHECKED_STEP_COUNT)]])
    return BackendConfiguration(name, run_step, lambda: losses, tolerance=TRAINING_LOSS_TOLERANCE)


def create_trainer_configuration(
    case: BenchmarkCase, model: ctypes.c_void_p, options: TrainerOptions, x: Array, y: Array
) -> BackendConfiguration:
    library = open_library(case.library_path)
    trainer = library.create_object("trainer_create", library.device, model, ctypes.byref(options))
    loss = ctypes.c_double()

    def run_step() -> float:
        examples = Examples(CLMLP_FLOAT32, create_pointer_array(x), y.ctypes.data, case.row_count)
        library.call_function("trainer_step", trainer, ctypes.byref(examples), ctypes.byref(loss))
        return loss.value

    return create_step_configuration(library.device_info.name.decode(), run_step)


def configure_clmlp_step(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    loss_kind = CLMLP_LOSS_CROSS_ENTROPY if is_classifier(case) else CLMLP_LOSS_MSE
    yield create_trainer_configuration(
        case,
        open_library(case.library_path).load_model(case.model_path),
        TrainerOptions(ctypes.sizeof(TrainerOptions), loss_kind),
        case.network.generate_inputs(case.row_count),
        generate_targets(case),
    )


def list_chunk_sizes(
    case: BenchmarkCase, chunk_sizes: tuple[int, ...] = CHUNK_ROW_COUNTS[1:]
) -> list[int]:
    """Returns case.row_count, followed by the entries of `chunk_sizes` that are smaller."""
    return [case.row_count, *(size for size in chunk_sizes if size < case.row_count)]


def configure_pytorch_step(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    import torch
    from torch.nn import functional

    x = torch.from_numpy(case.network.generate_inputs(case.row_count))
    y = torch.from_numpy(generate_targets(case))
    y = y.long() if is_classifier(case) else y
    compute_loss = functional.cross_entropy if is_classifier(case) else functional.mse_loss

    def run_step(forward: Any, optimiser: Any, thread_count: int, chunk_size: int) -> float:
        set_torch_thread_count(thread_count)
        optimiser.zero_grad()
        total_loss = 0.0
        for inputs, targets in zip(x.split(chunk_size), y.split(chunk_size)):
            loss: Any = compute_loss(forward(inputs), targets)
            loss = loss if chunk_size == case.row_count else loss * (len(inputs) / case.row_count)
            loss.backward()
            total_loss += loss.item()
        optimiser.step()
        return total_loss

    for thread_count in THREAD_COUNTS:
        for chunk_size in list_chunk_sizes(case):
            parameters = [tensor.requires_grad_() for tensor in create_torch_parameters(case)]
            optimiser = torch.optim.Adam(parameters, fused=True)
            forward = create_torch_forward(case, parameters)
            yield create_step_configuration(
                f"{thread_count} threads, fused Adam, {chunk_size} rows per chunk",
                partial(run_step, forward, optimiser, thread_count, chunk_size),
            )


def configure_clmlp_gradient(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path)
    vjp_model = library.create_object("model_vjp", library.load_model(case.model_path), None)
    net = library.create_net(vjp_model)
    library.call_function("net_prepare", net, *[ctypes.c_size_t(case.row_count)] * 2)
    x = case.network.generate_inputs(case.row_count)
    y_gradient = np.ones((case.row_count, case.network.widths[-1]), np.float32)
    y, x_gradient = y_gradient * np.nan, x * np.nan
    inputs, outputs = create_pointer_array(x, y_gradient), create_pointer_array(y, x_gradient)
    arguments = net, CLMLP_FLOAT32, inputs, outputs, ctypes.c_size_t(case.row_count)
    yield BackendConfiguration(
        library.device_info.name.decode(),
        partial(library.call_function, "net_run_arrays", *arguments),
        # The closure keeps x and y_gradient alive, because `inputs` has only their addresses.
        lambda: np.hstack((x, y_gradient, y, x_gradient)[2:]),
    )


def configure_pytorch_gradient(
    case: BenchmarkCase, chunk_sizes: tuple[int, ...] = CHUNK_ROW_COUNTS[1:]
) -> Iterator[BackendConfiguration]:
    import torch

    forward = create_torch_forward(case, create_torch_parameters(case))
    x = torch.from_numpy(case.network.generate_inputs(case.row_count))

    def run_chunks(thread_count: int, chunk_size: int) -> list[Any]:
        set_torch_thread_count(thread_count)
        results = []
        for inputs in x.split(chunk_size):
            y = forward(inputs.requires_grad_())
            results.append((y.detach(), *torch.autograd.grad(y, inputs, torch.ones_like(y))))
        return results

    def compute_output(thread_count: int, chunk_size: int) -> Array:
        return np.vstack([np.hstack(pair) for pair in run_chunks(thread_count, chunk_size)])

    for thread_count in THREAD_COUNTS:
        for chunk_size in list_chunk_sizes(case, chunk_sizes):
            yield BackendConfiguration(
                f"{thread_count} threads, {chunk_size} rows per call",
                partial(run_chunks, thread_count, chunk_size),
                partial(compute_output, thread_count, chunk_size),
            )
