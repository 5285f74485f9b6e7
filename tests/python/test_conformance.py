"""ONNX's operator test cases: each passes or is rejected, and the counts match the manual."""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import PROJECT_ROOT, assert_close, run_model_on_arrays

TEST_DATA_DIRECTORY = Path(
    os.environ.get("CLMLP_ONNX_TESTDATA", "/usr/share/libonnx-testdata/data/node")
)
IMPORTING_PAGE_TEXT = (PROJECT_ROOT / "docs/importing.md").read_text()
OPERATORS = set(
    re.findall(r"`(\w+)`", IMPORTING_PAGE_TEXT.split("## Operators")[1].split("\n## ")[0])
)
# Their expected values are the draws of another generator.
OPERATORS -= {"Bernoulli", "RandomUniformLike"}

TOLERANCES = {onnx.TensorProto.FLOAT16: 1e-3, onnx.TensorProto.BFLOAT16: 8e-3}


def load_tensors(case, prefix):
    paths = sorted(case.glob(f"test_data_set_0/{prefix}_*.pb"), key=lambda p: (len(p.name), p))
    return [onnx.load_tensor(path) for path in paths]


def convert_to_array(tensor, port):
    array = numpy_helper.to_array(tensor)
    # Older data has the bits of bfloat16 in uint16.
    if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 and array.dtype.itemsize == 2:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def run_case(case, directory, runtime_input_count):
    """Passes the first runtime_input_count inputs as arrays, and the rest as initializers."""
    model = onnx.load(case / "model.onnx")
    graph = model.graph
    inputs = list(zip(load_tensors(case, "input"), graph.input))
    for tensor, port in inputs[runtime_input_count:]:
        tensor.name = port.name
        tensor.data_type = port.type.tensor_type.elem_type
        graph.initializer.append(tensor)
    arrays = [convert_to_array(*pair) for pair in inputs[:runtime_input_count]]
    if not arrays or any(array.dtype.kind not in "fiub" for array in arrays):
        return "rejected"
    if graph.node[0].op_type == "DynamicQuantizeLinear":
        # clmlp takes a scale from each row, so the whole tensor becomes one row.
        arrays = [arrays[0].reshape(1, -1)]
        graph.input[0].CopyFrom(
            onnx.helper.make_tensor_value_info(
                graph.input[0].name, onnx.TensorProto.FLOAT, arrays[0].shape
            )
        )
    onnx.save(model, directory / "model.onnx")
    results = run_model_on_arrays(directory / "model.onnx", arrays, directory, expected_status=None)
    if isinstance(results, str):
        assert "model.onnx: " in results, results
        return "rejected"
    try:
        assert len(results) == len(graph.output)
        for actual, tensor, port in zip(results, load_tensors(case, "output"), graph.output):
            tolerance = TOLERANCES.get(port.type.tensor_type.elem_type, 1e-4)
            # A final reshape across the rows keeps the order of the values, but not the shape.
            assert_close(actual.ravel(), convert_to_array(tensor, port).ravel(), tolerance)
    except AssertionError as error:
        return f"mismatch: {case.name}: {error}"
    return "passed"


def classify_case(case, directory):
    graph = onnx.load(case / "model.onnx").graph
    if any(node.op_type not in OPERATORS for node in graph.node):
        return "skipped"
    if not all(port.type.HasField("tensor_type") for port in graph.input):
        return "rejected"
    directory.mkdir()
    result = run_case(case, directory, 1)
    # A second operand with a batch axis must be a run-time input, not an initializer.
    return run_case(case, directory, 2) if result == "rejected" and len(graph.input) > 1 else result


@pytest.mark.conformance
def test_every_case_passes_or_is_rejected(tmp_path):
    cases = sorted(TEST_DATA_DIRECTORY.iterdir())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = Counter(pool.map(lambda case: classify_case(case, tmp_path / case.name), cases))
    assert set(counts) == {"passed", "rejected", "skipped"}, "\n".join(counts)
    documented_counts_match = re.search(
        r"has (\d+) cases.*?(\d+) pass.*?(\d+) are rejected", IMPORTING_PAGE_TEXT, re.S
    )
    assert (len(cases), counts["passed"], counts["rejected"]) == tuple(
        map(int, documented_counts_match.groups())
    )
