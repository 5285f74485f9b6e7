"""Inference backends: clmlp and the baseline libraries.

A backend is a function that yields candidate configurations for a case. The runner selects the
fastest of them. A backend that does not support a case yields none.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from binding import CLMLP_COMPUTE_FLOAT16, CLMLP_FLOAT64, Library
from latency_options import LatencyOptions
from networks import Array, Network

CORE_COUNT = len(os.sched_getaffinity(0))
THREAD_COUNTS = sorted({1, max(CORE_COUNT // 2, 1), CORE_COUNT}, reverse=True)
CHUNK_ROW_COUNTS = (256, 1024, 4096, 16384)  # rows per call
CANDIDATE_CHUNK_ROW_COUNTS = (1024, 8192)
CLBLAST_FLOP_BUDGET = 300_000_000
FLOAT32_TOLERANCE, FLOAT16_TOLERANCE = 1e-4, 2e-2


@dataclass
class BenchmarkCase:
    library_path: Path
    network: Network
    model_path: Path
    row_count: int
    sample_seconds: float = 0.1
    latency_options: LatencyOptions = LatencyOptions()


@dataclass
class TimingSample:
    seconds: float  # the median duration of a call
    single_call_seconds: Array  # the durations of individually timed calls; may be empty


@dataclass
class BackendConfiguration:
    name: str
    run_once: Callable[[], Any]  # the call that is timed
    get_output: Callable[[], Array]  # the values that are compared between backends
    timed_row_fraction: float = 1  # the fraction of the case's rows that run_once computes
    tolerance: float = FLOAT32_TOLERANCE  # relative and absolute, for the comparison
    take_sample: Callable[[float], TimingSample] | None = None  # replaces the Python timing loop


def create_input_and_output_arrays(case: BenchmarkCase) -> tuple[Array, Array]:
    """Returns the input array, and an output array filled with NaN."""
    y = np.full((case.row_count, case.network.widths[-1]), np.nan, case.network.dtype)
    return case.network.generate_inputs(case.row_count), y


open_library = cache(Library)


def configure_clmlp(
    case: BenchmarkCase, route: str = "auto", half_weights: bool = False
) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path)
    net = library.load_net(case.model_path, route, half_weights=half_weights)
    x, y = create_input_and_output_arrays(case)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, y)]
    function_name = "net_run"
    arguments: list[Any] = [net, *pointers]
    if case.network.dtype == "float64":
        function_name = "net_run_arrays"
        arguments = [net, CLMLP_FLOAT64, *map(ctypes.pointer, pointers)]
    if route == "auto":  # Otherwise the net would choose its backend during the timing.
        library.call_function("net_prepare", net, *[ctypes.c_size_t(case.row_count)] * 2)
    library.call_function(function_name, *arguments, ctypes.c_size_t(case.row_count))
    timed_row_count = case.row_count
    if route == "clblast":  # Timing every row would take minutes, so extrapolate from a subset.
        budget_row_count = max(CLBLAST_FLOP_BUDGET // case.network.flops_per_row, 64)
        timed_row_count = min(timed_row_count, budget_row_count, 16384)
    function = getattr(library.cdll, f"clmlp_{function_name}")
    name = library.device_info.name.decode()
    yield BackendConfiguration(
        name
        if timed_row_count == case.row_count
        else f"extrapolated from {timed_row_count:,} rows",
        partial(function, *arguments, ctypes.c_size_t(timed_row_count), None),
        lambda: (x, y)[1],  # The closure keeps x alive, because `arguments` has only its address.
        timed_row_fraction=timed_row_count / case.row_count,
        tolerance=FLOAT16_TOLERANCE if half_weights else FLOAT32_TOLERANCE,
    )


def configure_clmlp_device_buffers(
    case: BenchmarkCase, compute_float16: bool = False, feature_major: bool = False
) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path)
    net = library.load_net(
        case.model_path, compute_type=CLMLP_COMPUTE_FLOAT16 if compute_float16 else 0
    )
    queue = library.call_returning_pointer("clmlp_net_queue", net)
    x, y = (
        np.asfortranarray(array) if feature_major else array
        for array in create_input_and_output_arrays(case)
    )
    views = [library.upload_array(x), library.upload_array(y)]
    for view in views:
        view.feature_major = feature_major
    arguments = (net, *map(ctypes.byref, views), ctypes.c_size_t(case.row_count), 0, None, None)

    def run_once() -> None:
        library.call_function("net_enqueue", *arguments)
        library.opencl.clFinish(queue)

    yield BackendConfiguration(
        library.device_info.name.decode(),
        run_once,
        partial(library.download_array, queue, views[1], y),
        tolerance=FLOAT16_TOLERANCE if compute_float16 else FLOAT32_TOLERANCE,
    )


def generate_chunked_configurations(
    case: BenchmarkCase,
    name: str,
    run_batch: Callable[[Array], Any],
    chunk_sizes: tuple[int, ...] = CHUNK_ROW_COUNTS,
) -> Iterator[BackendConfiguration]:
    """Yields a configuration that passes all rows to `run_batch`, then one per smaller chunk size.

    Chunks can be faster because their intermediate values fit in the CPU cache.
    """
    x, y = create_input_and_output_arrays(case)
    yield BackendConfiguration(
        f"{name}, one call", partial(run_batch, x), lambda: np.array(run_batch(x))
    )

    def run_chunks(chunk_size: int) -> Array:
        for row_offset in range(0, case.row_count, chunk_size):
            y[row_offset : row_offset + chunk_size] = run_batch(
                x[row_offset : row_offset + chunk_size]
            )
        return y

    for chunk_size in chunk_sizes:
        if chunk_size < case.row_count:
            run_once = partial(run_chunks, chunk_size)
            yield BackendConfiguration(
                f"{name}, {chunk_size} rows per call", run_once, get_output=run_once
            )


def configure_onnx_runtime(
    case: BenchmarkCase,
    thread_counts: list[int] = THREAD_COUNTS,
    chunk_sizes: tuple[int, ...] = CHUNK_ROW_COUNTS,
) -> Iterator[BackendConfiguration]:
    import onnxruntime

    for thread_count in thread_counts:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        session = onnxruntime.InferenceSession(case.model_path, options, ["CPUExecutionProvider"])

        def run_batch(x: Array, run_session: Any = session.run) -> Any:
            return run_session(None, {"x": x})[0]

        yield from generate_chunked_configurations(
            case, f"{thread_count} threads", run_batch, chunk_sizes
        )


def configure_openvino(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    import openvino

    for thread_count in THREAD_COUNTS:
        properties = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": thread_count}
        compiled_model = openvino.Core().compile_model(case.model_path, "CPU", properties)
        request = compiled_model.create_infer_request()

        def run_batch(x: Array, run_request: Any = request.infer) -> Any:
            return run_request([x], share_inputs=True, share_outputs=True)[0]

        yield from generate_chunked_configurations(case, f"{thread_count} threads", run_batch)


def create_torch_parameters(case: BenchmarkCase, device: str = "cpu") -> list[Any]:
    import torch

    return [torch.from_numpy(array).to(device) for array in case.network.generate_parameters()]


def set_torch_thread_count(thread_count: int) -> None:
    import torch

    if torch.get_num_threads() != thread_count:
        torch.set_num_threads(thread_count)


def create_torch_forward(case: BenchmarkCase, parameters: list[Any]) -> Callable[[Any], Any]:
    """Returns the network's forward pass as a function of a tensor, in PyTorch's eager mode."""
    import torch
    from torch.nn import functional

    torch.set_float32_matmul_precision("highest")
    operators: dict[str, Any] = {
        "Gemm": functional.linear,
        "Add": torch.add,
        "Relu": torch.relu_,
        "Tanh": torch.tanh_,
        "Sigmoid": torch.sigmoid_,
        "Elu": functional.elu_,
        "Gelu": functional.gelu,
        "Softplus": functional.softplus,
        "Mish": functional.mish,
        "Selu": functional.selu_,
        "Sin": torch.sin_,
        "Softmax": lambda x: torch.softmax(x, -1),
        "LayerNormalization": lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
    }

    def apply_operator(name: str, *operands: Any) -> Any:
        return operators[name](*operands)

    return lambda x: case.network.apply_layers(x, parameters, apply_operator)


def configure_pytorch(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    import torch

    forward = create_torch_forward(case, create_torch_parameters(case))

    def run_batch(thread_count: int, x: Array) -> Any:
        set_torch_thread_count(thread_count)
        return forward(torch.from_numpy(x)).numpy()

    for thread_count in THREAD_COUNTS:
        yield from generate_chunked_configurations(
            case, f"{thread_count} threads", partial(run_batch, thread_count)
        )


def configure_random_network_baseline(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    """Uses ONNX Runtime, or PyTorch for float64, where ONNX Runtime lacks most activations."""
    if case.network.dtype == "float64":
        return configure_pytorch(case)
    return configure_onnx_runtime(case, chunk_sizes=CANDIDATE_CHUNK_ROW_COUNTS)
