"""Operator combinations that no fixture covers, against ONNX Runtime; graphs that mix rows."""

import numpy as np
import pytest
from onnx import TensorProto
from support import (
    GraphBuilder,
    assert_close,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_onnxruntime,
)

make_int_array = np.array


def build_opset_9_attributes(g):
    g.opset = 9
    a, b = g.Split(g.add_dense(g.add_input("n", 5), 5, 7), axis=1, split=[3, 4], output_count=2)
    a = g.Squeeze(g.Unsqueeze(g.Clip(a, min=-0.5, max=0.75), axes=[1]), axes=[1])
    b = g.Slice(g.Dropout(b, ratio=0.3), starts=[-3], ends=[99], axes=[1])
    return g.Sum(a, b, g.ReduceSum(g.Neg(b), axes=[-1])), g.ReduceMax(a, axes=[1], keepdims=0)


def build_opset_11_flattening_softmax(g):
    g.opset = 11
    return [
        g.Softmax(
            g.Reshape(g.add_dense(g.add_input("n", 5), 5, 12), make_int_array([0, 3, 4])), axis=1
        )
    ]


def build_middle_axis_softmax(g):
    x = g.Reshape(g.add_dense(g.add_input("n", 5), 5, 12), make_int_array([-1, 3, 4]))
    return g.LogSoftmax(x, axis=1), g.Transpose(g.Softmax(x), perm=[0, 2, 1])


def build_comparisons_and_where(g):
    x, y = g.add_input("n", 6), g.add_input("n", 1)
    mask = g.And(g.GreaterOrEqual(x, y), g.Not(g.Less(x, -0.25)))
    log_softsign = g.Log(g.Add(g.Abs(g.Softsign(x)), 1.0))
    return (
        g.Where(mask, g.Min(x, y, 0.5), g.Max(log_softsign, g.draw_normal(6))),
        mask,
        g.Cast(mask, to=1),
    )


def build_copied_booleans_and_indices(g):
    x = g.add_input("n", 6)
    mask = g.Less(x, 0.0)
    indices = g.Concat(g.ArgMax(x, axis=1), g.ArgMin(x, axis=1), axis=1)
    selected = g.Where(g.Less(g.ReduceMax(x, axes=[1]), 1.0), g.ArgMax(x, axis=1), indices)
    return g.Concat(mask, g.Not(mask), axis=1), indices, selected


def build_mean_pooled_sequence(g):
    g.opset = 18
    h = g.Tanh(g.add_dense(g.add_input("n", 4, 3), 3, 5))
    return [g.add_dense(g.ReduceMean(h, make_int_array([1]), keepdims=0), 5, 2)]


def build_gated_sequence_with_norm(g):
    x = g.add_input("n", "steps", 6)
    a, b = g.Split(
        g.add_dense(g.LayerNormalization(x, g.draw_normal(6)), 6, 12), axis=-1, output_count=2
    )
    return [g.Concat(g.Add(x, g.Mul(a, g.Sigmoid(b))), g.Cos(x), axis=-1)]


def build_dense_on_transposed_input(g):
    x = g.Transpose(g.add_input("n", 3, 4), perm=[0, 2, 1])
    return [g.Flatten(g.Relu(g.add_dense(x, 3, 2)))]


def build_reshape_by_batch_size(g):
    x = g.add_input("n", 2, 3)
    batch_size = g.Unsqueeze(g.Gather(g.Shape(x), make_int_array(0)), make_int_array([0]))
    flat = g.Reshape(x, g.Concat(batch_size, make_int_array([-1]), axis=0))
    ones = g.Expand(1.0, g.Concat(batch_size, make_int_array([1]), axis=0))
    return [
        g.Gemm(
            g.Concat(flat, ones, axis=1),
            g.draw_normal(4, 7),
            g.draw_normal(1, 4),
            alpha=0.5,
            beta=2.0,
            transB=1,
        )
    ]


def build_left_weight_matmul(g):
    x = g.Transpose(g.add_input("n", 5))
    return [g.Transpose(g.Relu(g.Add(g.MatMul(g.draw_normal(3, 5), x), g.draw_normal(3, 1))))]


def build_tied_weights_and_reversed_columns(g):
    w = g.add_operand(g.draw_normal(5, 3))
    x = g.Slice(
        g.add_input("n", 5),
        make_int_array([-1]),
        make_int_array([-99]),
        make_int_array([1]),
        make_int_array([-1]),
    )
    return [g.Gather(g.Gemm(g.Elu(g.MatMul(x, w)), w, transB=1), make_int_array([4, 0, 0]), axis=1)]


