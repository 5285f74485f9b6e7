"""Matches a call's arguments with a model's ports, and converts between them and NumPy arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dataframes import is_dataframe, select_by_column_names, select_columns
from ._errors import ArgumentError
from ._port import MISSING_INTEGER, Port

Array = NDArray[Any]
Shape = tuple[int, ...]


def bind_inputs(
    ports: Sequence[Port], values: Sequence[Any], named_values: Mapping[str, Any]
) -> tuple[Any, ...]:
    """Returns the value for each port, which is None if the port is unused."""
    used_ports = [port for port in ports if not port.is_unused]
    if len(values) == 1 and not named_values:
        if isinstance(values[0], Mapping):
            named_values, values = values[0], []
        elif len(used_ports) > 1 and is_dataframe(values[0]):
            return tuple(None if p.is_unused else select_columns(values[0], p, True) for p in ports)
    names = [port.name for port in ports]
    omits_unused_inputs = len(values) + len(named_values) == len(used_ports)
    values_by_name = dict(
        zip((port.name for port in (used_ports if omits_unused_inputs else ports)), values)
    )
    if len(values) > len(values_by_name):
        raise TypeError(f"{len(values)} arrays were passed for the inputs {names}")
    for name, value in named_values.items():
        if name in values_by_name:
            raise TypeError(f"input '{name}' was passed twice")
        if name not in names:
            raise TypeError(f"the model has no input {name!r}: its inputs are {names}")
        values_by_name[name] = value
    if missing_names := [port.name for port in used_ports if values_by_name.get(port.name) is None]:
        raise TypeError(f"the inputs {missing_names} are missing")
    return tuple([None if port.is_unused else values_by_name[port.name] for port in ports])


def convert_to_array(value: Any, dtype: Any = None) -> Array:
    """Like np.asarray, but a masked value or pandas.NA becomes NaN."""
    array = np.asarray(value, dtype)
    if array.dtype == object and hasattr(value, "isna"):
        return np.where(value.isna(), np.nan, array)
    # Testing the attribute first avoids importing numpy.ma.
    if hasattr(value, "mask") and np.ma.is_masked(value):
        return np.where(value.mask, np.nan, array)
    return array


def convert_to_numbers(value: Any, description: str) -> Array:
    """Returns an array of an element type that the library reads, in any layout."""
    array = convert_to_array(value)
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char in "?bBhHiIlLqQefd":
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.kind != "O" and not np.can_cast(dtype, np.float64, "same_kind"):
        raise TypeError(f"{description} has dtype {dtype}, expected real numbers")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{description} has a value that is not a number: {error}") from None


def convert_string(item: Any, port: Port) -> str | None:
    if isinstance(item, str | bytes):
        return item if isinstance(item, str) else item.decode()
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return None
    raise TypeError(f"input '{port.name}' has the value {item!r}, expected a string")


def find_batch_shape(port: Port, shape: Shape) -> Shape:
    """Returns the axes of `shape` that precede a row."""
    if port.width == 1 and len(shape) == 1 and (port.batch_axis_count or shape != port.row_shape):
        return shape
    if not port.row_shape and len(shape) == port.batch_axis_count + 1 > 1 and shape[-1] == 1:
        return shape[:-1]
    for row_shape in port.row_shape, (port.width,), shape[1:]:
        axis_count = len(shape) - len(row_shape)
        if shape[axis_count:] == row_shape and math.prod(row_shape) == port.width:
            return shape[:axis_count]
    expected = ", ".join(map(str, ("rows", *port.row_shape)))
    raise ArgumentError(f"input '{port.name}' has shape {shape}, expected ({expected})")


def find_common_batch_shape(ports: Sequence[Port], arrays: Sequence[Any]) -> Shape:
    """An array without batch axes is one row, which applies to every row of the other arrays."""
    shapes = {
        port.name: find_batch_shape(port, array.shape)
        for port, array in zip(ports, arrays)
        if array is not None
    }
    distinct_shapes = set(shapes.values()) - {()}
    if len(distinct_shapes) > 1:
        raise ArgumentError(f"the inputs have different batch shapes: {shapes}")
    return distinct_shapes.pop() if distinct_shapes else ()


def convert_input(port: Port, value: Any) -> Array:
    value = select_by_column_names(value, port)
    if port.element_type == "string":
        return convert_to_array(value, object)
    return convert_to_numbers(value, f"input '{port.name}'")


def require_row_major(array: Array) -> Array:
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def convert_to_row_major(
    port: Port, array: Array, row_count: int
) -> Array | tuple[str | None, ...]:
    if array.size != row_count * port.width:
        array = np.broadcast_to(array.ravel(), (row_count, port.width))
    if port.element_type == "string":
        return tuple(convert_string(item, port) for item in array.flat)
    return require_row_major(array)


def convert_inputs(ports: Sequence[Port], values: Sequence[Any]) -> tuple[tuple[Any, ...], Shape]:
    """Converts the result of bind_inputs for _native.run_arrays, and returns the batch shape too.

    A row-major array of numbers is not copied.
    """
    arrays = [None if v is None else convert_input(port, v) for port, v in zip(ports, values)]
    batch_shape = find_common_batch_shape(ports, arrays)
    row_count = math.prod(batch_shape)
    return tuple(
        None if array is None else convert_to_row_major(port, array, row_count)
        for port, array in zip(ports, arrays)
    ), batch_shape


def bind_outputs(ports: Sequence[Port], out: Any) -> list[Any]:
    """Returns the caller's array for each port, or None."""
    if out is None:
        return [None] * len(ports)
    if not isinstance(out, Mapping):
        if len(ports) > 1:
            raise TypeError(f"out must map names to arrays, for a model of {len(ports)} outputs")
        out = {ports[0].name: out}
    names = [port.name for port in ports if port.is_real and port.constant is None]
    if invalid_names := [name for name in out if name not in names]:
        raise ArgumentError(f"out has {invalid_names}, expected floating-point outputs: {names}")
    return [out.get(port.name) for port in ports]


def check_output(port: Port, array: Any, array_type: type, shape: Shape, dtype: Any) -> None:
    if not isinstance(array, array_type):
        raise TypeError(f"out for '{port.name}' is {type(array)}, expected {array_type}")
    actual: Any = array
    if actual.shape != shape or actual.dtype != dtype:
        raise ArgumentError(
            f"out for '{port.name}' is {actual.dtype} of shape {actual.shape}, "
            f"expected {dtype} of shape {shape}"
        )


def allocate_output(port: Port, destination: Any, batch_shape: Shape, dtype: Any) -> Array:
    """Returns a row-major array for the library to write, which is `destination` if possible."""
    if port.constant is not None:
        return np.array(port.constant, dtype if port.is_real else None).reshape(port.row_shape)
    shape = batch_shape + port.row_shape
    if destination is not None:
        check_output(port, destination, np.ndarray, shape, dtype)
        if destination.flags.carray:
            return np.asarray(destination)
    return np.empty(shape, dtype)


def decode_output(port: Port, array: Array, destination: Any = None) -> Any:
    """Converts an array that the library wrote to the port's kind of values."""
    if destination is not None:
        if not destination.flags.carray:
            destination[...] = array
        return destination
    if port.labels is not None:
        return port._label_table[array.astype(np.intp), ...]
    if port.is_real:
        return array
    if port.element_type == "bool":
        return np.asarray(array > 0)
    return np.where(np.abs(array) < 2.0**63, array, MISSING_INTEGER).astype(np.int64)
