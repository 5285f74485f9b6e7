"""Runs a net on PyOpenCL arrays."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arrays import Shape, check_output, find_batch_shape, find_common_batch_shape
from ._errors import ArgumentError
from ._net_pool import NetPool
from ._port import Port

View = tuple[int, int, int, bool]  # as clmlp_view


def is_device_array(value: Any) -> bool:
    module = sys.modules.get("pyopencl.array")
    return module is not None and isinstance(value, module.Array)


def find_flat_stride(shape: Shape, strides: Sequence[int]) -> int | None:
    """Returns the stride of the axes as one flattened axis: 0 for one element, None if invalid."""
    axes = [(size, stride) for size, stride in zip(shape, strides) if size != 1]
    if not axes:
        return 0
    is_flat = all(outer == size * inner for (_, outer), (size, inner) in zip(axes, axes[1:]))
    return axes[-1][1] if is_flat and axes[-1][1] > 0 else None


def create_view(port: Port, array: Any, batch_shape: Shape, dtype: np.dtype[Any]) -> View:
    if array is None:
        return (0, 0, 0, False)
    description = f"the PyOpenCL array for '{port.name}'"
    if array.dtype != dtype:
        raise TypeError(f"{description} is {array.dtype}, but the model computes in {dtype}")
    if not hasattr(array.base_data, "get_sub_region"):
        raise TypeError(f"{description} is in {type(array.base_data)}, expected a buffer")
    rank = len(batch_shape)
    row_stride = find_flat_stride(batch_shape, array.strides[:rank])
    column_stride = find_flat_stride(array.shape[rank:], array.strides[rank:])
    size = dtype.itemsize
    if row_stride is not None and column_stride is not None:
        is_feature_major = column_stride not in (0, size)
        stride = column_stride if is_feature_major else row_stride
        is_aligned = array.offset % size == stride % size == 0
        if is_aligned and (not is_feature_major or row_stride in (0, size)):
            return (array.base_data.int_ptr, array.offset // size, stride // size, is_feature_major)
    raise ArgumentError(
        f"{description} has shape {array.shape} and strides {array.strides}, "
        "expected contiguous rows or contiguous columns"
    )


def find_queue(ports: Sequence[Port], inputs: Sequence[Any]) -> Any:
    for port, array in zip(ports, inputs):
        if array is not None and not is_device_array(array):
            raise TypeError(f"input '{port.name}' must be a PyOpenCL array, like the other inputs")
    queues = [array.queue for array in inputs if array is not None and array.queue is not None]
    if not queues:
        raise ArgumentError("no input has a queue: pass array.with_queue(queue)")
    return queues[0]


def run_on_queue(
    get_pool: Callable[[int], NetPool],
    input_ports: Sequence[Port],
    inputs: Sequence[Any],
    output_ports: Sequence[Port],
    destinations: Sequence[Any],
    dtype: np.dtype[Any],
    seed: int | None,
) -> list[Any]:
    """Enqueues a run on the first input's queue, and returns the outputs without waiting."""
    import pyopencl
    import pyopencl.array

    queue = find_queue(input_ports, inputs)
    batch_shape = find_common_batch_shape(input_ports, inputs)
    for port, array in zip(input_ports, inputs):
        if array is not None and find_batch_shape(port, array.shape) != batch_shape:
            raise ArgumentError(f"input '{port.name}' needs the batch axes {batch_shape}")
    outputs = []
    for port, array in zip(output_ports, destinations):
        shape = batch_shape + port.row_shape
        if port.constant is not None:
            constant = np.array(port.constant, dtype).reshape(port.row_shape)
            array = pyopencl.array.to_device(queue, constant)
        elif array is None:
            array = pyopencl.array.empty(queue, shape, dtype)
        else:
            check_output(port, array, pyopencl.array.Array, shape, dtype)
        outputs.append(array)
    if row_count := math.prod(batch_shape):
        written_arrays = [
            a if port.constant is None else None for port, a in zip(output_ports, outputs)
        ]
        arrays = [*inputs, *written_arrays]
        views = tuple(
            create_view(port, array, batch_shape, dtype)
            for port, array in zip([*input_ports, *output_ports], arrays)
        )
        events = [event for array in arrays if array is not None for event in array.events]
        wait_list = tuple({event.int_ptr for event in events})
        event_address = get_pool(queue.int_ptr).call_with_net(
            _native.enqueue_run, views, row_count, wait_list, seed=seed
        )
        completion_event = pyopencl.Event.from_int_ptr(event_address, retain=False)
        for array in written_arrays:
            if array is not None:
                array.add_event(completion_event)
    return outputs
