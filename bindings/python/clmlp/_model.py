"""A model together with the options that it runs with."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy import empty, ndarray

from . import _arrays, _native, _opencl
from ._arrays import Array
from ._device import DeviceInfo, Selector, open_device
from ._errors import ArgumentError, check_integer, check_seed
from ._files import FilePath, encode_path, load_from_memory, save_to_memory
from ._native import try_run_without_conversion
from ._net_pool import NetPool
from ._plot import Plot, draw_plot
from ._port import Port

MAX_CACHED_QUEUE_COUNT = 16


class RunOptions(TypedDict, total=False):
    """The first two select the device. The others are those of clmlp_net_options."""

    device: Selector
    thread_count: int | None
    precision: Literal["model", "float32", "float64"]
    route: Literal["auto", "fused", "matvec", "clblast", "host"]
    profile: str | None
    collapse: bool  # merges consecutive affine operations
    half_weights: bool
    compute_type: Literal["default", "float16"]


@dataclass(frozen=True)
class LayerTrace:
    """A dense layer's values: z = W x + b, and h, which is z after `activation`."""

    name: str
    activation: str
    z: Array
    h: Array


# The device retains the queue, so a cached address cannot come to mean another queue.
adopt_shared_queue = lru_cache(MAX_CACHED_QUEUE_COUNT)(_native.adopt_queue)


def open_selected_device(options: RunOptions) -> object:
    return open_device(options.get("device"), options.get("thread_count"))


def create_net(
    model_handle: object, options: RunOptions, queue_address: int | None = None
) -> object:
    device = adopt_shared_queue(queue_address) if queue_address else open_selected_device(options)
    net_options = {k: v for k, v in options.items() if k not in ("device", "thread_count")}
    return _native.create_net(device, model_handle, **net_options)


