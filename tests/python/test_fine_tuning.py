"""train --from changes the weights and nothing else, and never makes a model worse."""

import re
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import (
    EXPORTED_MODEL_DIRECTORY,
    GraphBuilder,
    assert_close,
    run_onnxruntime,
    run_train,
    write_safetensors,
)

X = np.random.default_rng(0).normal(size=(32, 2)).astype(np.float32)
LINEAR_TARGETS = X @ np.float32([[3], [-2]]) + 1
SGD_OPTIONS = ("--optimiser", "sgd", "--rate", 0.2, "--epochs", 60)


def compute_mean_squared_error(model, targets, x=X):
    return np.mean((run_onnxruntime(model, [x])[0] - targets) ** 2)


def load_without_weights(path):
    model = onnx.load(path)
    constants = [a.t for node in model.graph.node for a in node.attribute if a.HasField("t")]
    for tensor in [*model.graph.initializer, *constants]:
        for field in ("raw_data", "float_data", "double_data", "int32_data", "data_location"):
            tensor.ClearField(field)
    return model


def test_loss_keeps_its_scale(tmp_path):
    y = 200 + 14 * LINEAR_TARGETS
    options = ("--optimiser", "sgd", "--schedule", "constant", "--epochs", 100)
    first_output = run_train(tmp_path, X, y, "--hidden", 8, "--activation", "tanh", *options).stdout
    first_error = compute_mean_squared_error(tmp_path / "m.onnx", y)
    second_output = run_train(tmp_path, X, y, "--from", tmp_path / "m.onnx", *options).stdout
    last_loss = float(re.findall(r"Epoch 100: loss (\S+)", first_output)[0])
    next_loss = float(re.findall(r"Epoch 1: loss (\S+)", second_output)[0])
    assert 0.9 * last_loss < next_loss <= last_loss
    assert compute_mean_squared_error(tmp_path / "m.onnx", y) < 0.9 * first_error


def write_linear_model(path, weights, bias, dtype=np.float32):
    g = GraphBuilder(dtype=dtype)
    x = g.add_input("rows", 2, dtype=np.float32)
    return g.save(path, g.Gemm(x, g.Cast(np.array(weights), to=1), g.Cast(np.array(bias), to=1)))


@pytest.mark.parametrize("validation_fraction", [0, 0.25])
def test_weights_with_higher_loss_are_not_saved(validation_fraction, tmp_path):
    model = write_linear_model(tmp_path / "m.onnx", [[3.1], [-2.0]], [1.0])
    original = onnx.load(model)
    options = ("--from", model, "--rate", 5, "--epochs", 2, "--validation", validation_fraction)
    process = run_train(tmp_path, X, LINEAR_TARGETS, *options, "--curve", tmp_path / "c.svg")
    assert "the loaded weights are kept" in process.stderr
    assert onnx.load(model) == original
    assert {path.name for path in tmp_path.iterdir()} == {"x.npy", "y.npy", "m.onnx", "c.svg"}


def test_weights_with_higher_loss_after_rounding_are_not_saved(tmp_path):
    """The columns are nearly equal, and float16 keeps only one of two opposite updates."""
    x = np.float32(X[:, [0, 0]] + 0.01 * X * [0, 1])
    y = x @ np.float32([[1024.3], [-0.3]])
    model = write_linear_model(tmp_path / "m.onnx", [[1024.0], [0.0]], [0.0], np.float16)
    original = onnx.load(model)
    options = ("--from", model, "--epochs", 500, "--rate", 0.01)
    assert "training raised the loss" in run_train(tmp_path, x, y, *options).stderr
    assert onnx.load(model) == original


def add_constant_node(g, array):
    return g.Constant(value=numpy_helper.from_array(array))


WEIGHTS, BIAS = np.float32([[0.5], [0.25]]), np.float32([0.125])
LAYERS_WITH_STORED_WEIGHTS = {
    "MatMul and Add": lambda g, x: g.Add(BIAS, g.MatMul(x, WEIGHTS)),
    "transB and beta": lambda g, x: g.Gemm(x, WEIGHTS.T, BIAS, transB=1, beta=0.5),
    "views": lambda g, x: g.Gemm(x, g.Transpose(g.Reshape(WEIGHTS, [1, 2])), g.Identity(BIAS)),
    "Constant nodes": lambda g, x: g.Gemm(
        x, add_constant_node(g, WEIGHTS), add_constant_node(g, BIAS)
    ),
    "float16": lambda g, x: g.Gemm(
        x, g.Cast(add_constant_node(g, np.float16(WEIGHTS)), to=1), BIAS
    ),
    "float64": lambda g, x: g.Gemm(
        x, g.Cast(add_constant_node(g, np.float64(WEIGHTS)), to=1), BIAS
    ),
}
LAYERS_WITH_COMPUTED_WEIGHTS = {
    "product": lambda g, x: g.Gemm(x, g.Mul(WEIGHTS, WEIGHTS), g.Neg(BIAS)),
    "split": lambda g, x: g.Gemm(x, g.Split(np.eye(2), axis=1, output_count=2)[1], BIAS),
}


