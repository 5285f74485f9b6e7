"""Files that are corrupt, of an unsupported type, or very large."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import (
    EXPORTED_MODEL_DIRECTORY,
    GraphBuilder,
    assert_close,
    measure_peak_megabytes,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_onnxruntime,
    write_safetensors,
)

EXTERNAL_DATA_CASE_DIRECTORY = EXPORTED_MODEL_DIRECTORY / "relu-dynamo-defaults"
SAFETENSORS_MODEL = EXPORTED_MODEL_DIRECTORY / "safetensors-f32-unsorted-names/model.safetensors"


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        (b"", "empty"),
        (pickle.dumps({"weight": 1}, 2), "torch.onnx.export"),
        (b"PK\3\4archive/data.pkl", "torch.onnx.export"),
        (b"\x89HDF\r\n", "Keras"),
        (b"1,2,3\n4,5,6\n", "neither"),
        (SAFETENSORS_MODEL.read_bytes()[:-4], "truncated"),
        (SAFETENSORS_MODEL.read_bytes()[:40], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_identifies_other_file_types(data, expected_text, tmp_path):
    (tmp_path / "m").write_bytes(data)
    assert expected_text in run_expecting_error(
        "info", tmp_path / "m", "--layers", "input:tanh,hidden:tanh,head:none"
    )


def test_error_names_missing_or_truncated_data_file(tmp_path):
    model = shutil.copy(EXTERNAL_DATA_CASE_DIRECTORY / "model.onnx", tmp_path)
    assert "'model.onnx.data' must be in the model's directory" in run_expecting_error(
        "info", model
    )
    (tmp_path / "model.onnx.data").write_bytes(b"\0" * 100)
    assert "'model.onnx.data' is truncated" in run_expecting_error("info", model)


def test_external_data_length_of_zero_is_taken_from_the_shape(tmp_path):
    data_path = Path(shutil.copy(EXTERNAL_DATA_CASE_DIRECTORY / "model.onnx.data", tmp_path))
    model = onnx.load(EXTERNAL_DATA_CASE_DIRECTORY / "model.onnx", load_external_data=False)
    length_entries = [
        e for t in model.graph.initializer for e in t.external_data if e.key == "length"
    ]
    path = tmp_path / "model.onnx"
    for entry in length_entries:
        entry.value = "0"
    path.write_bytes(model.SerializeToString())
    arrays = [np.load(EXTERNAL_DATA_CASE_DIRECTORY / "input.npy")]
    expected = np.load(EXTERNAL_DATA_CASE_DIRECTORY / "expected_0.npy")
    assert_close(run_model_on_arrays(path, arrays, tmp_path)[0], expected)
    assert_close(run_onnxruntime(path, [arrays[0][:1]])[0], expected[:1])

    data_path.write_bytes(data_path.read_bytes()[:-1])
    assert "is truncated" in run_expecting_error("info", path)
    for entry in length_entries:
        entry.value = "4"
    path.write_bytes(model.SerializeToString())
    assert "does not match its shape" in run_expecting_error("info", path)


@pytest.mark.parametrize("location_kind", ["parent", "absolute", "link"])
def test_data_outside_model_directory_is_rejected(location_kind, tmp_path):
    outside_data_path = shutil.copy(
        EXTERNAL_DATA_CASE_DIRECTORY / "model.onnx.data", tmp_path / "outside"
    )
    (tmp_path / "inside").mkdir()
    (tmp_path / "inside/link").symlink_to(outside_data_path)
    model = onnx.load(EXTERNAL_DATA_CASE_DIRECTORY / "model.onnx", load_external_data=False)
    for entry in (e for t in model.graph.initializer for e in t.external_data):
        if entry.key == "location":
            entry.value = {
                "parent": "../outside",
                "absolute": str(outside_data_path),
                "link": "link",
            }[location_kind]
    (tmp_path / "inside/m.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's directory" in run_expecting_error(
        "info", tmp_path / "inside/m.onnx"
    )


@pytest.mark.parametrize(
    ("layers", "expected_keywords"),
    [
        (None, ["--layers", "head", "hidden", "input"]),
        ("head:tanh,hidden:tanh,input:none", ["hidden"]),
        ("input:tanh,hiden:tanh,head:none", ["hiden", "hidden"]),
        ("input:tahn,hidden:tanh,head:none", ["'tahn'", "tanh"]),
    ],
)
def test_safetensors_requires_valid_layers_option(layers, expected_keywords):
    message = run_expecting_error(
        "info", SAFETENSORS_MODEL, *(["--layers", layers] if layers else []), expected_status=2
    )
    assert all(keyword in message for keyword in expected_keywords)


def test_float64_safetensors_runs_in_float64(tmp_path):
    tensors = {"fc.weight": np.array([[1 + 2.0**-40, 0.0]]), "fc.bias": np.array([-2.0])}
    model = write_safetensors(tmp_path / "m.safetensors", "F64", tensors)
    process = run_clmlp("run", model, "-", "--layers", "fc:leaky_relu:0.25", stdin=b"1,5\n")
    assert float(process.stdout) == (-1 + 2.0**-40) / 4


def test_indices_must_be_integers(tmp_path):
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", g.Gather(g.add_input("n", 4), [-1e-30], axis=1))
    assert "must be integers" in run_expecting_error("info", model)


def build_huge_constant(g, x):
    return g.Add(x, g.ReduceSum(g.ConstantOfShape(np.array([2**20, 2**20])), keepdims=0))


def build_doubling_constant(g, x):
    c = g.add_operand(np.ones(4))
    for _ in range(60):
        c = g.Concat(c, c, axis=0)
    return g.Add(x, g.ReduceSum(c))


def build_wide_row(g, x):
    return g.Tile(x, np.array([1, 2**30]))


def build_many_nodes(g, x):
    for _ in range(200_001):
        x = g.Neg(x)
    return x


@pytest.mark.parametrize(
    "build", [build_huge_constant, build_doubling_constant, build_wide_row, build_many_nodes]
)
def test_model_exceeding_a_limit_is_rejected(build, tmp_path):
    g = GraphBuilder()
    assert "limit" in run_expecting_error(
        "info", g.save(tmp_path / "m.onnx", build(g, g.add_input("n", 4)))
    )


@pytest.mark.memory
@pytest.mark.parametrize("storage_format", ["inline", "external", "safetensors"])
def test_peak_memory_is_about_twice_the_weights(storage_format, tmp_path):
    def measure_model_peak_megabytes(layer_count):
        weights = [np.full((2048, 2048), i + 1, np.float32) for i in range(layer_count)]
        path, options = tmp_path / f"{layer_count}.onnx", []
        if storage_format == "safetensors":
            write_safetensors(path, "F32", {f"{i}.weight": w for i, w in enumerate(weights)})
            options = ["--layers", ",".join(f"{i}:relu" for i in range(layer_count))]
        else:
            g = GraphBuilder()
            x = g.add_input("n", 2048)
            for w in weights:
                x = g.Relu(g.MatMul(x, w))
            g.save(path, x, save_as_external_data=storage_format == "external")
        return min(
            measure_peak_megabytes("run", path, tmp_path / "x.npy", *options) for _ in range(2)
        )

    np.save(tmp_path / "x.npy", np.zeros(2048))
    assert measure_model_peak_megabytes(9) - measure_model_peak_megabytes(1) < 2.1 * 8 * 16
