"""Trains a model on an OpenCL device."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from . import _arrays, _native
from ._arrays import Array
from ._dataframes import is_dataframe, select_columns
from ._errors import ArgumentError, check_integer, check_seed
from ._files import FilePath, encode_path, load_from_memory, save_to_memory
from ._model import Model, open_selected_device
from ._port import Port
from ._progress import Progress, ProgressBar

INHERITED_OPTIONS = ("precision", "route", "profile")


class TrainerOptions(TypedDict, total=False):
    """These are the fields of clmlp_trainer_options, with the same defaults."""

    loss: Literal["mse", "l1", "huber", "binary-cross-entropy", "cross-entropy"]
    huber_delta: float
    output: str | None
    optimiser: Literal["adam", "adamw", "sgd"]
    learning_rate: float
    momentum: float
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float
    clip_norm: float
    schedule: Literal["constant", "linear", "cosine"]
    warmup_step_count: int
    total_step_count: int
    freeze: str | None
    unfreeze: str | None
    reproducible: bool


@dataclass(frozen=True)
class Score:
    loss: float
    accuracy: float  # NaN unless the loss is a cross-entropy


def convert_to_precision(port: Port, rows: Any, dtype: np.dtype[Any]) -> Array:
    if isinstance(rows, tuple):
        indices = {label: index for index, label in enumerate(port.labels or ())}
        return np.array([indices.get(text, -1) for text in rows], dtype)
    converted: Array = rows.astype(dtype, copy=False)
    if port.requires_exact_integers and not np.array_equal(converted, rows, equal_nan=True):
        raise ArgumentError(f"input '{port.name}' has a value that {dtype} cannot represent")
    return converted


def encode_labels(port: Port, targets: Any) -> Array:
    """Returns the index in port.labels of each target."""
    convert = str if port.element_type == "string" else float
    indices = {convert(label): index for index, label in enumerate(port.labels or ())}
    labels = np.asarray(targets)
    try:
        return np.reshape([indices[convert(label)] for label in labels.flat], labels.shape)
    except (KeyError, ValueError) as error:
        raise ArgumentError(f"y has a label outside {port.labels}: {error}") from None


class Trainer:
    """Trains a copy of `model`, on the model's device and in its precision."""

    def __init__(self, model: Model, **options: Unpack[TrainerOptions]) -> None:
        for name in "warmup_step_count", "total_step_count":
            check_integer(name, options.get(name, 0), minimum=0)
        self.__setstate__((model, options, None))
        self._create_handle()

    def __getstate__(self) -> tuple[Model, TrainerOptions, dict[str, bytes] | None]:
        if self._handle is None:
            return self._model, self._options, self._checkpoint
        with self._lock_handle() as handle:
            checkpoint = save_to_memory(partial(_native.save_checkpoint, handle))
        return self._model, self._options, checkpoint

    def __setstate__(self, state: tuple[Model, TrainerOptions, dict[str, bytes] | None]) -> None:
        """Opens no device, so that a machine without one can unpickle an estimator."""
        self._model, self._options, self._checkpoint = state
        self._handle: object = None
        self._lock = threading.Lock()

    def _create_handle(self) -> None:
        run_options = self._model._options
        inherited = {k: v for k, v in run_options.items() if k in INHERITED_OPTIONS}
        device = open_selected_device(run_options)
        handle = _native.create_trainer(device, self._model._handle, **inherited, **self._options)
        if self._checkpoint:
            load_from_memory(partial(_native.load_checkpoint, handle), self._checkpoint)
        self._handle, self._checkpoint = handle, None

    @contextmanager
    def _lock_handle(self) -> Iterator[object]:
        # Waiting would deadlock in a callback, and in the child of a fork.
        if not self._lock.acquire(blocking=False):
            raise RuntimeError("the trainer is in use by another thread, or by a running fit")
        try:
            if self._handle is None:
                self._create_handle()
            yield self._handle
        finally:
            self._lock.release()

    def _convert_targets(self, y: Any, row_count: int, width: int, dtype: np.dtype[Any]) -> Array:
        ports = self._model.outputs
        label_ports = [port for port in ports if port.labels]
        if len(label_ports) == width == 1 and "entropy" in self._options.get("loss", ""):
            y = encode_labels(label_ports[0], y)
        elif is_dataframe(y) and len(ports) == 1 and len(ports[0].column_names or ()) == width:
            y = select_columns(y, ports[0], has_columns_of_other_inputs=False)
        targets = _arrays.convert_to_numbers(y, "y")
        leading_sizes = [math.prod(targets.shape[:rank]) for rank in range(targets.ndim + 1)]
        if targets.size != row_count * width or row_count not in leading_sizes:
            raise ArgumentError(f"y has shape {targets.shape}, expected ({row_count}, {width})")
        return np.require(targets, dtype, ["C_CONTIGUOUS", "ALIGNED"])

    def _convert_batch(self, handle: object, x: Any, y: Any) -> "_native.Batch":
        precision, target_width = _native.describe_trainer(handle)
        dtype = np.dtype(precision)
        ports = self._model.inputs
        inputs: Sequence[Any] = x if isinstance(x, tuple) and len(ports) > 1 else [x]
        rows, shape = _arrays.convert_inputs(ports, _arrays.bind_inputs(ports, inputs, {}))
        arrays = [
            r if r is None else convert_to_precision(p, r, dtype) for p, r in zip(ports, rows)
        ]
        targets = self._convert_targets(y, math.prod(shape), target_width, dtype)
        return handle, self._model._handle, (*arrays, targets), math.prod(shape)

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        epochs: int = 10,
        batch_size: int = 128,
        validation_fraction: float = 0,
        patience: int = 0,
        shuffle: bool = True,
        seed: int = 0,
        checkpoint: FilePath | None = None,
        progress_bar: bool | None = None,
        callback: Callable[[Progress], bool | None] | None = None,
    ) -> list[Progress]:
        """Trains on the inputs `x` and the targets `y`, and returns each epoch's last Progress.

        Several inputs are a tuple, a mapping or a DataFrame. With a validation set, the trainer
        ends with the weights of the minimum validation loss, and a nonzero `patience` stops after
        that many epochs without a lower one. `callback` is called after each epoch and every
        0.1 s, and stops the fit by returning False. Ctrl-C raises KeyboardInterrupt, and the
        trainer keeps what it has learned.
        """
        settings = (
            check_integer("epochs", epochs),
            check_integer("batch_size", batch_size),
            check_seed(seed),
            shuffle,
            validation_fraction,
            check_integer("patience", patience, minimum=0),
            None if checkpoint is None else encode_path(checkpoint),
        )
        history = []

        def report_progress(*fields: Any) -> bool:
            progress = Progress(*fields)
            if progress.is_epoch_complete:
                history.append(progress)
            bar.update(progress)
            result = callback(progress) if callback else None
            return result is None or bool(result)

        with self._lock_handle() as handle:
            batch = self._convert_batch(handle, x, y)
            with closing(ProgressBar(epochs, progress_bar)) as bar:
                _native.run_fit(batch, *settings, report_progress)
        return history

    def step(self, x: Any, y: Any) -> float:
        """Takes one optimiser step on a batch, and returns its loss."""
        with self._lock_handle() as handle:
            return _native.run_step(self._convert_batch(handle, x, y))

    def evaluate(self, x: Any, y: Any) -> Score:
        with self._lock_handle() as handle:
            return Score(*_native.evaluate_batch(self._convert_batch(handle, x, y)))

    def get_model(self) -> Model:
        """Returns a model with the current weights."""
        with self._lock_handle() as handle:
            trained_handle = _native.copy_trained_model(handle)
        return Model(trained_handle, self._model.name, self._model._options)
