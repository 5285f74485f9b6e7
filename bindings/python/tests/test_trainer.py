"""clmlp.Trainer. The tests share few network shapes, because each compiles its own kernels."""

import pickle

import clmlp
import numpy as np
import onnx
import pandas as pd
import pytest
from support import PROJECT_ROOT, GraphBuilder, assert_close, run_clmlp

X = np.random.default_rng(0).normal(size=(64, 3))
Y = X @ [[1], [-2], [0.5]]


@pytest.fixture
def trainer():
    return clmlp.Trainer(clmlp.create_mlp([3, 8, 1], "tanh", column_names="a b c".split()))


def test_fit_learns_and_reports_each_epoch(trainer, capsys):
    frame = pd.DataFrame(X[:, ::-1], columns=["c", "b", "a"])
    history = trainer.fit(frame, Y[:, 0], epochs=600, batch_size=16)
    assert [progress.epoch for progress in history] == list(range(1, 601))
    assert history[-1].loss < history[0].loss / 20
    assert_close(trainer.evaluate(X, Y).loss, np.mean((trainer.get_model()(X) - Y) ** 2))
    assert capsys.readouterr().err == ""


def test_an_sgd_step_subtracts_the_gradient():
    model = clmlp.create_mlp([3, 1])
    trainer = clmlp.Trainer(model, optimiser="sgd", learning_rate=0.25)
    residuals = model(X) - Y
    assert_close(trainer.step(X, Y), np.mean(residuals**2))
    weights, trained_weights = (
        next(iter(m.get_parameters().values())) for m in (model, trainer.get_model())
    )
    assert_close(trained_weights, weights - 0.25 * 2 * residuals.T @ X / len(X))
    frozen_trainer = clmlp.Trainer(model, optimiser="sgd", learning_rate=0)
    assert frozen_trainer.step(X, Y) == frozen_trainer.step(X, Y)


def test_target_columns_are_matched_by_name(tmp_path):
    frame = pd.DataFrame(np.hstack([X, Y, -Y]), columns=[*"abc", "y", "negated"])
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    options = "--columns a,b,c --columns y,negated --hidden 2 --epochs 1 -o m.onnx"
    run_clmlp("train", path, path, *options.split(), cwd=tmp_path)
    model, reversed_frame = clmlp.load(tmp_path / "m.onnx"), frame.iloc[:, ::-1]
    expected_loss = np.mean((model(X) - np.hstack([Y, -Y])) ** 2)
    assert_close(clmlp.Trainer(model).evaluate(reversed_frame, reversed_frame).loss, expected_loss)


def test_several_inputs(tmp_path):
    g = GraphBuilder()
    a, b = g.add_input("rows", 2, name="a"), g.add_input("rows", name="b", dtype=np.int64)
    hidden = g.Add(a, g.Gather(g.draw_normal(3, 2), b))
    model = clmlp.load(g.save(tmp_path / "m.onnx", g.add_dense(hidden, 2, 1)))
    trainer, inputs = clmlp.Trainer(model), (X[:, :2], np.arange(len(X)) % 3)
    for x in inputs, {"b": inputs[1], "a": inputs[0]}:
        assert_close(trainer.evaluate(x, Y).loss, np.mean((model(*inputs) - Y) ** 2))
    with pytest.raises(ValueError, match="'b' has a value that float32 cannot represent"):
        trainer.step((inputs[0], inputs[1] + 2**24), Y)


def test_progress_bar(trainer, capsys):
    trainer.fit(X, Y, epochs=3, validation_fraction=0.25, progress_bar=True)
    last_line = capsys.readouterr().err.split("\r")[-1]
    assert "100%" in last_line and "epoch 3.0/3" in last_line and "validation loss" in last_line


