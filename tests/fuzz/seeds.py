"""Writes the seed corpus of a fuzz target: seeds.py TARGET OUTPUT_DIRECTORY."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
CONFORMANCE_DIRECTORY = Path("/usr/share/libonnx-testdata/data/node")
# The two trailing bytes from which table.c builds its reader_request.
REQUEST_SUFFIXES = [
    bytes([request_bits, format_bits])
    for request_bits in (0, 2, 3, 8, 10, 128, 160)
    for format_bits in (0, 128)
]


def load_with_constant_operands(case_directory):
    """Makes each input after the first an initializer, since clmlp needs constant weights."""
    model = onnx.load(case_directory / "model.onnx")
    for index, port in list(enumerate(model.graph.input))[1:]:
        if port.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(case_directory / f"test_data_set_0/input_{index}.pb")
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    return model


def generate_onnx_seeds():
    for path in sorted(MODEL_DIRECTORY.glob("ex*/*/model.onnx")):
        yield path.read_bytes()
        if not path.parent.name.startswith("reject"):
            model = onnx.load(path)
            for node in model.graph.node:
                del node.metadata_props[:]
            del model.graph.value_info[:]
            yield model.SerializeToString()
    for case_directory in sorted(CONFORMANCE_DIRECTORY.iterdir()):
        yield load_with_constant_operands(case_directory).SerializeToString()
    yield onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18, "clmlp": 1]> g (float[N, 2] x) => (float[N, 2] y)'
        " <float[8, 1] table = {1, 2, 3, 4, 5, 6, 7, 8}> { y = clmlp.HashGrid <level_count = 2,"
        " feature_count = 1, log2_level_rows = 2, min_resolution = 1, max_resolution = 4,"
        " is_smooth = 1, derivative_orders = 0> (x, table) }"
    ).SerializeToString()
    external_tensor = numpy_helper.from_array(np.ones(2, np.float32), "w")
    onnx.external_data_helper.set_external_data(external_tensor, "saved.onnx", 0, 8)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        " g (float[N, 2] x) => (float[N, 2] y) { y = Mul(x, w) }"
    )
    model.graph.initializer.append(external_tensor)
    onnx.helper.set_model_props(model, {"clmlp.columns.x": "a\nb", "license": "MIT"})
    yield model.SerializeToString()


def generate_safetensors_seeds():
    for path in sorted(MODEL_DIRECTORY.glob("*/*/model.safetensors")):
        yield b"fc1:leaky_relu:0.2,fc2:softmax\n" + path.read_bytes()
    for dtype, size in ("F32", 4), ("F64", 8), ("F16", 2), ("BF16", 2):
        header = {
            "a.weight": {"dtype": dtype, "shape": [2, 2], "data_offsets": [0, 4 * size]},
            "a.bias": {"dtype": dtype, "shape": [2], "data_offsets": [4 * size, 6 * size]},
        }
        text = json.dumps(header).encode()
        yield b"a:sine:30,a:none\n" + len(text).to_bytes(8, "little") + text + b"\x3c" * 6 * size


def generate_npy_seeds():
    for dtype in "<f4", ">f8", "f2", "i8", "u1", "?", "<U3":
        for shape in (4,), (4, 2), (2, 3), (2, 2, 2, 3):
            for order in "CF":
                file = io.BytesIO()
                np.save(file, np.ones(shape).astype(dtype, order=order))
                yield from (file.getvalue() + suffix for suffix in REQUEST_SUFFIXES)


def generate_csv_seeds():
    tables = [
        "1,2\n3,4\n",
        'x,y,label\r\n1.5,-2e3,"a, b"\r\nnan,inf,c\r\n',
        "\ufeffTitle\n\n;x;y\n0;1.234,5;2,5\n1;3;4\n;;\n",
        "# x y\n1\t2\n 3   4D0\n",
        "0|1|2|3|4|5\n1'000|2|3|\u22124|true|#N/A\n",
        "cat\ndog\n",
        "y,X,x\n[m/s],-,kg\n,,\nNA,>900,1\n",
        "x\r\r\n1\r\r\n\r\r\n# note\r\r\n2\r\r\n",
        "400,410\n0.5,0.25\n0.75,1.5\n",
    ]
    for table in tables:
        for encoding in "utf-8", "utf-16":
            yield from (table.encode(encoding) + suffix for suffix in REQUEST_SUFFIXES)


def generate_cache_seeds():
    return (bytes(size) for size in (0, 1, 21, 22))


if __name__ == "__main__":
    for index, seed in enumerate(globals()[f"generate_{sys.argv[1]}_seeds"]()):
        if len(seed) <= 16384:
            Path(sys.argv[2], f"seed-{index}").write_bytes(seed)
