"""Calls of a model on pandas DataFrames."""

import pickle

import clmlp
import numpy as np
import pandas as pd
import pytest
from support import PROJECT_ROOT, assert_close

X = np.random.default_rng(0).normal(size=(4, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
PIPELINE_DIRECTORY = PROJECT_ROOT / "tests/models/extended/sklearn-one-hot-string"


@pytest.fixture
def model_with_column_names():
    return clmlp.create_mlp([3, 4, 2], "tanh", column_names=FRAME.columns)


def test_columns_are_matched_by_name(model_with_column_names):
    reordered = FRAME[["c", "a", "b"]].assign(comment="text")
    for model in model_with_column_names, pickle.loads(pickle.dumps(model_with_column_names)):
        assert_close(model(reordered), model_with_column_names(X))
        assert_close(model(reordered.iloc[1]), model_with_column_names(X[1]))


def test_columns_are_read_in_order_if_the_model_or_the_frame_has_no_names(model_with_column_names):
    assert_close(model_with_column_names(pd.DataFrame(X)), model_with_column_names(X))
    model_without_column_names = clmlp.create_mlp([3, 4, 2], "tanh")
    assert_close(
        model_without_column_names(FRAME[["c", "b", "a"]]), model_without_column_names(X[:, ::-1])
    )


def test_missing_and_duplicate_columns_are_rejected(model_with_column_names):
    with pytest.raises(ValueError, match=r"missing columns \['b'\]"):
        model_with_column_names(FRAME.rename(columns={"b": "z"}))
    with pytest.raises(ValueError, match="duplicate columns"):
        model_with_column_names(FRAME[["a", "b", "b", "c"]])


def test_each_input_of_a_pipeline_reads_its_column():
    model = clmlp.load(PIPELINE_DIRECTORY / "model.onnx", outputs=["output_probability"])
    frame = pd.read_csv(PIPELINE_DIRECTORY / "input.csv")
    expected = np.load(PIPELINE_DIRECTORY / "expected_1.npy")
    assert_close(model(frame.iloc[:, ::-1]), expected)
    assert_close(model(frame.astype({"colour": "category"})), expected)
    assert_close(model(**frame.to_dict("list")), expected)
    unknown_result = model(frame.assign(colour="an unknown colour"))
    assert np.isfinite(unknown_result).all()
    for dtype in object, "str", "string":
        missing_colours = pd.Series([None] * len(frame), dtype=dtype)
        assert_close(model(frame.assign(colour=missing_colours)), unknown_result)
    with pytest.raises(TypeError, match="'colour' has the value 1, expected a string"):
        model(frame.assign(colour=1))
    with pytest.raises(ValueError, match=r"missing columns \['mass'\]"):
        model(frame.drop(columns="mass"))
