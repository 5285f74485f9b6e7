"""A ctypes binding of the part of clmlp's C API that the benchmark uses.

The structures mirror those of include/clmlp/, without the trailing fields that are not needed.
"""

import ctypes
from ctypes import byref, c_char, c_char_p, c_double, c_int, c_size_t, c_void_p
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

CLMLP_FLOAT32, CLMLP_FLOAT64 = 0, 1
CLMLP_DEVICE_CPU = 1
CLMLP_COMPUTE_FLOAT16 = 1
CLMLP_LOSS_MSE, CLMLP_LOSS_CROSS_ENTROPY = 0, 4
CL_MEM_COPY_HOST_PTR = ctypes.c_uint64(1 << 5)
ROUTE_NAMES = ("auto", "fused", "matvec", "clblast")


class Error(ctypes.Structure):
    _fields_ = [("status", c_int), ("message", c_char * 2048)]


class DeviceInfo(ctypes.Structure):
    _fields_ = [
        ("index", c_size_t),
        *((name, c_char * 256) for name in ("name", "platform", "version", "driver")),
        ("profile", c_char_p),
        ("kind", c_int),
        ("compute_units", ctypes.c_uint),
    ]


class NetOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("route", c_int),
        ("precision", c_int),
        ("no_collapse", ctypes.c_bool),
        ("profile", c_char_p),
        ("half_weights", ctypes.c_bool),
        ("reserved", ctypes.c_uint32),
        ("compute_type", c_int),
    ]


class HashGridOptions(ctypes.Structure):
    _fields_ = [
        *((name, c_size_t) for name in ("struct_size", "level_count", "feature_count")),
        *((name, c_size_t) for name in ("log2_level_rows", "min_resolution", "max_resolution")),
    ]


class ParameterInfo(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("count", c_size_t),
        ("inputs", c_size_t),
        ("input_major", ctypes.c_bool),
    ]


class ParameterValues(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("type", c_int), ("data", c_void_p), ("count", c_size_t)]


class LossTerm(ctypes.Structure):
    _fields_ = [
        ("output", c_char_p),
        ("loss", c_int),
        ("weight", c_double),
        ("has_row_weights", ctypes.c_bool),
    ]


class TrainerOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("loss", c_int),
        ("huber_delta", c_double),
        ("output", c_char_p),
        ("optimiser", c_int),
        *((name, c_double) for name in ("learning_rate", "momentum", "beta1", "beta2", "epsilon")),
        *((name, c_double) for name in ("weight_decay", "clip_norm")),
        ("schedule", c_int),
        *((name, c_size_t) for name in ("warmup_steps", "total_steps")),
        *((name, c_int) for name in ("precision", "route")),
        ("profile", c_char_p),
        ("terms", ctypes.POINTER(LossTerm)),
        ("term_count", c_size_t),
        *((name, c_char_p) for name in ("freeze", "unfreeze")),
        ("reproducible", ctypes.c_bool),
        ("compute_type", c_int),
    ]


class Examples(ctypes.Structure):
    _fields_ = [
        ("type", c_int),
        ("inputs", ctypes.POINTER(c_void_p)),
        ("targets", c_void_p),
        ("rows", c_size_t),
    ]


class BufferView(ctypes.Structure):
    _fields_ = [
        ("buffer", c_void_p),
        ("offset", c_size_t),
        ("stride", c_size_t),
        ("feature_major", ctypes.c_bool),
    ]


class DeviceExamples(ctypes.Structure):
    _fields_ = [("inputs", ctypes.POINTER(BufferView)), ("targets", BufferView), ("rows", c_size_t)]


def create_pointer_array(*arrays: Any) -> Any:
    """Returns a C array of the NumPy arrays' data pointers. It does not keep the arrays alive."""
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Library:
    """The shared library at `path`, with the device that matches `selector` open."""

    def __init__(self, path: Path, selector: str | None = None) -> None:
        self.cdll = ctypes.CDLL(str(path))
        self.error = Error()
        self.device = self.create_object("device_open", selector.encode() if selector else None)
        self.cdll.clmlp_device_describe.restype = ctypes.POINTER(DeviceInfo)
        self.device_info = self.cdll.clmlp_device_describe(self.device).contents

    @cached_property
    def opencl(self) -> ctypes.CDLL:
        return ctypes.CDLL("libOpenCL.so.1")

    def call_function(self, name: str, *arguments: Any) -> None:
        """Calls clmlp_<name>(*arguments, &error), and raises RuntimeError if it fails."""
        if getattr(self.cdll, f"clmlp_{name}")(*arguments, byref(self.error)):
            raise RuntimeError(self.error.message.decode())

    def create_object(self, name: str, *arguments: Any) -> c_void_p:
        """Calls clmlp_<name>(*arguments, &handle, &error), and returns the handle."""
        handle = c_void_p()
        self.call_function(name, *arguments, byref(handle))
        return handle

    def load_net(self, model_path: Path, route: str = "auto", **fields: int) -> c_void_p:
        return self.create_net(self.load_model(model_path), route, **fields)

    def load_model(self, path: Path) -> c_void_p:
        return self.create_object("model_load", bytes(path), None)

    def create_net(self, model: c_void_p, route: str = "auto", **fields: int) -> c_void_p:
        """Creates a net from `model`, then destroys `model`. `fields` are those of NetOptions."""
        options = NetOptions(ctypes.sizeof(NetOptions), ROUTE_NAMES.index(route), **fields)
        net = self.create_object("net_create", self.device, model, byref(options))
        self.cdll.clmlp_model_destroy(model)
        return net

    def call_returning_pointer(self, symbol: str, *arguments: Any) -> c_void_p:
        """Calls `symbol`, a clmlp or OpenCL function that returns a pointer."""
        function = getattr(self.cdll if symbol.startswith("clmlp_") else self.opencl, symbol)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def upload_array(self, array: Any) -> BufferView:
        context = self.call_returning_pointer("clmlp_device_context", self.device)
        size, pointer = c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        buffer = self.call_returning_pointer(
            "clCreateBuffer", context, CL_MEM_COPY_HOST_PTR, size, pointer, None
        )
        return BufferView(buffer)

    def copy_to_pinned_array(self, array: Any) -> Any:
        address = self.create_object("pinned_array_create", self.device, c_size_t(array.nbytes))
        memory = ctypes.cast(address, ctypes.POINTER(c_char * array.nbytes)).contents
        pinned_array = np.frombuffer(memory, array.dtype).reshape(array.shape)
        pinned_array[...] = array
        return pinned_array

    def download_array(self, queue: c_void_p, view: BufferView, array: Any) -> Any:
        """Reads the buffer of `view` into `array` with a blocking read, and returns `array`."""
        size, pointer = c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        self.opencl.clEnqueueReadBuffer(
            queue, c_void_p(view.buffer), 1, c_size_t(0), size, pointer, 0, None, None
        )
        return array
