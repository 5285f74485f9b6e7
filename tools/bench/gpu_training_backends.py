"""Backends for one Adam step on a GPU, with the examples in device memory."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from binding import (
    CLMLP_COMPUTE_FLOAT16,
    CLMLP_LOSS_CROSS_ENTROPY,
    CLMLP_LOSS_MSE,
    DeviceExamples,
    TrainerOptions,
)
from inference_backends import (
    FLOAT16_TOLERANCE,
    BackendConfiguration,
    BenchmarkCase,
    create_torch_forward,
    create_torch_parameters,
    open_library,
)
from training_backends import (
    CHECKED_STEP_COUNT,
    TRAINING_LOSS_TOLERANCE,
    generate_targets,
    is_classifier,
)


def create_configuration(
    name: str, run_step: Callable[[], None], read_loss: Callable[[], float], is_16_bit: bool
) -> BackendConfiguration:
    """The timed step does not read its loss."""
    losses = []
    for _ in range(CHECKED_STEP_COUNT):
        run_step()
        losses.append(read_loss())
    tolerance = FLOAT16_TOLERANCE if is_16_bit else TRAINING_LOSS_TOLERANCE
    return BackendConfiguration(name, run_step, lambda: np.array([losses]), tolerance=tolerance)


def configure_clmlp_device_step(
    case: BenchmarkCase, compute_float16: bool = False
) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path)
    options = TrainerOptions(
        ctypes.sizeof(TrainerOptions),
        CLMLP_LOSS_CROSS_ENTROPY if is_classifier(case) else CLMLP_LOSS_MSE,
        compute_type=CLMLP_COMPUTE_FLOAT16 if compute_float16 else 0,
    )
    model = library.load_model(case.model_path)
    trainer = library.create_object("trainer_create", library.device, model, ctypes.byref(options))
    queue = library.call_returning_pointer("clmlp_trainer_queue", trainer)
    examples = DeviceExamples(
        ctypes.pointer(library.upload_array(case.network.generate_inputs(case.row_count))),
        library.upload_array(generate_targets(case)),
        case.row_count,
    )

    def run_step() -> None:
        library.call_function("trainer_enqueue_step", trainer, ctypes.byref(examples))
        library.opencl.clFinish(queue)

    def read_loss() -> float:
        loss = ctypes.c_double()
        library.call_function("trainer_read_loss", trainer, ctypes.byref(loss))
        return loss.value

    name = library.device_info.name.decode()
    yield create_configuration(name, run_step, read_loss, compute_float16)


def configure_pytorch_graph_step(
    case: BenchmarkCase, uses_bfloat16: bool = False
) -> Iterator[BackendConfiguration]:
    import torch
    from torch.nn import functional

    x = torch.from_numpy(case.network.generate_inputs(case.row_count)).cuda()
    y = torch.from_numpy(generate_targets(case)).cuda()
    y = y.long() if is_classifier(case) else y
    compute_loss = functional.cross_entropy if is_classifier(case) else functional.mse_loss
    parameters = [tensor.requires_grad_() for tensor in create_torch_parameters(case, "cuda")]
    initial_values = [tensor.detach().clone() for tensor in parameters]
    optimiser = torch.optim.Adam(parameters, fused=True, capturable=True)
    forward = create_torch_forward(case, parameters)

    def enqueue_step() -> Any:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, uses_bfloat16, cache_enabled=False):
            step_loss: Any = compute_loss(forward(x), y)
        step_loss.backward()
        optimiser.step()
        return step_loss

    # A capture needs cuBLAS and the optimiser's state to exist, so one step runs and is undone.
    with torch.cuda.stream(torch.cuda.Stream()):
        enqueue_step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = enqueue_step()
    for tensor, initial_value in zip(parameters, initial_values):
        tensor.detach().copy_(initial_value)
        for state in optimiser.state[tensor].values():
            state.zero_()

    # The graph has only the addresses of these tensors, which the closure keeps alive.
    def run_step(keep_alive: Any = (x, y, optimiser)) -> None:
        graph.replay()
        torch.cuda.synchronize()

    yield create_configuration(torch.cuda.get_device_name(), run_step, loss.item, uses_bfloat16)
