"""Runs, differentiates and trains feedforward networks: `y = clmlp.load("model.onnx")(x)`."""

from typing import TYPE_CHECKING, Any

from . import _native
from ._device import DeviceInfo, list_devices
from ._errors import (
    ArgumentError,
    DivergedError,
    Error,
    FileError,
    FormatError,
    LimitError,
    NoDeviceError,
    OpenCLError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._model import LayerTrace, Model, create_mlp, load
from ._plot import Plot
from ._port import Port
from ._progress import Progress
from ._training import Score, Trainer

if TYPE_CHECKING:
    from ._estimators import MLPClassifier as MLPClassifier
    from ._estimators import MLPRegressor as MLPRegressor

__version__: str = _native.version

# The estimators are omitted, so that `from clmlp import *` does not need scikit-learn.
__all__ = [
    "ArgumentError",
    "DeviceInfo",
    "DivergedError",
    "Error",
    "FileError",
    "FormatError",
    "LayerTrace",
    "LimitError",
    "Model",
    "NoDeviceError",
    "OpenCLError",
    "OutOfMemoryError",
    "Plot",
    "Port",
    "Progress",
    "Score",
    "Trainer",
    "UnsupportedError",
    "create_mlp",
    "list_devices",
    "load",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports the estimators on first use, because scikit-learn is optional and large."""
        if name not in ("MLPClassifier", "MLPRegressor"):
            raise AttributeError(f"module 'clmlp' has no attribute {name!r}")
        from . import _estimators

        return getattr(_estimators, name)
