"""The emitted C, CUDA, GLSL and HLSL of exported models, judged by the exporters' outputs.

Shaders run on Mesa's software driver. CUDA is compiled by NVRTC, and runs as C++ on the CPU.
"""

import json

import numpy as np
import pytest
from emitted_programs import EmittedFunction
from support import assert_close, run_clmlp, run_model_on_files
from test_extended_models import CASES as EXTENDED_CASES
from test_models import DYNAMIC_INT8_CASE_DIRECTORY, RUNNABLE_CASES, ModelCase

RANDOM_CASE_NAMES = {"gaussian-sample-policy", "masked-multinomial-policy"}
CASES = [
    case
    for case in [*RUNNABLE_CASES, DYNAMIC_INT8_CASE_DIRECTORY, *EXTENDED_CASES]
    if case.name not in RANDOM_CASE_NAMES
]
# Between them, these have every kind of operation that an exporter writes.
DEFAULT_RUN_CASE_NAMES = {
    "embedding-tabular",
    "float64-legacy17",
    "residual-prenorm-dynamo20",
    "sklearn-imputer",
    "sklearn-one-hot-string",
    "static-qdq-int8",
}


def list_case_parameters(default_run_names):
    return [
        pytest.param(
            case, id=case.name, marks=[pytest.mark.long] * (case.name not in default_run_names)
        )
        for case in CASES
    ]


def emit_case(case_directory, language, tmp_path, separate_weights=False):
    """Selects the outputs that have expected values, which excludes the random ones."""
    case = ModelCase(case_directory)
    options = list(case.options)
    if len(case.expected_outputs) < case.output_count:
        outputs = json.loads((case_directory / "case.json").read_text())["outputs"]
        options += [f"--output={outputs[i]['name']}" for i in case.output_indices]
    if language in ("glsl", "hlsl"):
        options.append("--precision=float32")
        process = run_clmlp(
            "emit", case.model_path, f"--language={language}", *options, expected_status=None
        )
        separate_weights |= "--weights FILE" in process.stderr
    if case_directory == DYNAMIC_INT8_CASE_DIRECTORY:
        case.expected_outputs = run_model_on_files(
            case.model_path, case.input_paths, tmp_path, "--device", "host"
        )
    return case, EmittedFunction(
        case.model_path, language, tmp_path, *options, separate_weights=separate_weights
    )


def load_inputs(case, function):
    if case.input_paths[0].suffix == ".npy":
        return [np.load(path) for path in case.input_paths]
    columns = np.loadtxt(case.input_paths[0], str, delimiter=",", skiprows=1).T
    return [
        [labels.index(cell) for cell in column]
        if (labels := function.get_labels(f"input{i}"))
        else column.astype(float)
        for i, column in enumerate(columns)
    ]


def assert_case_matches(case, function, **options):
    outputs = function.compute_outputs(load_inputs(case, function), **options)
    assert outputs
    for index, actual in outputs.items():
        expected = case.expected_outputs[index]
        if labels := function.get_labels(f"output{index}"):
            actual, expected = np.array(labels)[actual.astype(int)], expected.astype(str)
        tolerance = (
            case.tolerance if function.scalar_type == "double" else max(case.tolerance, 1e-4)
        )
        assert_close(actual.reshape(expected.shape), expected, tolerance)


@pytest.mark.parametrize("case_directory", CASES, ids=lambda case: case.name)
def test_portable_c(case_directory, tmp_path):
    assert_case_matches(*emit_case(case_directory, "c", tmp_path))


@pytest.mark.parametrize("case_directory", list_case_parameters(DEFAULT_RUN_CASE_NAMES))
@pytest.mark.parametrize("compiler", ["gcc -O2", "clang -O2"])
def test_vectorised_c(case_directory, compiler, tmp_path):
    case, function = emit_case(case_directory, "c", tmp_path, separate_weights="clang" in compiler)
    assert_case_matches(case, function, compiler=compiler)


@pytest.mark.parametrize("case_directory", list_case_parameters(DEFAULT_RUN_CASE_NAMES))
@pytest.mark.parametrize("language", ["glsl", "hlsl"])
def test_shader(case_directory, language, tmp_path):
    assert_case_matches(*emit_case(case_directory, language, tmp_path))


@pytest.mark.parametrize("case_directory", list_case_parameters(DEFAULT_RUN_CASE_NAMES))
def test_cuda(case_directory, tmp_path):
    case, function = emit_case(case_directory, "cuda", tmp_path)
    assert "st.global" in function.compile_with_nvrtc()
    assert_case_matches(case, function)


# The software driver takes seconds to compile the loads of each layer.
@pytest.mark.parametrize("case_directory", list_case_parameters({"embedding-tabular"}))
@pytest.mark.parametrize("language", ["glsl", "hlsl"])
def test_shader_with_weights_buffer(case_directory, language, tmp_path):
    assert_case_matches(*emit_case(case_directory, language, tmp_path, separate_weights=True))
