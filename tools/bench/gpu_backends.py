"""Backends that only the GPU suites use."""

import ctypes
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from inference_backends import (
    FLOAT16_TOLERANCE,
    FLOAT32_TOLERANCE,
    BackendConfiguration,
    BenchmarkCase,
    create_input_and_output_arrays,
    create_torch_forward,
    create_torch_parameters,
    open_library,
)
from networks import Array


def configure_clmlp_pinned_arrays(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path)
    net = library.load_net(case.model_path)
    x, y = map(library.copy_to_pinned_array, create_input_and_output_arrays(case))
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, y)]
    run_once = partial(
        library.call_function, "net_run", net, *pointers, ctypes.c_size_t(case.row_count)
    )
    yield BackendConfiguration(library.device_info.name.decode(), run_once, lambda: y)


def configure_pytorch_host_arrays(
    case: BenchmarkCase, is_pinned: bool = False
) -> Iterator[BackendConfiguration]:
    import torch

    forward = create_torch_forward(case, create_torch_parameters(case, "cuda"))
    x, y = (
        tensor.pin_memory() if is_pinned else tensor
        for tensor in map(torch.from_numpy, create_input_and_output_arrays(case))
    )

    def run_once() -> None:
        y.copy_(forward(x.cuda(non_blocking=is_pinned)))

    yield BackendConfiguration(torch.cuda.get_device_name(), run_once, y.numpy)


def configure_pytorch_cuda_graph(
    case: BenchmarkCase, precision: str = "float32"
) -> Iterator[BackendConfiguration]:
    """`precision` is float32, tf32 or float16. With float16, x and y have that type too."""
    import torch

    dtype = torch.float16 if precision == "float16" else torch.float32
    parameters = [tensor.to(dtype) for tensor in create_torch_parameters(case, "cuda")]
    forward = create_torch_forward(case, parameters)
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    x = torch.from_numpy(case.network.generate_inputs(case.row_count)).to("cuda", dtype)
    forward(x)  # cuBLAS cannot be initialised during a capture.
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = forward(x)

    def run_once() -> None:
        graph.replay()
        torch.cuda.synchronize()

    # The graph has only the addresses of x and the parameters, which this closure keeps alive.
    def get_output(keep_alive: Any = (x, parameters)) -> Array:
        return np.asarray(y.float().cpu())

    tolerance = FLOAT32_TOLERANCE if precision == "float32" else FLOAT16_TOLERANCE
    yield BackendConfiguration(
        torch.cuda.get_device_name(), run_once, get_output, tolerance=tolerance
    )