def build_perturbed_activations(g):
    x = g.Mul(g.add_input("n", 9), 2.0)
    erf = g.Erf(g.Div(x, 1.42))
    return g.Mul(g.Mul(x, 0.5), g.Add(erf, 1.0)), g.Mul(x, g.Sigmoid(g.Mul(x, 1.01)))


def build_float64_classifier(g):
    g.dtype = np.dtype(np.float64)
    scores = g.add_dense(g.add_input("n", 4), 4, 3)
    return g.Gather(make_int_array([-1, 2**40, 7]), g.ArgMax(scores, axis=1, keepdims=0)), scores


@pytest.mark.parametrize(
    "build",
    [
        build_opset_9_attributes,
        build_opset_11_flattening_softmax,
        build_middle_axis_softmax,
        build_comparisons_and_where,
        build_copied_booleans_and_indices,
        build_mean_pooled_sequence,
        build_gated_sequence_with_norm,
        build_dense_on_transposed_input,
        build_reshape_by_batch_size,
        build_left_weight_matmul,
        build_tied_weights_and_reversed_columns,
        build_perturbed_activations,
        build_float64_classifier,
    ],
)
def test_matches_onnx_runtime_before_and_after_saving(build, tmp_path):
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", *build(g))
    arrays = g.generate_inputs(19)
    expected = run_onnxruntime(model, arrays)
    run_clmlp("collapse", model, "-o", tmp_path / "saved.onnx")
    for outputs in (
        run_model_on_arrays(model, arrays, tmp_path),
        run_onnxruntime(tmp_path / "saved.onnx", arrays),
    ):
        for actual_output, expected_output in zip(outputs, expected, strict=True):
            assert_close(actual_output, expected_output, 1e-5)


# Ties, the limits of each type's range, and its denormals. All are exact in float32.
ROUNDING_EDGE_VALUES = [
    *(1 + k * 2.0**-n for n in (8, 11) for k in (1, 3, 1 + 2**-10)),
    *(65504, 65519, 65520, 2.0**-14, 2.0**-25, 1.5 * 2**-24, 2.0**127 * (2 - 2**-8)),
    *(0, float(np.float32(0.1)), np.inf, np.nan),
]
INTEGER_WRAPAROUND_VALUES = [
    0,
    1,
    127,
    128,
    200,
    384,
    32768,
    70000,
    2**31 - 128,
    2**31,
    2**32 + 512,
    2**40,
]


def add_cast_chain(g, x, *types):
    for element_type in types:
        x = g.Cast(x, to=element_type)
    return x


def build_casts_from_float32(g):
    x = g.add_input("n", 1)
    narrow_types = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    return ROUNDING_EDGE_VALUES, [add_cast_chain(g, x, t, TensorProto.FLOAT) for t in narrow_types]


def build_casts_from_float64(g):
    g.dtype = np.dtype(np.float64)
    x = g.add_input("n", 1)
    rounded = g.Cast(x, to=TensorProto.FLOAT)
    scaled = g.Scaler(x, offset=[0.0], scale=[1.0], domain="ai.onnx.ml")
    values = [0.1, 1 + 2**-24, 1 + 3 * 2**-24, 1 + 2**-24 + 2**-50, 1e39, 1.5 * 2**-149]
    return values, [
        g.Equal(rounded, g.Cast(0.1, to=TensorProto.FLOAT)),
        g.Binarizer(rounded, threshold=1 + 2**-22, domain="ai.onnx.ml"),
        g.Cast(rounded, to=TensorProto.DOUBLE),
        g.Cast(scaled, to=TensorProto.DOUBLE),
        add_cast_chain(g, x, TensorProto.FLOAT16, TensorProto.DOUBLE),
    ]


def build_casts_between_integers(g):
    x = g.Cast(g.add_input("n", 1), to=TensorProto.INT64)
    # Without Max, ONNX Runtime merges the casts into one from float32.
    x = g.Max(x, x)
    types = (TensorProto.INT8, TensorProto.UINT8, TensorProto.UINT16, TensorProto.INT32)
    return INTEGER_WRAPAROUND_VALUES, [add_cast_chain(g, x, t, TensorProto.FLOAT) for t in types]


def build_casts_of_constants(g):
    g.dtype = np.dtype(np.float64)
    integers = make_int_array([200, -129, 2**24 + 1, 2**31, 2**32 + 5, 2**63 - 1, -(2**62) - 3])
    types = (TensorProto.INT8, TensorProto.INT32, TensorProto.UINT32, TensorProto.FLOAT)
    constants = [g.Cast(integers, to=t) for t in types]
    constants.append(add_cast_chain(g, [0.1, 1e5], TensorProto.FLOAT, TensorProto.FLOAT16))
    constants.append(g.Add(np.uint8([200]), np.uint8([100])))
    x = g.add_input("n", 1)
    index = g.ArgMax(g.Concat(x, g.Neg(x), axis=1), axis=1, keepdims=0)
    label = g.Cast(g.Gather(make_int_array([2**32 + 5, 7]), index), to=TensorProto.INT32)
    return [1], [label, *(g.Mul(x, g.Cast(c, to=TensorProto.DOUBLE)) for c in constants)]


