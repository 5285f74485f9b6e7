"""Models as exporters write them. CLMLP_MORE_MODELS names a directory of additional cases."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as OrtNotImplemented
from support import (
    EXPORTED_MODEL_DIRECTORY,
    assert_close,
    get_environment_without_opencl_driver,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_model_on_files,
    run_onnxruntime,
)

BACKEND_NAMES = ["device", "no platform"]
MODEL_DIRECTORIES = [
    EXPORTED_MODEL_DIRECTORY,
    *map(Path, filter(None, [os.environ.get("CLMLP_MORE_MODELS")])),
]
CASES = [case for directory in MODEL_DIRECTORIES for case in sorted(directory.iterdir())]
ERROR_KEYWORDS_BY_REJECTED_CASE = {
    c: (c / "names.txt").read_text().split() for c in CASES if (c / "names.txt").exists()
}
# This case's expected values use one scale for the whole batch.
DYNAMIC_INT8_CASE_DIRECTORY = EXPORTED_MODEL_DIRECTORY / "ort-dynamic-int8"
RUNNABLE_CASES = [
    case
    for case in CASES
    if case not in {*ERROR_KEYWORDS_BY_REJECTED_CASE, DYNAMIC_INT8_CASE_DIRECTORY}
]


def get_case_id(case):
    return case.name


class ModelCase:
    def __init__(self, directory):
        self.model_path = next(p for p in directory.glob("model.*") if p.suffix != ".data")
        self.input_paths = sorted(directory.glob("input*"))
        metadata = json.loads((directory / "case.json").read_text())
        self.tolerance, self.batch_mode = metadata["tolerance"], metadata["feed"]
        self.expected_outputs = [
            np.load(path) if path.suffix == ".npy" else np.array(path.read_text().split())
            for path in sorted(directory.glob("expected_*"))
        ]
        self.output_count = len(metadata.get("outputs", self.expected_outputs))
        # A random output has no expected values.
        self.output_indices = [
            int(path.stem.split("_")[1]) for path in sorted(directory.glob("expected_*"))
        ]
        self.options = []
        if self.model_path.suffix == ".safetensors":
            lines = (directory / "activations.txt").read_text().splitlines()
            self.options = ["--layers", ",".join(":".join(line.split()) for line in lines)]

    def assert_outputs_match(self, outputs):
        assert len(outputs) == self.output_count >= len(self.expected_outputs) > 0
        for actual, expected in zip(
            (outputs[i] for i in self.output_indices), self.expected_outputs
        ):
            # skl2onnx flattens several targets into one column, where clmlp keeps the rows.
            is_flattened = expected.shape == (actual.size, 1)
            assert_close(
                actual.reshape(expected.shape) if is_flattened else actual, expected, self.tolerance
            )


@pytest.fixture(params=BACKEND_NAMES)
def backend(request, monkeypatch, tmp_path):
    """Without a choice of device, jobs of this size would all run on the host."""
    if request.param == "device":
        monkeypatch.setenv("CLMLP_DEVICE", os.environ.get("CLMLP_DEVICE", "0"))
    else:
        monkeypatch.delenv("CLMLP_DEVICE", raising=False)
        for name, value in get_environment_without_opencl_driver(tmp_path).items():
            monkeypatch.setenv(name, value)


def parametrize_cases_and_backends(first_fast_index):
    """Every case runs on the host. On a device, three in four are marked as slow."""
    parameters = [
        pytest.param(
            case,
            name,
            id=f"{name}-{case.name}",
            marks=[pytest.mark.slow] if name == "device" and index % 4 != first_fast_index else [],
        )
        for name in BACKEND_NAMES
        for index, case in enumerate(RUNNABLE_CASES)
    ]
    return pytest.mark.parametrize(("directory", "backend"), parameters, indirect=["backend"])


@parametrize_cases_and_backends(0)
def test_small_batch(directory, backend, tmp_path):
    case = ModelCase(directory)
    case.assert_outputs_match(
        run_model_on_files(case.model_path, case.input_paths, tmp_path, *case.options)
    )


@parametrize_cases_and_backends(2)
def test_large_batch_ignores_declared_batch_size(directory, backend, tmp_path):
    case = ModelCase(directory)
    row_indices = np.random.default_rng(0).integers(7, size=301)
    case.expected_outputs = [
        y if len(y) % 7 else y.reshape(7, -1)[row_indices].reshape(-1, *y.shape[1:])
        for y in case.expected_outputs
    ]
    arrays = [np.load(path)[row_indices] for path in case.input_paths]
    case.assert_outputs_match(run_model_on_arrays(case.model_path, arrays, tmp_path, *case.options))


@pytest.mark.parametrize("directory", RUNNABLE_CASES, ids=get_case_id)
def test_saved_model_is_valid_and_matches_expected(directory, tmp_path):
    case = ModelCase(directory)
    saved_path = tmp_path / "saved.onnx"
    run_clmlp("collapse", case.model_path, "-o", saved_path, "--cheaper-only", *case.options)
    onnx.checker.check_model(saved_path, full_check=True)
    case.assert_outputs_match(run_model_on_files(saved_path, case.input_paths, tmp_path))
    try:
        arrays = [np.load(path) for path in case.input_paths]
        if case.batch_mode == "vector":
            case.assert_outputs_match(
                [np.stack([run_onnxruntime(saved_path, [row])[0] for row in arrays[0]])]
            )
        else:
            case.assert_outputs_match(run_onnxruntime(saved_path, arrays))
    except OrtNotImplemented:
        assert "float64" in directory.name


@pytest.mark.parametrize("row_count", [7, 301])
@pytest.mark.parametrize(
    "directory",
    [c for c in RUNNABLE_CASES if "sklearn" in c.name and "regressor" not in c.name],
    ids=get_case_id,
)
def test_a_row_with_nan_gets_no_label(directory, row_count, tmp_path):
    case = ModelCase(directory)
    x = np.load(case.input_paths[0])[np.arange(row_count) % 7]
    x[3, 1] = np.nan
    labels, probabilities = run_model_on_arrays(case.model_path, [x], tmp_path)
    assert labels[3].tolist() in ("", np.iinfo(np.int64).min, [0, 0, 0, 0])
    assert np.isnan(probabilities[3]).all()
    assert_close(labels[4:7], case.expected_outputs[0][4:])


def test_dynamic_quantisation_equals_single_row_batches(backend, tmp_path):
    case = ModelCase(DYNAMIC_INT8_CASE_DIRECTORY)
    rows = np.load(case.input_paths[0])
    case.expected_outputs = [
        np.vstack([run_onnxruntime(case.model_path, [row[None]])[0] for row in rows])
    ]
    case.assert_outputs_match(run_model_on_files(case.model_path, case.input_paths, tmp_path))


@pytest.mark.parametrize("directory", ERROR_KEYWORDS_BY_REJECTED_CASE, ids=get_case_id)
def test_rejection_message_names_the_cause(directory):
    message = run_expecting_error("info", directory / "model.onnx").replace(str(directory), "")
    assert all(
        keyword.lower() in message.lower() for keyword in ERROR_KEYWORDS_BY_REJECTED_CASE[directory]
    )