def test_a_callback_can_stop_the_fit_or_raise(trainer):
    assert len(trainer.fit(X, Y, callback=lambda progress: progress.epoch < 2)) == 2
    with pytest.raises(RuntimeError, match="the trainer is in use"):
        trainer.fit(X, Y, callback=lambda progress: trainer.step(X, Y))
    assert trainer.step(X, Y) > 0


def test_an_unpickled_trainer_continues_identically(trainer):
    trainer.fit(X, Y, epochs=3)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(trainer))))
    assert [copy.step(X, Y) for _ in range(3)] == [trainer.step(X, Y) for _ in range(3)]


def test_a_fit_resumes_from_its_checkpoint(trainer, tmp_path):
    resumed_trainer = pickle.loads(pickle.dumps(trainer))
    trainer.fit(X, Y, checkpoint=tmp_path / "state", callback=lambda p: p.epoch < 4)
    assert resumed_trainer.fit(X, Y, checkpoint=tmp_path / "state")[0].epoch == 5


INTERRUPT_SCRIPT = """
import os, signal, threading
import clmlp, numpy as np

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.random.default_rng(0).normal(size=(1_000_000, 3))
y = x[:, 0]
trainer = clmlp.Trainer(clmlp.create_mlp([3, 8, 1], "tanh"))
initial_loss = trainer.evaluate(x, y).loss
for _ in range(2):
    timer, reports = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]), []

    def start_timer(progress):
        reports.append(progress)
        if len(reports) == 2:
            timer.start()

    try:
        trainer.fit(x, y, epochs=1, batch_size=1, callback=start_timer)
    except KeyboardInterrupt:
        print(reports[-1].is_epoch_complete, trainer.evaluate(x, y).loss < initial_loss)
"""


def test_sigint_stops_within_an_epoch_and_keeps_the_weights(run_script):
    assert run_script(INTERRUPT_SCRIPT).stdout == "False True\n" * 2


def test_fine_tuning_takes_labels_and_preserves_the_file(tmp_path):
    source = PROJECT_ROOT / "examples/models/spirals.onnx"
    table = pd.read_csv(source.with_suffix(".csv"))
    x, labels = table[["x", "y"]], table["arm"]
    trainer = clmlp.Trainer(clmlp.load(source), loss="cross-entropy", freeze="*", unfreeze="fc4*")
    assert trainer.evaluate(x, labels).accuracy > 0.96
    with pytest.raises(ValueError, match="label outside"):
        trainer.step(x, labels.replace("beta", "delta"))
    trainer.step(x, labels)
    trainer.get_model().save(tmp_path / "tuned.onnx", source=source)
    original, tuned = onnx.load(source).graph, onnx.load(tmp_path / "tuned.onnx").graph
    assert tuned.node == original.node
    changed_names = [a.name for a, b in zip(original.initializer, tuned.initializer) if a != b]
    assert changed_names and all(name.startswith("fc4") for name in changed_names)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": Y[1:]}, ValueError, r"y has shape \(63, 1\), expected \(64, 1\)"),
        ({"y": Y.reshape(32, 2)[:, :1]}, ValueError, "y has shape"),
        ({"x": X[:0], "y": Y[:0]}, ValueError, "no rows"),
        ({"x": X * np.nan}, clmlp.DivergedError, "loss is NaN"),
        ({"epochs": 0}, ValueError, "epochs is 0"),
        ({"batch_size": 0.5}, TypeError, "batch_size is 0.5"),
        ({"validation_fraction": 1}, ValueError, "validation fraction"),
    ],
)
def test_invalid_fit(arguments, error, message, trainer):
    with pytest.raises(error, match=message):
        trainer.fit(**{"x": X, "y": Y} | arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "hinge"}, "loss is 'hinge', expected one of"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"epsilon": 0}, "epsilon"),
        ({"warmup_step_count": -1}, "warmup_step_count is -1"),
    ],
)
def test_invalid_trainer_options(options, message):
    with pytest.raises(ValueError, match=message):
        clmlp.Trainer(clmlp.create_mlp([3, 1]), **options)
