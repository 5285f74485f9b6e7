"""Calls of a model on NumPy arrays."""

import pickle
import tracemalloc

import clmlp
import numpy as np
import pandas as pd
import pytest
from support import PROJECT_ROOT, GraphBuilder, assert_close, run_onnxruntime
from test_extended_models import CASES as EXTENDED_CASES
from test_models import RUNNABLE_CASES, ModelCase, get_case_id

X = np.random.default_rng(0).integers(0, 2, (6, 5)).astype(np.float32)


@pytest.mark.parametrize("directory", RUNNABLE_CASES + EXTENDED_CASES, ids=get_case_id)
def test_exported_model_and_its_unpickled_copy(directory):
    case = ModelCase(directory)
    model = clmlp.load(
        case.model_path, device="host", layers=case.options[1] if case.options else None
    )
    copy = pickle.loads(pickle.dumps(model))
    inputs = [
        pd.read_csv(path) if path.suffix == ".csv" else np.load(path) for path in case.input_paths
    ]
    # A seed selects the general path.
    for result in model(*inputs), model(*inputs, seed=0), copy(*inputs):
        case.assert_outputs_match(list(result.values()) if isinstance(result, dict) else [result])
    for original_ports, ports in (model.inputs, copy.inputs), (model.outputs, copy.outputs):
        assert [(p.name, p.row_shape, p.labels) for p in ports] == [
            (p.name, p.row_shape, p.labels) for p in original_ports
        ]


