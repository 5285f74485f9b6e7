"""Runs the command, and writes small ONNX models for it."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

PROJECT_ROOT = Path(__file__).resolve().parents[2]
BUILD_DIRECTORY = Path(os.environ.get("CLMLP_BUILD", PROJECT_ROOT / "build")).resolve()
CLMLP_EXECUTABLE = BUILD_DIRECTORY / "clmlp"
EXPORTED_MODEL_DIRECTORY = PROJECT_ROOT / "tests/models/exported"


def run_clmlp(*arguments, expected_status=0, stdin=b"", **options):
    """Returns the completed process, with decoded output. expected_status=None accepts 0 or 1."""
    process = subprocess.run(
        [CLMLP_EXECUTABLE, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        check=False,
        **options,
    )
    process.stdout = process.stdout.decode(errors="replace")
    process.stderr = process.stderr.decode(errors="replace")
    accepted_statuses = (0, 1) if expected_status is None else (expected_status,)
    assert process.returncode in accepted_statuses, process.stderr
    assert "Sanitizer" not in process.stderr, process.stderr
    assert "runtime error" not in process.stderr, process.stderr
    return process


def run_expecting_error(*arguments, expected_status=1, **options):
    """Returns the standard error of a command that must fail."""
    return run_clmlp(*arguments, expected_status=expected_status, **options).stderr


def get_environment_without_opencl_driver(empty_directory):
    environment = {k: v for k, v in os.environ.items() if k != "CLMLP_DEVICE"}
    return environment | {"OCL_ICD_VENDORS": str(empty_directory), "OCL_ICD_FILENAMES": ""}


def measure_peak_megabytes(*arguments, stdin=None):
    """Measures through GNU time, because a direct child inherits pytest's peak resident size."""
    process = subprocess.run(
        ["time", "-f", "%M", CLMLP_EXECUTABLE, *map(str, arguments)],
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    return int(process.stderr.split()[-1]) / 1024


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind in "fiub":
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        # NaN passes only where it is expected.
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    else:
        assert actual.tolist() == expected.tolist()


def run_model_on_files(model, inputs, directory, *options, expected_status=0):
    """Returns the outputs as arrays, or the error message if the command fails."""
    output_directory = directory / "results"
    output_directory.mkdir(exist_ok=True)
    for stale_file in output_directory.iterdir():
        stale_file.unlink()
    process = run_clmlp(
        "run",
        model,
        *inputs,
        "-o",
        output_directory / "y.npy",
        *options,
        expected_status=expected_status,
    )
    if process.returncode:
        return process.stderr
    return [
        np.load(path) for path in sorted(output_directory.iterdir(), key=lambda p: (len(p.name), p))
    ]


def run_model_on_arrays(model, arrays, directory, *options, expected_status=0):
    paths = [directory / f"x{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays):
        np.save(path, array)
    return run_model_on_files(model, paths, directory, *options, expected_status=expected_status)


def write_dataset(directory, x, y):
    """Writes an array as .npy and a string as .csv, and returns the two paths."""
    paths = []
    for name, data in (("x", x), ("y", y)):
        paths.append(directory / f"{name}.{'csv' if isinstance(data, str) else 'npy'}")
        paths[-1].write_text(data) if isinstance(data, str) else np.save(paths[-1], data)
    return paths


def run_train(directory, x, y, *options, expected_status=0):
    return run_clmlp(
        "train",
        *write_dataset(directory, x, y),
        "-o",
        directory / "m.onnx",
        *options,
        expected_status=expected_status,
    )


def run_onnxruntime(model, arrays):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(model), options)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), arrays)})


class GraphBuilder:
    """`g.Relu(x)` adds a node and returns its output's name. Arrays become initializers."""

    def __init__(self, opset=17, dtype=np.float32, seed=0):
        self.opset, self.dtype = opset, np.dtype(dtype)
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers = [], [], []

    def add_input(self, *shape, name=None, dtype=None):
        name = name or f"x{len(self.inputs)}"
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def add_operand(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        if array.dtype.kind == "f":
            array = array.astype(self.dtype)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, operator):
        def add_node(*operands, output_count=1, name=None, output_name=None, **attributes):
            names = [output_name or f"v{len(self.nodes)}_{i}" for i in range(output_count)]
            inputs = [self.add_operand(operand) for operand in operands]
            name = name or f"n{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, inputs, names, name, **attributes))
            return names[0] if output_count == 1 else names

        return add_node

    def draw_normal(self, *shape):
        return self.rng.normal(size=shape).astype(self.dtype)

    def add_dense(self, x, input_width, output_width):
        weights = self.draw_normal(input_width, output_width) / input_width**0.5
        return self.Add(self.MatMul(x, weights), self.draw_normal(output_width) / 2)

    def save(self, path, *outputs, **options):
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path, **options)
        return path

    def generate_inputs(self, row_count):
        """Returns a seeded random array per input, with row_count as each symbolic dimension."""
        shapes = [port.type.tensor_type.shape.dim for port in self.inputs]
        return [self.draw_normal(*(d.dim_value or row_count for d in shape)) for shape in shapes]


def write_identity_model(path, *row_shape, dtype=np.float32):
    g = GraphBuilder(dtype=dtype)
    return g.save(path, g.Flatten(g.add_input("rows", *row_shape)))


def write_safetensors(path, dtype, tensors):
    header, offset = {}, 0
    for name, array in tensors.items():
        header[name] = {
            "dtype": dtype,
            "shape": array.shape,
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(map(bytes, tensors.values())))
    return path