class Model:
    """An immutable network, which any number of threads may call. See `load` and `create_mlp`."""

    def __init__(self, handle: object, name: str, options: RunOptions) -> None:
        """Opens no device, so that a worker process cannot fail while it unpickles a model."""
        inputs, outputs, precision, parameter_count, notes = _native.describe_model(handle)
        if options.get("precision") in ("float32", "float64"):
            precision = options["precision"]
        self.name = name
        self.inputs = tuple(Port(**fields) for fields in inputs)
        self.outputs = tuple(Port(**fields) for fields in outputs)
        self.dtype = np.dtype(precision)
        self.parameter_count = parameter_count
        self.notes = notes  # the parts of the file that were omitted
        self._handle, self._options = handle, options
        # These do not reference self, so the device's memory is freed without a cycle collection.
        self._net_pool = NetPool(partial(create_net, handle, options))
        self._get_queue_pool = lru_cache(MAX_CACHED_QUEUE_COUNT)(
            lambda address: NetPool(partial(create_net, handle, options, address))
        )
        self._has_constant_output = any(port.constant is not None for port in self.outputs)
        self._has_only_float_outputs = all(port.is_real for port in self.outputs)
        self._output_names = [port.name for port in self.outputs]

    def __call__(
        self, /, *inputs: Any, out: Any = None, seed: int | None = None, **named_inputs: Any
    ) -> Any:
        """Returns the output array, or a dict of arrays if the model has several outputs.

        Pass the inputs by position, by name, in one mapping or in one DataFrame. PyOpenCL arrays
        run on their queue. `out` is an array to write, or a mapping from output names to arrays.
        `seed` makes a model's random values repeatable.
        """
        if named_inputs or not inputs or type(inputs[0]) is not ndarray:
            inputs = _arrays.bind_inputs(self.inputs, inputs, named_inputs)
        outputs: Sequence[Any] | None = None
        if out is seed is None and not self._has_constant_output:
            net = self._net_pool.acquire_net()
            try:
                outputs = try_run_without_conversion(net, inputs, ndarray, empty, self.dtype)
            finally:
                self._net_pool.idle_nets.append(net)
        if outputs is None:
            outputs = self._compute_outputs(inputs, {}, out, seed)
        elif not self._has_only_float_outputs:
            outputs = [_arrays.decode_output(*pair) for pair in zip(self.outputs, outputs)]
        return outputs[0] if len(outputs) == 1 else dict(zip(self._output_names, outputs))

    def _compute_outputs(
        self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any, seed: int | None
    ) -> list[Any]:
        seed = None if seed is None else check_seed(seed)
        values = _arrays.bind_inputs(self.inputs, inputs, named_inputs)
        ports, dtype = self.outputs, self.dtype
        destinations = _arrays.bind_outputs(ports, out)
        if any(map(_opencl.is_device_array, values)):
            return _opencl.run_on_queue(
                self._get_queue_pool, self.inputs, values, ports, destinations, dtype, seed
            )
        arrays, shape = _arrays.convert_inputs(self.inputs, values)
        outputs = [
            _arrays.allocate_output(*pair, shape, dtype) for pair in zip(ports, destinations)
        ]
        written_arrays = tuple(
            a if port.constant is None else None for port, a in zip(ports, outputs)
        )
        self._net_pool.call_with_net(
            _native.run_arrays, arrays, written_arrays, math.prod(shape), seed=seed
        )
        return [_arrays.decode_output(*item) for item in zip(ports, outputs, destinations)]

    def _create_first_net(self) -> "Model":
        """Reports invalid options now instead of at the first call, and returns self."""
        self._net_pool.idle_nets.append(self._net_pool.create_net())
        return self

    def with_options(self, **options: Unpack[RunOptions]) -> "Model":
        """Returns this model with some options replaced, as in with_options(device="gpu")."""
        return Model(self._handle, self.name, self._options | options)._create_first_net()

    def prepare(self, min_row_count: int, max_row_count: int) -> None:
        """Does the one-time work for NumPy batches in this range, and chooses their backend."""
        self._net_pool.call_with_net(
            _native.prepare_net,
            check_integer("min_row_count", min_row_count),
            check_integer("max_row_count", max_row_count),
        )

    def describe_device(self) -> DeviceInfo:
        """Describes the model's OpenCL device, or else the host. It starts the driver."""
        return DeviceInfo(**_native.describe_device(open_selected_device(self._options)))

    def jacobian(
        self, *, input: str | None = None, output: str | None = None, values: bool = False
    ) -> "Model":
        """Returns a model that computes a Jacobian for each pair of an output and an input.

        `input` and `output` select one port each. With `values`, the original outputs come first.
        """
        handle = _native.differentiate_model(self._handle, True, input, output, values)
        return Model(handle, self.name, self._options)

    def vjp(
        self, *, input: str | None = None, output: str | None = None, values: bool = False
    ) -> "Model":
        """Returns a model that computes the vector-Jacobian product. The options are as above.

        It takes the inputs and then the gradient with respect to each output, and returns the
        gradient with respect to each input.
        """
        handle = _native.differentiate_model(self._handle, False, input, output, values)
        return Model(handle, self.name, self._options)

    @cached_property
    def _float64_model(self) -> "Model":
        """For the estimators, whose own attributes must not change in `predict`."""
        return self.with_options(precision="float64")

    @cached_property
    def _traced_model(self) -> "Model":
        options = self._options | {"collapse": False}
        return Model(_native.trace_model(self._handle), self.name, options)

    def trace(
        self, /, *inputs: Any, seed: int | None = None, **named_inputs: Any
    ) -> list[LayerTrace]:
        """Runs the model, and returns the values of each dense layer in execution order."""
        outputs = self._traced_model._compute_outputs(inputs, named_inputs, None, seed)
        return [
            LayerTrace(name, activation or "identity", z, h)
            for (name, activation), z, h in zip(
                _native.list_layers(self._handle), outputs[::2], outputs[1::2]
            )
        ]

    def plot(
        self, points: Any = None, labels: Any = None, *, bounds: Sequence[float] | None = None
    ) -> Plot:
        """Draws the network and, for two input values, its output and each layer's transformation.

        `points` are inputs as for a call, and `labels` has their classes. `bounds` is the region
        (x_min, x_max, y_min, y_max) of the input plane.
        """
        width = sum(port.width for port in self.inputs if not port.is_unused)
        if width != 2 and (points is not None or bounds is not None):
            raise ArgumentError(f"points and bounds need a model of 2 input values, not {width}")
        if points is not None:
            values = _arrays.bind_inputs(self.inputs, [points], {})
            arrays, shape = _arrays.convert_inputs(self.inputs, values)
            columns = [np.reshape(a, (math.prod(shape), -1)) for a in arrays if a is not None]
            points = np.hstack(columns).astype(np.float64)
        elif labels is not None:
            raise ArgumentError("labels requires points")
        return draw_plot(self.save, self.name, points, labels, bounds)

    def get_parameters(self) -> dict[str, Array]:
        """Returns a copy of each parameter: [output, input] for dense weights, otherwise flat."""
        precision = _native.describe_model(self._handle)[2]
        parameters = {}
        for name, data, width, is_input_major in _native.read_parameters(self._handle):
            array: Array = np.frombuffer(data, precision)
            if width:
                array = array.reshape(width, -1).T if is_input_major else array.reshape(-1, width)
            parameters[name] = array
        return parameters

    def save(self, path: FilePath, *, source: FilePath | None = None) -> None:
        """Writes an ONNX file atomically.

        `source` is the ONNX file that was fine-tuned. The result is then a copy of that file in
        which only the weights differ.
        """
        source_path = None if source is None else encode_path(source)
        _native.save_model(self._handle, encode_path(path), source_path)

    def __reduce__(self) -> tuple[Any, ...]:
        files = save_to_memory(lambda path: _native.save_model(self._handle, path, None))
        return unpickle_model, (files, self.name, self._options)

    def __deepcopy__(self, memo: Any) -> "Model":
        return self

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}{list(port.row_shape)}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<clmlp.Model {self.name}: {inputs} -> {outputs}, {self.dtype}>"


