"""Selects a port's columns from a DataFrame, without importing pandas."""

from typing import Any

from ._errors import ArgumentError
from ._port import Port


def is_dataframe(value: Any) -> bool:
    return hasattr(value, "columns")


def select_columns(table: Any, port: Port, has_columns_of_other_inputs: bool) -> Any:
    """`has_columns_of_other_inputs` is true if `table` has the columns of other inputs too."""
    columns = list(table.columns)
    names = port.column_names
    if not has_columns_of_other_inputs and not any(isinstance(column, str) for column in columns):
        return table  # It has no header.
    if names is None:
        if not has_columns_of_other_inputs and (port.width > 1 or port.name not in columns):
            return table
        names = (port.name,)
    columns_by_name = {str(column): column for column in columns}
    if missing_names := [name for name in names if name not in columns_by_name]:
        raise ArgumentError(f"'{port.name}' needs the missing columns {missing_names}")
    selection = table[[columns_by_name[name] for name in names]]
    if len(selection.columns) != len(names):
        raise ArgumentError(f"'{port.name}' has duplicate columns: {list(selection.columns)}")
    return selection


def select_by_column_names(value: Any, port: Port) -> Any:
    """Applies the port's column names to a DataFrame, or to a Series that is a row of one."""
    if is_dataframe(value):
        return select_columns(value, port, has_columns_of_other_inputs=False)
    if port.column_names and port.width > 1 and hasattr(value, "to_frame"):
        return select_columns(
            value.to_frame().transpose(), port, has_columns_of_other_inputs=False
        ).iloc[0]
    return value
