"""Reading of .npy files written by NumPy."""

import io

import numpy as np
import pytest
from support import run_clmlp, run_expecting_error, run_model_on_arrays

X = np.arange(30).reshape(10, 3)


def serialise_npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", "<f2 >f2 <f4 >f4 <f8 >f8 i1 >i2 <i4 >i8 u1 <u2 >u4 <u8 ?".split())
def test_every_dtype_and_order(dtype, order, make_identity_model, tmp_path):
    x = (X - 7 * (np.dtype(dtype).kind in "fi")).astype(dtype, order)
    (y,) = run_model_on_arrays(make_identity_model(3), [x], tmp_path)
    np.testing.assert_array_equal(y, x.astype(np.float32), strict=True)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("row_shape", "shape", "expected_shape"),
    [
        ((3,), (3,), (3,)),
        ((3,), (0, 3), (0, 3)),
        ((3,), (4, 5, 3), (4, 5, 3)),
        ((1,), (9,), (9, 1)),
        ((6,), (9, 2, 3), (9, 6)),
        ((1, 2, 3), (9, 6), (9, 6)),
        ((1, 2, 3), (9, 1, 2, 3), (9, 6)),
        ((3,), (800_001, 3), (800_001, 3)),
    ],
)
def test_input_shape_determines_output_shape(
    row_shape, shape, expected_shape, order, make_identity_model, tmp_path
):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape).copy(order)
    (y,) = run_model_on_arrays(make_identity_model(*row_shape), [x], tmp_path)
    np.testing.assert_array_equal(y, x.reshape(expected_shape), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_column_selection_from_standard_input(version, order, make_identity_model):
    process = run_clmlp(
        "run",
        make_identity_model(2),
        "-",
        "--columns",
        "3,1",
        stdin=serialise_npy(X.copy(order), version),
    )
    assert process.stdout.split() == [f"{c},{a}" for a, _, c in X]


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (
            serialise_npy(X.T),
            "shape is (3, 10), but input 'x0' expects rows of 3 values, with shape (3,). Is it",
        ),
        (serialise_npy(X.ravel()), "shape is (30,)"),
        (serialise_npy(X)[:-1], "truncated"),
        (serialise_npy(X.copy("F"))[:-1], "truncated"),
        (serialise_npy(X)[:40], "truncated"),
        (serialise_npy(X) * 2, "more data follows"),
        (serialise_npy(X).replace(b"(10, 3), }      ", b"(99999999999, 3)"), "truncated"),
        (serialise_npy(X).replace(b"shape", b"shame"), "corrupt"),
        (serialise_npy(X.astype(complex)), "'<c16'"),
        (serialise_npy(X.astype(object)), "Python objects"),
        (serialise_npy(np.zeros(3, "f4,f4")), "named fields"),
        (serialise_npy(X * 1e300), "row 1, column 2: 1e+300 is too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arrays_are_rejected(data, expected_message, make_identity_model, tmp_path):
    (tmp_path / "x.npy").write_bytes(data)
    assert expected_message in run_expecting_error(
        "run", make_identity_model(3), tmp_path / "x.npy"
    )
    assert expected_message in run_expecting_error("run", make_identity_model(3), "-", stdin=data)


def test_oversized_row_in_header_is_rejected(make_identity_model):
    data = serialise_npy(X).replace(b"(10, 3), }      ", b"(3, 99999999999)")
    assert "exceeds the limit" in run_expecting_error(
        "run", make_identity_model(3), "-", "--columns", "1-3", stdin=data
    )
