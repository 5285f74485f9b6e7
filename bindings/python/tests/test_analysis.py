"""Derivatives, traces, plots and saved files."""

import pickle
from xml.etree import ElementTree

import clmlp
import numpy as np
import pandas as pd
import pytest
from support import PROJECT_ROOT, assert_close, run_onnxruntime

X = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)


def test_derivatives_match_central_differences(dense_model_path):
    model, x = clmlp.load(dense_model_path, precision="float64"), X.astype(np.float64)
    expected = np.stack([(model(x + h) - model(x - h)) / 2e-6 for h in 1e-6 * np.eye(5)], axis=-1)
    assert_close(model.jacobian()(x), expected, 1e-7)
    assert_close(pickle.loads(pickle.dumps(model.jacobian()))(x[0]), expected[0], 1e-6)
    value, jacobian = model.jacobian(values=True)(x).values()
    assert_close(value, model(x))
    assert_close(jacobian, expected)
    gradient = x[:, :3]
    assert_close(model.vjp()(x, gradient), np.einsum("ro,roi->ri", gradient, expected), 1e-7)


def test_derivative_of_selected_ports(multi_port_model_path):
    model = clmlp.load(multi_port_model_path)
    jacobian = model.jacobian(input="b", output="difference")
    assert_close(jacobian(a=[1, 2], b=[3, 4]), -np.eye(2))
    with pytest.raises(clmlp.ArgumentError, match="'c'"):
        model.jacobian(input="c")


def test_trace_matches_the_parameters(dense_model_path):
    model = clmlp.load(dense_model_path)
    first, second = model.trace(X)
    parameters = model.get_parameters()
    assert (first.activation, second.activation) == ("tanh", "identity")
    assert_close(first.z, X @ parameters["c0"].T + parameters["c1"])
    assert_close(first.h, np.tanh(first.z))
    assert_close(second.h, model(X))


def test_saved_model_runs_in_onnx_runtime(tmp_path):
    model = clmlp.create_mlp([5, 7, 2], "gelu", "softmax", seed=3)
    model.save(tmp_path / "m.onnx")
    assert_close(run_onnxruntime(tmp_path / "m.onnx", [X])[0], model(X))
    with pytest.raises(clmlp.FileError, match="missing"):
        model.save(tmp_path / "missing/m.onnx")


def test_plot_is_an_inline_svg_with_the_points(tmp_path):
    model = clmlp.load(PROJECT_ROOT / "examples/models/xor.onnx")
    points = pd.DataFrame({"x": [0, 1, 0.5], "y": [0, 1, 0.25]})
    plot = model.plot(points, ["left", 'a, "b"', "left"], bounds=(-2, 2, -1, 3))
    text = "".join(ElementTree.fromstring(plot._repr_svg_()).itertext())
    assert all(word in text for word in ("xor.onnx", "left", 'a, "b"'))
    assert model.plot().svg != model.plot(bounds=(-2, 2, -1, 3)).svg
    plot.save(tmp_path / "plot.svg")
    assert (tmp_path / "plot.svg").read_text() == plot.svg


def test_invalid_plot_arguments(dense_model_path):
    with pytest.raises(ValueError, match="2 input values"):
        clmlp.load(dense_model_path).plot(X)
    model = clmlp.create_mlp([2, 1])
    with pytest.raises(ValueError, match="labels has shape"):
        model.plot(X[:, :2], [1, 2])
    with pytest.raises(clmlp.Error, match="range"):
        model.plot(bounds=(1, 0, 0, 1))