def unpickle_model(files: dict[str, bytes], name: str, options: RunOptions) -> Model:
    handle = load_from_memory(lambda path: _native.load_model(path, (), None), files)
    return Model(handle, name, options)


def convert_names(parameter_name: str, names: Iterable[str]) -> tuple[str, ...]:
    result = (names,) if isinstance(names, str) else tuple(names)
    if not all(isinstance(name, str) for name in result):
        raise TypeError(f"{parameter_name} is {result!r}, expected strings")
    return result


def load(
    path: FilePath,
    *,
    outputs: Iterable[str] = (),
    layers: str | None = None,
    **options: Unpack[RunOptions],
) -> Model:
    """Loads an ONNX or safetensors file.

    `outputs` names the outputs to compute, which by default are all. `layers` lists the layers of
    a safetensors file, as in "fc1:relu,head:none".
    """
    handle = _native.load_model(encode_path(path), convert_names("outputs", outputs), layers)
    return Model(handle, Path(path).name, options)._create_first_net()


def create_mlp(
    widths: Sequence[int],
    activation: str = "relu",
    output_activation: str = "none",
    *,
    seed: int = 0,
    column_names: Iterable[str] | None = None,
    **options: Unpack[RunOptions],
) -> Model:
    """Creates dense layers with random weights. `widths` has the input's, then each layer's.

    With `column_names`, the model reads a DataFrame's columns by name.
    """
    if len(widths) < 2:
        raise ArgumentError(f"widths is {widths}, expected an input width and a layer's width")
    input_width, *layer_widths = (check_integer("a width", width) for width in widths)
    handle = _native.create_model(input_width)
    activations = [activation] * (len(layer_widths) - 1) + [output_activation]
    for width, name in zip(layer_widths, activations):
        _native.add_random_dense(handle, width, name, check_seed(seed))
    if column_names is not None:
        _native.set_column_names(handle, convert_names("column_names", column_names))
    return Model(handle, "-".join(map(str, widths)), options)._create_first_net()