@pytest.mark.parametrize(
    "build",
    [
        build_casts_from_float32,
        build_casts_from_float64,
        build_casts_between_integers,
        build_casts_of_constants,
    ],
)
def test_casts_equal_onnx_runtime_before_and_after_saving(build, tmp_path):
    g = GraphBuilder()
    values, outputs = build(g)
    model, saved_path = g.save(tmp_path / "m.onnx", *outputs), tmp_path / "saved.onnx"
    arrays = [np.array([[sign * value] for value in values for sign in (1, -1)], g.dtype)]
    expected = run_onnxruntime(model, arrays)
    run_clmlp("collapse", model, "-o", saved_path)
    for outputs in (
        run_model_on_arrays(model, arrays, tmp_path),
        run_onnxruntime(saved_path, arrays),
    ):
        for actual_output, expected_output in zip(outputs, expected, strict=True):
            assert_close(actual_output, expected_output, 0)


def test_cross_entropy_uses_logits_when_cast_follows_softmax(tmp_path):
    g = GraphBuilder()
    probabilities = g.Softmax(g.MatMul(g.add_input("n", 2), np.zeros((2, 2))))
    model = g.save(tmp_path / "m.onnx", g.Cast(probabilities, to=TensorProto.FLOAT16))
    x_path, y_path, trained_path = tmp_path / "x.npy", tmp_path / "y.npy", tmp_path / "trained.onnx"
    np.save(x_path, np.eye(2, dtype=np.float32))
    np.save(y_path, make_int_array([1, 0]))
    options = "--loss cross-entropy --rate 0.5".split()
    run_clmlp("train", x_path, y_path, "--from", model, "-o", trained_path, *options)
    assert_close(run_onnxruntime(trained_path, [np.load(x_path)])[0], [[0, 1], [1, 0]], 0.1)


ROW_MIXING_GRAPHS = {
    "Softmax": lambda g, x: g.Softmax(x, axis=0, name="mixing_node"),
    "ReduceMean": lambda g, x: g.Sub(x, g.ReduceMean(x, name="mixing_node")),
    "ArgMax": lambda g, x: g.ArgMax(x, name="mixing_node"),
    "MatMul": lambda g, x: g.MatMul(x, g.Transpose(x), name="mixing_node"),
    "Gemm": lambda g, x: g.Gemm(x, g.draw_normal(4, 2), transA=1, name="mixing_node"),
    "Concat": lambda g, x: g.Concat(x, x, axis=0, name="mixing_node"),
    "Gather": lambda g, x: g.Gather(x, make_int_array([1, 0, 2, 3]), name="mixing_node"),
    "Add": lambda g, x: g.Add(x, g.Transpose(x), name="mixing_node"),
    "Mul": lambda g, x: g.Mul(x, g.draw_normal(4, 4), name="mixing_node"),
    "LayerNormalization": lambda g, x: g.LayerNormalization(
        x, g.draw_normal(4, 4), axis=0, name="mixing_node"
    ),
}


@pytest.mark.parametrize("batch_size", ["n", 4])
@pytest.mark.parametrize("operator", ROW_MIXING_GRAPHS)
def test_mixing_rows_is_rejected(operator, batch_size, tmp_path):
    g = GraphBuilder()
    model = g.save(
        tmp_path / "m.onnx",
        ROW_MIXING_GRAPHS[operator](g, g.add_dense(g.add_input(batch_size, 4), 4, 4)),
    )
    message = run_expecting_error("info", model)
    assert f"{operator} node 'mixing_node'" in message and "mixes rows" in message


def test_unsupported_output_is_omitted_and_other_outputs_run(tmp_path):
    g = GraphBuilder()
    mean = g.Identity(g.add_dense(g.add_input("n", 3), 3, 2), output_name="mean")
    model = g.save(tmp_path / "m.onnx", g.Add(mean, g.Hardmax(mean), output_name="sample"), mean)
    process = run_clmlp("run", model, "-", stdin=b"1,2,3\n")
    assert "'sample' is omitted: Hardmax" in process.stderr and process.stdout.count(",") == 1
    selected = run_clmlp("run", model, "-", "--output", "mean", stdin=b"1,2,3\n")
    assert (selected.stdout, selected.stderr) == (process.stdout, "")
    assert "is not supported" in run_expecting_error("info", model, "--output", "sample")
