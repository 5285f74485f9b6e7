"""Estimators with the parameters and conventions of sklearn.neural_network."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ._arrays import Array
from ._device import Selector
from ._errors import ArgumentError, check_integer
from ._model import Model, create_mlp
from ._progress import Progress
from ._training import Trainer

ACTIVATIONS_BY_ALIAS = {"identity": "none", "logistic": "sigmoid"}
SOLVERS = ("adam", "adamw", "sgd")
SCHEDULES = ("constant", "linear", "cosine")
DEFAULT_BATCH_SIZE = 200


class BaseMLP(BaseEstimator, ABC):  # type: ignore[misc]
    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        device: Selector = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.momentum = momentum
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change
        self.device = device

    @abstractmethod
    def _encode_targets(self, y: Array, should_reset: bool, classes: Any) -> Array:
        """Returns the trainer's targets. `should_reset` is false if training continues."""

    @abstractmethod
    def _get_output_layer_and_loss(self, targets: Array) -> tuple[int, str, str]:
        """Returns the last layer's width and activation, and the loss."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _get_batch_size(self, row_count: int) -> int:
        batch_size = DEFAULT_BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        return min(check_integer("batch_size", batch_size), row_count)

    def _draw_seed(self) -> int:
        return int(self._random_state.randint(np.iinfo(np.int32).max))

    def _validate_examples(
        self, X: Any, y: Any, should_reset: bool, classes: Any
    ) -> tuple[Array, Array]:
        if should_reset:
            # A failure must not leave the old model with the new classes.
            for name in "model_", "_trainer":
                self.__dict__.pop(name, None)
            self._random_state = check_random_state(self.random_state)
            self.loss_curve_: list[float] = []
            self.validation_losses_: list[float] = []
        X, y = validate_data(
            self, X, y, reset=should_reset, dtype=np.float32, order="C", multi_output=True
        )
        return X, self._encode_targets(y, should_reset, classes)

    def _check_parameters(self) -> None:
        """Checks those that the trainer would report under another name, or would accept."""
        for name, is_valid, expected in (
            ("solver", self.solver in SOLVERS, f"one of {SOLVERS}"),
            ("learning_rate", self.learning_rate in SCHEDULES, f"one of {SCHEDULES}"),
            ("learning_rate_init", self.learning_rate_init > 0, "a positive number"),
            ("alpha", self.alpha >= 0, "at least 0"),
            ("tol", self.tol >= 0, "at least 0"),
            (
                "validation_fraction",
                not self.early_stopping or 0 < self.validation_fraction < 1,
                "a number between 0 and 1",
            ),
        ):
            if not is_valid:
                raise ArgumentError(f"{name} is {getattr(self, name)!r}, expected {expected}")

    def _create_trainer(self, X: Array, targets: Array) -> Trainer:
        self._check_parameters()
        output_width, output_activation, loss = self._get_output_layer_and_loss(targets)
        hidden_widths = np.atleast_1d(self.hidden_layer_sizes).tolist()
        widths = [X.shape[1], *hidden_widths, output_width]
        if hasattr(self, "model_"):
            if widths[1:] != [len(bias) for bias in self.intercepts_]:
                raise ArgumentError(f"the widths {widths} differ from those of the previous fit")
            model = self.model_.with_options(device=self.device)
        else:
            names = getattr(self, "feature_names_in_", ())
            are_names_storable = len(names) > 0 and not {"\n", "\0"} & set("".join(names))
            model = create_mlp(
                widths,
                ACTIVATIONS_BY_ALIAS.get(self.activation, self.activation),
                output_activation,
                seed=self._draw_seed(),
                column_names=names if are_names_storable else None,
                device=self.device,
            )
        options: dict[str, Any] = {
            "loss": loss,
            "optimiser": self.solver,
            "schedule": self.learning_rate,
            "learning_rate": self.learning_rate_init,
            # scikit-learn divides its L2 penalty by the batch size.
            "weight_decay": self.alpha / self._get_batch_size(len(X)),
        }
        if self.solver == "sgd":
            options["momentum"] = self.momentum
        else:
            options |= {"beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon}
        return Trainer(model, **options)

    def _run_epochs(self, trainer: Trainer, X: Array, targets: Array, epoch_count: int) -> bool:
        """Returns true if training stopped because the loss no longer fell."""
        max_unimproved_epoch_count = check_integer("n_iter_no_change", self.n_iter_no_change)
        min_loss, unimproved_epoch_count = math.inf, 0

        def record_epoch(progress: Progress) -> bool:
            nonlocal min_loss, unimproved_epoch_count
            if progress.is_epoch_complete:
                self.loss_curve_.append(loss := progress.loss)
                if self.early_stopping:
                    self.validation_losses_.append(loss := progress.validation_loss)
                unimproved_epoch_count = (
                    0 if loss < min_loss - self.tol else unimproved_epoch_count + 1
                )
                min_loss = min(min_loss, loss)
            return unimproved_epoch_count <= max_unimproved_epoch_count

        try:
            trainer.fit(
                X,
                targets,
                epochs=epoch_count,
                batch_size=self._get_batch_size(len(X)),
                validation_fraction=self.validation_fraction if self.early_stopping else 0,
                shuffle=self.shuffle,
                seed=self._draw_seed(),
                progress_bar=bool(self.verbose),
                callback=record_epoch,
            )
        except KeyboardInterrupt:
            self._store_model(trainer)
            raise
        self._store_model(trainer)
        return unimproved_epoch_count > max_unimproved_epoch_count

    def _store_model(self, trainer: Trainer) -> None:
        # The automatic device exists on every machine that may unpickle the estimator.
        self.model_: Model = trainer.get_model().with_options(device=None)
        self.n_iter_ = len(self.loss_curve_)
        self.loss_ = self.loss_curve_[-1] if self.loss_curve_ else math.nan

    def fit(self, X: Any, y: Any) -> Self:
        """Trains for up to max_iter epochs. After Ctrl-C, the estimator has the current weights."""
        epoch_count = check_integer("max_iter", self.max_iter)
        should_reset = not (self.warm_start and hasattr(self, "model_"))
        X, targets = self._validate_examples(X, y, should_reset, None)
        self.__dict__.pop("_trainer", None)
        if not self._run_epochs(self._create_trainer(X, targets), X, targets, epoch_count):
            message = f"max_iter ({epoch_count}) was reached before the loss converged"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _run_partial_fit(self, X: Any, y: Any, classes: Any) -> Self:
        if self.early_stopping or self.learning_rate != "constant":
            raise ArgumentError("partial_fit needs early_stopping=False, learning_rate='constant'")
        X, targets = self._validate_examples(X, y, not hasattr(self, "model_"), classes)
        if not hasattr(self, "_trainer"):
            self._trainer = self._create_trainer(X, targets)
        self._run_epochs(self._trainer, X, targets, 1)
        return self

    def _compute_output(self, X: Any) -> Array:
        """As in scikit-learn, float32 inputs are computed in float32, and all others in float64."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        model = self.model_ if X.dtype == np.float32 else self.model_._float64_model
        return np.asarray(model(X))

    @property
    def coefs_(self) -> list[Array]:
        """A copy of each layer's weights, as [input, output]."""
        return [array.T for array in self.model_.get_parameters().values() if array.ndim == 2]

    @property
    def intercepts_(self) -> list[Array]:
        """A copy of each layer's bias."""
        return [array for array in self.model_.get_parameters().values() if array.ndim == 1]


