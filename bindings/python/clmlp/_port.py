"""The description of a model's input or output."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING_INTEGER = np.iinfo(np.int64).min  # as NumPy converts NaN


@dataclass(frozen=True)
class Port:
    """An input or an output. An array for it has batch axes, followed by those of `row_shape`."""

    name: str
    element_type: str  # in the model file, such as "float32", "int64" or "string"
    row_shape: tuple[int, ...]
    batch_axis_count: int  # the number of batch axes in the model file
    labels: tuple[str, ...] | None  # an output's classes, or the strings that an input knows
    column_names: tuple[str, ...] | None
    constant: tuple[float, ...] | None = field(repr=False)  # of an output that reads no input
    is_unused: bool
    requires_exact_integers: bool

    @cached_property
    def width(self) -> int:
        return math.prod(self.row_shape)

    @cached_property
    def is_real(self) -> bool:
        """True unless the values are labels, integers, booleans or strings."""
        return "float" in self.element_type and self.labels is None

    @cached_property
    def _label_table(self) -> NDArray[Any]:
        """The labels, followed by the value for the index -1 of a row with NaN."""
        labels = self.labels or ()
        if self.element_type == "string":
            return np.array([*labels, ""])
        if "float" in self.element_type:
            return np.array([*map(float, labels), np.nan])
        return np.array([*map(int, labels), MISSING_INTEGER])