def copy_unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "column-major": np.asfortranarray,
    "strided rows": lambda x: np.repeat(x, 2, 0)[::2],
    "strided columns": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "negative strides": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": copy_unaligned,
    "memoryview": memoryview,
    "list": np.ndarray.tolist,
    **{
        code: lambda x, code=code: x.astype(code)
        for code in [*"?bBhHiIlLqQedgO", ">f4", ">i8", np.dtype(">f4").newbyteorder()]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_layout_and_dtype_gives_the_same_float32_result(layout, dense_model_path):
    y = clmlp.load(dense_model_path)(LAYOUTS[layout](X))
    assert y.dtype == np.float32
    assert_close(y, run_onnxruntime(dense_model_path, [X])[0])


@pytest.mark.parametrize("batch_shape", [(), (0,), (1,), (2, 3), (2, 0)])
def test_batch_axes_are_preserved(batch_shape, dense_model_path):
    row_count = int(np.prod(batch_shape))
    expected = run_onnxruntime(dense_model_path, [X])[0][:row_count].reshape(*batch_shape, 3)
    assert_close(clmlp.load(dense_model_path)(X[:row_count].reshape(*batch_shape, 5)), expected)


@pytest.mark.parametrize("row_count", [1, 3])
def test_a_vector_is_a_batch_for_an_input_of_width_1(row_count, tmp_path):
    g = GraphBuilder()
    model = clmlp.load(g.save(tmp_path / "m.onnx", g.Neg(g.add_input("rows", 1))))
    x = np.arange(1.0, row_count + 1)
    assert_close(model(x), -x[:, None])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("seed", [None, 0])
def test_a_row_major_input_is_not_copied(dtype, seed, dense_model_path):
    model, x = clmlp.load(dense_model_path, device="host"), np.ones((100_000, 5), dtype)
    tracemalloc.start()
    y = model(x, seed=seed)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y.nbytes <= peak_bytes < y.nbytes + 100_000


@pytest.mark.parametrize("order", "CF")
def test_out_receives_the_result(order, dense_model_path):
    model, out = clmlp.load(dense_model_path), np.full((6, 3), np.nan, np.float32, order)
    assert model(X, out=out) is out
    assert_close(out, model(X))


def test_missing_values_give_nan_in_their_row_only(dense_model_path):
    model, mask = clmlp.load(dense_model_path), np.zeros(X.shape, bool)
    mask[2, 1] = True
    expected = model(X)
    expected[2] = np.nan
    frame = pd.DataFrame(X).astype("Int64").mask(mask)
    for x in np.where(mask, np.nan, X), np.ma.array(X, mask=mask), np.where(mask, None, X), frame:
        assert_close(model(x), expected)


def test_precision_option(dense_model_path):
    model = clmlp.load(dense_model_path, precision="float64")
    x = np.zeros((2, 5))
    x[1] = 1e-10
    y = model(x)
    assert y.dtype == np.float64 and 0 < np.abs(y[1] - y[0]).max() < 1e-8
    assert model.with_options(precision="float32")(x).dtype == np.float32


def test_several_inputs_by_position_and_by_name(multi_port_model_path):
    model, a, b = clmlp.load(multi_port_model_path), X[:, :2].copy(), X[:, 2:4] * 3
    for outputs in (
        model(a, b),
        model(a, None, b),
        model(b=b, a=a),
        model(a, b=b),
        model({"b": b, "unused": a, "a": a}),
    ):
        assert list(outputs) == ["sum", "difference"]
        assert_close(outputs["difference"], a - b)
    assert_close(model(a, [1, 2])["sum"], a + [1, 2])
    assert_close(clmlp.load(multi_port_model_path, outputs="sum")(a, b), a + b)


def test_labels_are_decoded():
    model = clmlp.load(PROJECT_ROOT / "examples/models/spirals.onnx")
    table = pd.read_csv(PROJECT_ROOT / "examples/models/spirals.csv")
    assert (model(table[["x", "y"]])["arm"] == table["arm"]).mean() > 0.96
    assert model(np.array([np.nan, 0]))["arm"] == ""


def test_constant_output(tmp_path):
    g = GraphBuilder()
    x = g.add_input("rows", 5)
    constant = g.Exp(np.zeros(2), output_name="scale")
    outputs = clmlp.load(g.save(tmp_path / "m.onnx", g.Neg(x, output_name="y"), constant))(X)
    assert_close(outputs["y"], -X)
    assert_close(outputs["scale"], [1, 1])


def test_a_seed_applies_to_one_call(random_output_model_path):
    model, x = clmlp.load(random_output_model_path), np.zeros((3, 4))
    first, after_first, second, after_second = (model(x, seed=s) for s in (7, None, 7, None))
    np.testing.assert_allclose(first, second, rtol=0, equal_nan=False)
    assert np.abs(after_first - after_second).min() > 0


@pytest.mark.parametrize(
    ("inputs", "keywords", "error", "message"),
    [
        ([X[:, :4]], {}, ValueError, r"'x0' has shape \(6, 4\), expected \(rows, 5\)"),
        ([X.ravel()], {}, ValueError, r"shape \(30,\)"),
        ([1.0], {}, ValueError, r"shape \(\)"),
        ([X.astype(complex)], {}, TypeError, "dtype complex128"),
        ([X.astype(str)], {}, TypeError, "expected real numbers"),
        ([X.astype(int).astype("M8[s]")], {}, TypeError, "datetime64"),
        ([np.full(5, "text", object)], {}, TypeError, "not a number"),
        ([], {}, TypeError, r"\['x0'\] are missing"),
        ([X, X], {}, TypeError, "2 arrays were passed"),
        ([X], {"x0": X}, TypeError, "passed twice"),
        ([], {"z": X}, TypeError, "no input 'z'"),
        ([X], {"out": np.zeros((6, 3))}, ValueError, "expected float32"),
        ([X], {"out": np.zeros((5, 3), "f")}, ValueError, r"of shape \(6, 3\)"),
        ([X], {"out": np.broadcast_to(np.float32(0), (6, 3))}, ValueError, "read-only"),
        ([X], {"out": X.ravel()[:18].reshape(6, 3)}, clmlp.ArgumentError, "overlap"),
        ([X], {"out": {"z": X}}, ValueError, "expected floating-point outputs"),
        ([X], {"seed": -1}, ValueError, "seed is -1"),
    ],
)
def test_invalid_call(inputs, keywords, error, message, dense_model_path):
    with pytest.raises(error, match=message):
        clmlp.load(dense_model_path)(*inputs, **keywords)


def test_inputs_with_different_row_counts_are_rejected(multi_port_model_path):
    with pytest.raises(ValueError, match="different batch shapes"):
        clmlp.load(multi_port_model_path)(np.ones((3, 2)), np.ones((1, 2)))


def test_an_index_outside_its_table_is_rejected(tmp_path):
    g = GraphBuilder()
    path = g.save(tmp_path / "m.onnx", g.Gather(np.eye(3), g.add_input("rows", dtype=np.int64)))
    assert_close(clmlp.load(path)(np.array([2, 0])), np.eye(3)[[2, 0]])
    with pytest.raises(clmlp.ArgumentError, match="index"):
        clmlp.load(path)(np.array([2, 3]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"path": "missing.onnx"}, clmlp.FileError, "missing.onnx"),
        ({"path": "a\0b"}, ValueError, "null character"),
        ({"path": __file__}, clmlp.FormatError, "test_calls.py"),
        (
            {"path": PROJECT_ROOT / "tests/models/exported/reject-conv/model.onnx"},
            clmlp.UnsupportedError,
            "Conv",
        ),
        ({"device": "no such device"}, clmlp.NoDeviceError, "no such device"),
        ({"outputs": ["z"]}, clmlp.ArgumentError, "'z'"),
        ({"precision": "half"}, ValueError, "precision is 'half', expected one of"),
        ({"thread_count": 0}, ValueError, "thread_count is 0"),
        ({"devise": "host"}, TypeError, "devise"),
    ],
)
def test_load_errors_are_exceptions_that_can_be_pickled(options, error, message, dense_model_path):
    with pytest.raises(error, match=message) as caught:
        clmlp.load(**{"path": dense_model_path} | options)
    assert repr(pickle.loads(pickle.dumps(caught.value))) == repr(caught.value)


def test_devices(dense_model_path):
    *opencl_devices, host = clmlp.list_devices()
    assert opencl_devices and host.selector == "host"
    for device in opencl_devices[0], host:
        model = clmlp.load(dense_model_path, device=device.selector)
        assert model.describe_device() == device
        model.prepare(6, 6)
        assert_close(model(X), run_onnxruntime(dense_model_path, [X])[0])