class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron for binary, multiclass and multilabel targets.

    The parameters are those of sklearn.neural_network.MLPClassifier, and `device` selects the
    OpenCL device that trains. After a fit, `model_` is a clmlp.Model of the probabilities.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode_targets(self, y: Any, should_reset: bool, classes: Any) -> Array:
        y = y.toarray() if hasattr(y, "toarray") else y
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        is_multilabel = type_of_target(y, raise_unknown=True) == "multilabel-indicator"
        labels = unique_labels(y)
        if should_reset:
            self.classes_ = labels if classes is None else unique_labels(classes)
            self._is_multilabel = is_multilabel
        elif classes is not None and not np.array_equal(unique_labels(classes), self.classes_):
            raise ArgumentError(f"classes is {classes}, but was {self.classes_} in the first call")
        if is_multilabel != self._is_multilabel or not np.isin(labels, self.classes_).all():
            raise ArgumentError(f"y has the labels {labels}, expected {self.classes_} as before")
        return np.asarray(y if is_multilabel else np.searchsorted(self.classes_, y))

    def _get_output_layer_and_loss(self, targets: Array) -> tuple[int, str, str]:
        if self._is_multilabel:
            return len(self.classes_), "sigmoid", "binary-cross-entropy"
        # Cross-entropy needs two columns, even if there is one class.
        return max(len(self.classes_), 2), "softmax", "cross-entropy"

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Trains for one epoch, and keeps the optimiser's state. The first call needs `classes`."""
        if classes is None and not hasattr(self, "model_"):
            raise ArgumentError("classes must be passed on the first call to partial_fit")
        return self._run_partial_fit(X, y, classes)

    def predict_proba(self, X: Any) -> Array:
        probabilities = self._compute_output(X)
        return probabilities if len(self.classes_) > 1 else np.ones_like(probabilities[:, :1])

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> Array:
        probabilities = self.predict_proba(X)
        if self._is_multilabel:
            return (probabilities > 0.5).astype(int)
        return np.asarray(self.classes_[probabilities.argmax(axis=1)])


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A multilayer perceptron that minimises the mean squared error of one or more targets.

    The parameters are those of sklearn.neural_network.MLPRegressor, and `device` selects the OpenCL
    device that trains. After a fit, `model_` is a clmlp.Model of the predictions.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _encode_targets(self, y: Array, should_reset: bool, classes: Any) -> Array:
        return np.asarray(y, np.float32).reshape(len(y), -1)

    def _get_output_layer_and_loss(self, targets: Array) -> tuple[int, str, str]:
        return targets.shape[1], "none", "mse"

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Trains for one epoch, and keeps the optimiser's state."""
        return self._run_partial_fit(X, y, None)

    def predict(self, X: Any) -> Array:
        predictions = self._compute_output(X)
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions
