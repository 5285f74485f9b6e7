"""MLPClassifier and MLPRegressor."""

import pickle

import clmlp
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import assert_close, get_environment_without_opencl_driver

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IRIS = load_iris(as_frame=True)
X, LABELS = IRIS.data, IRIS.target_names[IRIS.target]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator_class", [clmlp.MLPClassifier, clmlp.MLPRegressor])
def test_check_estimator(estimator_class):
    results = check_estimator(estimator_class())
    skipped_names = {result["check_name"] for result in results if result["status"] != "passed"}
    assert len(results) > 45
    assert all("array_api" in name or "decision_function" in name for name in skipped_names)


@pytest.mark.parametrize(
    ("estimator_class", "y", "job_count"),
    [(clmlp.MLPClassifier, LABELS, 2), (clmlp.MLPRegressor, IRIS.target, None)],
)
def test_grid_search_over_a_pipeline(estimator_class, y, job_count):
    pipeline = make_pipeline(StandardScaler(), estimator_class(random_state=0, max_iter=100))
    name = f"{pipeline.steps[-1][0]}__learning_rate_init"
    order = np.random.default_rng(0).permutation(len(y))
    search = GridSearchCV(pipeline, {name: [1e-7, 1e-2]}, cv=2, n_jobs=job_count)
    search.fit(X.iloc[order], y[order])
    assert search.best_params_ == {name: 1e-2} and search.best_score_ > 0.85


def test_fitted_attributes_describe_the_network():
    with pytest.warns(ConvergenceWarning):
        classifier = clmlp.MLPClassifier(max_iter=5, random_state=0).fit(X, LABELS)
    (w1, w2), (b1, b2) = classifier.coefs_, classifier.intercepts_
    exponentials = np.exp(np.maximum(X.to_numpy() @ w1 + b1, 0) @ w2 + b2)
    expected = exponentials / exponentials.sum(axis=1, keepdims=True)
    assert_close(classifier.predict_proba(X), expected, 1e-12)
    assert_close(classifier.model_(X.iloc[:, ::-1]), expected)
    assert classifier.n_iter_ == len(classifier.loss_curve_) == 5
    assert classifier.loss_ < classifier.loss_curve_[0]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_training_stops_when_the_loss_no_longer_falls(early_stopping):
    classifier = clmlp.MLPClassifier(tol=100, n_iter_no_change=3, early_stopping=early_stopping)
    assert classifier.fit(X, LABELS).n_iter_ == 5
    assert len(classifier.validation_losses_) == 5 * early_stopping


def test_partial_fit_equals_fit_across_pickling():
    options = {"random_state": 0, "shuffle": False, "max_iter": 4}
    classifier = clmlp.MLPClassifier(**options)
    for _ in range(4):
        classifier.partial_fit(X, LABELS, classes=IRIS.target_names)
        classifier = pickle.loads(pickle.dumps(classifier))
    expected = clmlp.MLPClassifier(**options).fit(X, LABELS).predict_proba(X)
    assert_close(classifier.predict_proba(X), expected, 1e-6)
    with pytest.raises(ValueError, match="y has the labels"):
        classifier.partial_fit(X, np.char.upper(LABELS))


@pytest.mark.parametrize("name", ["two\nlines", "", "größe"])
def test_any_column_name_is_accepted(name):
    frame = X.rename(columns={X.columns[0]: name})
    classifier = clmlp.MLPClassifier(max_iter=1).fit(frame, LABELS)
    copy = pickle.loads(pickle.dumps(classifier))
    assert_close(copy.model_(frame), classifier.predict_proba(frame))


def test_warm_start_continues_from_the_weights():
    classifier = clmlp.MLPClassifier(max_iter=20, warm_start=True, random_state=0).fit(X, LABELS)
    expected_loss = log_loss(LABELS, classifier.predict_proba(X))
    assert_close(classifier.fit(X, LABELS).loss_curve_[20], expected_loss)
    with pytest.raises(ValueError, match="differ from those of the previous fit"):
        classifier.set_params(hidden_layer_sizes=(7,)).fit(X, LABELS)


def test_an_interrupted_fit_keeps_its_weights(monkeypatch):
    def interrupt_third_epoch(bar, progress):
        if progress.epoch == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("clmlp._progress.ProgressBar.update", interrupt_third_epoch)
    classifier = clmlp.MLPClassifier()
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(X, LABELS)
    assert classifier.n_iter_ == 2 and classifier.predict(X).shape == LABELS.shape


UNPICKLE_SCRIPT = """
import pathlib, pickle
classifier, x = pickle.loads(pathlib.Path("classifier.pickle").read_bytes())
print(*classifier.predict(x))
"""


def test_a_pickled_estimator_predicts_without_a_driver(run_script, tmp_path):
    classifier = clmlp.MLPClassifier(device=0).partial_fit(X, LABELS, IRIS.target_names)
    (tmp_path / "classifier.pickle").write_bytes(pickle.dumps((classifier, X)))
    process = run_script(
        UNPICKLE_SCRIPT, environment=get_environment_without_opencl_driver(tmp_path)
    )
    assert process.stdout.split() == classifier.predict(X).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "lbfgs"}, "solver is 'lbfgs'"),
        ({"learning_rate": "adaptive"}, "learning_rate is 'adaptive'"),
        ({"activation": "step"}, "activation is 'step'"),
        ({"hidden_layer_sizes": (5, 0)}, "width is 0"),
        ({"max_iter": 0}, "max_iter is 0"),
        ({"alpha": -1}, "alpha is -1"),
        ({"early_stopping": True, "validation_fraction": 0}, "validation_fraction is 0"),
    ],
)
def test_invalid_parameters_leave_the_estimator_unfitted(options, message):
    classifier = clmlp.MLPClassifier(**options)
    with pytest.raises(ValueError, match=message):
        classifier.fit(X, LABELS)
    with pytest.raises(NotFittedError):
        classifier.predict(X)
