"""The backends of the latency suite, whose calls are timed from C."""

import ctypes
import importlib.util
import weakref
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from binding import Error, create_pointer_array
from inference_backends import (
    CANDIDATE_CHUNK_ROW_COUNTS,
    CORE_COUNT,
    BackendConfiguration,
    BenchmarkCase,
    create_input_and_output_arrays,
    open_library,
)
from native_build import PROJECT_DIRECTORY, get_header_directory, load_native_library
from native_timer import NativeCall, call_or_raise
from networks import Array, Network

ALIGNMENT_BYTES = 64
CLMLP_TYPES = {"float32": 0, "float64": 1, "int64": 7, "uint64": 13}
ONNX_TYPES = {"float32": 1, "float64": 11, "int64": 7, "uint64": 8}
RTNEURAL_ACTIVATION_CLASSES = {
    "Relu": "ReLuActivation",
    "Tanh": "TanhActivation",
    "Sigmoid": "SigmoidActivation",
    "Elu": "ELuActivation",
}


class ClmlpCall(ctypes.Structure):
    _fields_ = [
        *(
            (name, c_void_p)
            for name in ("run", "run_arrays", "run_typed", "net", "inputs", "x", "y")
        ),
        ("row_count", c_size_t),
        ("error", Error),
    ]


class TypedArray(ctypes.Structure):
    """clmlp_typed_array."""

    _fields_ = [("type", ctypes.c_int), ("data", c_void_p)]


class OnnxRuntimeArray(ctypes.Structure):
    _fields_ = [
        ("type", ctypes.c_int),
        ("data", c_void_p),
        ("width", c_size_t),
        ("row_bytes", c_size_t),
    ]