@pytest.mark.parametrize("name", LAYERS_WITH_STORED_WEIGHTS | LAYERS_WITH_COMPUTED_WEIGHTS)
def test_weights_are_updated_however_they_are_stored(name, tmp_path):
    g = GraphBuilder()
    y = (LAYERS_WITH_STORED_WEIGHTS | LAYERS_WITH_COMPUTED_WEIGHTS)[name](g, g.add_input("rows", 2))
    source = g.save(tmp_path / "source.onnx", y)
    run_train(tmp_path, X, LINEAR_TARGETS, "--from", source, *SGD_OPTIONS)
    assert compute_mean_squared_error(tmp_path / "m.onnx", LINEAR_TARGETS) < 1e-4
    if name in LAYERS_WITH_STORED_WEIGHTS:
        assert load_without_weights(tmp_path / "m.onnx") == load_without_weights(source)


def test_metadata_ports_and_other_outputs_are_unchanged(tmp_path):
    g = GraphBuilder()
    y = g.Gemm(g.add_input(32, 2, name="observation"), WEIGHTS, BIAS)
    g.add_input(1, name="unused")
    branch = helper.make_graph(
        [helper.make_node("Add", [y, "offset"], ["sum"])],
        "branch",
        [],
        [helper.make_tensor_value_info("sum", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32([7]), "offset")],
    )
    shifted = g.If(np.array(True), then_branch=branch, else_branch=branch)
    cumulative = g.CumSum(g.Mul(y, np.float32([2])), np.int64(0))
    model = onnx.load(g.save(tmp_path / "m.onnx", y, shifted, cumulative))
    model.doc_string, model.graph.doc_string, model.model_version = "text", "graph text", 3
    model.metadata_props.add(key="license", value="MIT")
    model.graph.node.append(helper.make_node("Blob", [], ["blob"], domain="other", data=b"a\0b"))
    model.opset_import.append(helper.make_opsetid("other", 1))
    (tmp_path / "source").mkdir()
    source = tmp_path / "source/m.onnx"
    onnx.save(model, source, save_as_external_data=True, size_threshold=0)
    expected = load_without_weights(source)

    run_train(tmp_path, X, LINEAR_TARGETS, "--from", source, *SGD_OPTIONS)
    shutil.rmtree(source.parent)
    actual = load_without_weights(tmp_path / "m.onnx")
    for subgraph in (a.g for m in (actual, expected) for n in m.graph.node for a in n.attribute):
        for tensor in subgraph.initializer:
            tensor.ClearField("data_location")
    assert actual == expected
    model = onnx.load(tmp_path / "m.onnx")
    del model.graph.node[-1]
    onnx.save(model, tmp_path / "m.onnx")
    outputs = run_onnxruntime(tmp_path / "m.onnx", [X, np.float32([0])])
    y = outputs[0]
    assert_close(y, LINEAR_TARGETS, 0.02)
    assert_close(outputs[1:], [y + 7, np.cumsum(2 * y, 0)])


def test_classifier_keeps_its_zipmap(tmp_path):
    case = EXPORTED_MODEL_DIRECTORY / "sklearn-string-labels-zipmap"
    x = np.load(case / "input.npy")
    label = run_onnxruntime(case / "model.onnx", [x])[0][0]
    options = ("--from", case / "model.onnx", "--rate", 0.1, "--epochs", 50)
    run_train(tmp_path, x, np.full(len(x), label), *options)
    assert load_without_weights(tmp_path / "m.onnx") == load_without_weights(case / "model.onnx")
    assert all(row[label] > 0.9 for row in run_onnxruntime(tmp_path / "m.onnx", [x])[1])


def test_safetensors_model_is_saved_as_onnx(tmp_path):
    tensors = {"fc.weight": WEIGHTS.T.copy(), "fc.bias": BIAS}
    source = write_safetensors(tmp_path / "m.safetensors", "F32", tensors)
    run_train(tmp_path, X, LINEAR_TARGETS, "--from", source, "--layers", "fc:none", *SGD_OPTIONS)
    assert compute_mean_squared_error(tmp_path / "m.onnx", LINEAR_TARGETS) < 1e-4


def test_weights_that_cannot_be_saved_are_reported_before_training(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[N, 2] x) => (float[N, 2] y)'
        " <float[2, 2] w = {1, 2, 3, 4}, float[2, 2] v = {4, 3, 2, 1}, float[2] c = {1, 2}>"
        " { a = Gemm(x, w, c) b = Relu(a) y = Gemm <beta = 2.0> (b, v, c) }"
    )
    onnx.save(model, tmp_path / "shared.onnx")
    x = np.float32([[0, 1], [1, 0]])
    process = run_train(tmp_path, x, x, "--from", tmp_path / "shared.onnx", expected_status=1)
    assert "--freeze" in process.stderr and "Epoch" not in process.stdout
    assert not list(tmp_path.glob("m.onnx*"))