def copy_to_aligned_array(array: Array) -> Array:
    """The copy is aligned and zero-padded to ALIGNMENT_BYTES, which RTNeural requires."""
    memory = np.zeros(array.nbytes + 2 * ALIGNMENT_BYTES, np.uint8)
    offset = -memory.ctypes.data % ALIGNMENT_BYTES
    aligned_array = memory[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
    aligned_array[...] = array
    return aligned_array


@cache
def encode_string(text: str) -> Any:
    return ctypes.create_string_buffer(text.encode())


def create_native_arrays(case: BenchmarkCase) -> tuple[list[Array], Array]:
    """Returns the inputs and the output. Strings become their addresses, of type uint64."""
    get_addresses = np.vectorize(lambda text: ctypes.addressof(encode_string(text)), [np.uint64])
    inputs = [
        copy_to_aligned_array(get_addresses(x) if x.dtype == object else x)
        for x in case.network.generate_all_input_arrays(case.row_count)
    ]
    y = np.full((case.row_count, case.network.widths[-1]), np.nan, case.network.dtype)
    return inputs, copy_to_aligned_array(y)


def configure_clmlp_timed_from_c(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    library = open_library(case.library_path, case.latency_options.device_selector)
    cdll = library.cdll
    model = library.load_model(case.model_path)
    net = library.create_object("net_create", library.device, model, None)
    cdll.clmlp_model_destroy(model)
    row_count = c_size_t(case.row_count)
    if case.latency_options.should_prepare_net:
        library.call_function("net_prepare", net, row_count, row_count)
    inputs, y = create_native_arrays(case)
    arrays = (TypedArray * len(inputs))(
        *(TypedArray(CLMLP_TYPES[x.dtype.name], x.ctypes.data) for x in inputs)
    )
    functions = (
        ctypes.cast(getattr(cdll, f"clmlp_net_{name}", 0), c_void_p)
        for name in ("run", "run_arrays", "run_typed")
    )
    context = ClmlpCall(
        *functions, net, ctypes.addressof(arrays), inputs[0].ctypes.data, y.ctypes.data, row_count
    )
    variant = case.network.dtype if len(inputs) == 1 else "typed"
    wrapper = load_native_library("clmlp_call.c", f"-I{PROJECT_DIRECTORY / 'include'}")
    call = NativeCall(wrapper[f"run_clmlp_{variant}"], byref(context), (inputs, arrays))
    weakref.finalize(call, cdll.clmlp_net_destroy, net)
    call.run_once()  # Without clmlp_net_prepare, the first run packs or compiles.
    yield call.create_configuration(
        library.device_info.name.decode(), y, case.network.cross_backend_tolerance
    )


def configure_other_clmlp_build(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    if library_path := case.latency_options.other_library_path:
        yield from configure_clmlp_timed_from_c(replace(case, library_path=library_path.resolve()))


def find_onnx_runtime_library() -> Path:
    """Returns the path of the shared library in the onnxruntime wheel."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin:
        for path in Path(spec.origin).parent.glob("capi/libonnxruntime.so.*"):
            return path
    raise FileNotFoundError("libonnxruntime.so was not found: run tools/bench/set_up_latency.sh")


@cache
def load_onnx_runtime_wrapper() -> ctypes.CDLL:
    library_path = find_onnx_runtime_library()
    ctypes.CDLL(str(library_path))  # The wheel has no file whose name is the library's soname.
    include_option = f"-I{get_header_directory('onnxruntime')}"
    wrapper = load_native_library("onnx_runtime_call.c", include_option, str(library_path))
    call_or_raise(wrapper.initialise_onnx_runtime)
    return wrapper


class OnnxRuntimeObject:
    """Owns the result of create_<kind>(*arguments) of native/onnx_runtime_call.c."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        wrapper = load_onnx_runtime_wrapper()
        self.handle = c_void_p()
        # The finaliser references `arguments`, so a session outlives the calls that use it.
        weakref.finalize(
            self, lambda handle, _: wrapper[f"destroy_{kind}"](handle), self.handle, arguments
        )
        call_or_raise(wrapper[f"create_{kind}"], *arguments, byref(self.handle))
        self._as_parameter_ = self.handle


def configure_onnx_runtime_timed_from_c(case: BenchmarkCase) -> Iterator[BackendConfiguration]:
    """Yields nothing if ONNX Runtime lacks an operator, as it does for some in float64."""
    wrapper = load_onnx_runtime_wrapper()
    inputs, y = create_native_arrays(case)
    arrays = (OnnxRuntimeArray * (len(inputs) + 1))(
        *(
            OnnxRuntimeArray(ONNX_TYPES[x.dtype.name], x.ctypes.data, x.shape[1], x.strides[0])
            for x in [*inputs, y]
        )
    )
    variants = [("Run", wrapper.run_without_io_binding, case.row_count)]
    variants += [("IoBinding", wrapper.run_with_io_binding, case.row_count)]
    variants += [
        (f"Run, {chunk_size} rows per call", wrapper.run_without_io_binding, chunk_size)
        for chunk_size in CANDIDATE_CHUNK_ROW_COUNTS
        if chunk_size < case.row_count
    ]
    # One thread is timed first, before a thread pool exists that could spin meanwhile.
    for thread_count in sorted({1, CORE_COUNT}):
        try:
            session = OnnxRuntimeObject("session", bytes(case.model_path), thread_count)
        except RuntimeError as error:
            if str(error).startswith("NOT_IMPLEMENTED"):
                return
            raise
        for name, function, chunk_size in variants:
            context = OnnxRuntimeObject(
                "call",
                session,
                arrays,
                c_size_t(case.row_count),
                c_size_t(chunk_size),
            )
            call = NativeCall(function, context, inputs)
            yield call.create_configuration(
                f"{thread_count} threads, {name}", y, case.network.cross_backend_tolerance
            )


@cache
def load_rtneural_wrapper(network: Network, simd_library: str) -> ctypes.CDLL:
    activation = RTNEURAL_ACTIVATION_CLASSES[network.activation]
    layers = []
    for input_width, output_width in pairwise(network.widths):
        layers += [f"DenseT<float,{input_width},{output_width}>"]
        layers += [f"{activation}T<float,{output_width}>"]
    directory = get_header_directory("rtneural")
    wrapper = load_native_library(
        "rtneural_call.cpp",
        "-std=c++17",
        "-w",
        "-fvisibility=hidden",
        *(f"-I{directory / name}" for name in (".", "modules/Eigen", "modules/xsimd/include")),
        f"-DRTNEURAL_USE_{simd_library.upper()}=1",
        f"-DWIDTHS={','.join(map(str, network.widths))}",
        f"-DACTIVATION={activation}",
        f"-DLAYERS={','.join(layers[:-1])}",
    )
    parameters = network.generate_parameters()
    wrapper.load_parameters(create_pointer_array(*parameters))
    return wrapper


def configure_rtneural(case: BenchmarkCase, function_name: str) -> Iterator[BackendConfiguration]:
    """Yields nothing unless the case is one float32 row of layers that RTNeural implements."""
    network = case.network
    if (
        case.row_count > 1
        or network.dtype != "float32"
        or network.cross_backend_tolerance
        or network.residual_block_count
        or network.activation not in RTNEURAL_ACTIVATION_CLASSES
    ):
        return
    x, y = map(copy_to_aligned_array, create_input_and_output_arrays(case))
    # With xsimd, ModelT reads past its weights if a layer's input has a partial vector.
    lane_count = 16 if "avx512f" in Path("/proc/cpuinfo").read_text() else 8
    are_widths_lane_multiples = all(width % lane_count == 0 for width in network.widths[:-1])
    for simd_library in ("Eigen", "xsimd") if are_widths_lane_multiples else ("Eigen",):
        function = load_rtneural_wrapper(network, simd_library)[function_name]
        call = NativeCall(function, create_pointer_array(x, y), x)
        yield call.create_configuration(simd_library, y)
