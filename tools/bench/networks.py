"""Defines the benchmark's networks, generates their seeded weights and writes them as ONNX."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron.

    If residual_block_count > 0, that many residual blocks with layer norm follow the first layer,
    and a softmax follows the last layer.
    """

    widths: tuple[int, ...]  # the input width, then each layer's output width
    activation: str  # an ONNX operator name
    row_counts: tuple[int, ...]  # the batch sizes that are timed by default
    residual_block_count: int = 0
    dtype: str = "float32"
    # If set, there is no float64 reference, and the backends must agree within this tolerance.
    cross_backend_tolerance: float | None = None

    @property
    def name(self) -> str:
        widths = "-".join(map(str, self.widths))
        residual_suffix = f"-res{self.residual_block_count}" if self.residual_block_count else ""
        dtype_suffix = "" if self.dtype == "float32" else f"-{self.dtype}"
        return f"{widths}{residual_suffix}-{self.activation.lower()}{dtype_suffix}"

    def get_weight_shapes(self) -> list[tuple[int, int]]:
        """Returns (output_width, input_width) for each dense layer."""
        widths = (
            self.widths[:2] + self.widths[1:2] * 2 * self.residual_block_count + self.widths[2:]
        )
        return [(output_width, input_width) for input_width, output_width in pairwise(widths)]

    @property
    def flops_per_row(self) -> int:
        return sum(
            2 * output_width * input_width for output_width, input_width in self.get_weight_shapes()
        )

    def generate_parameters(self) -> list[Array]:
        """Returns each dense layer's weights and bias, then each layer norm's scale and shift."""
        rng = np.random.RandomState(0)  # RandomState's sequence is stable across NumPy versions.
        arrays = []
        for output_width, input_width in self.get_weight_shapes():
            weights = rng.randn(output_width, input_width) * (1.5 / input_width) ** 0.5
            arrays += [weights, rng.randn(output_width) * 0.1]
        for _ in range(self.residual_block_count):
            arrays += [1 + rng.randn(self.widths[1]) * 0.1, rng.randn(self.widths[1]) * 0.1]
        return [array.astype(self.dtype) for array in arrays]

    def generate_inputs(self, row_count: int) -> Array:
        x = np.random.default_rng(1).standard_normal((row_count, self.widths[0]), np.float32)
        return x.astype(self.dtype, copy=False)

    def generate_all_input_arrays(self, row_count: int) -> list[Array]:
        """Returns an array for each of the model's inputs."""
        return [self.generate_inputs(row_count)]

    def apply_layers(self, x: Any, parameters: list[Any], apply_operator: Any) -> Any:
        """The forward pass, as calls of `apply_operator(onnx_operator_name, *operands)`."""
        layer_count = len(self.get_weight_shapes())
        parameter_pairs = list(zip(parameters[::2], parameters[1::2]))
        dense_parameters = iter(parameter_pairs[:layer_count])
        if not self.residual_block_count:
            for _ in range(layer_count - 1):
                x = apply_operator(
                    self.activation, apply_operator("Gemm", x, *next(dense_parameters))
                )
            return apply_operator("Gemm", x, *next(dense_parameters))
        x = apply_operator("Gemm", x, *next(dense_parameters))
        for norm_parameters in parameter_pairs[layer_count:]:
            h = apply_operator("LayerNormalization", x, *norm_parameters)
            h = apply_operator("Gemm", h, *next(dense_parameters))
            h = apply_operator("Gemm", apply_operator(self.activation, h), *next(dense_parameters))
            x = apply_operator("Add", x, h)
        return apply_operator("Softmax", apply_operator("Gemm", x, *next(dense_parameters)))

    def write_model_without_weights(self, directory: Path) -> Path:
        """Writes the ONNX file without its external weights, and returns its path."""
        from onnx import TensorProto, helper

        nodes: list[Any] = []

        def add_node(operator: str, *operands: str) -> str:
            attributes: dict[str, Any] = {"transB": 1} if operator == "Gemm" else {}
            nodes.append(helper.make_node(operator, operands, [f"v{len(nodes)}"], **attributes))
            return f"v{len(nodes) - 1}"

        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        tensors, offset = [], 0
        for i, array in enumerate(self.generate_parameters()):
            tensor = TensorProto(name=f"p{i}", data_type=element_type, dims=array.shape)
            tensor.data_location = TensorProto.EXTERNAL
            entries = {"location": f"{self.name}.data", "offset": offset, "length": array.nbytes}
            for key, value in entries.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            offset += array.nbytes
        output_name = self.apply_layers("x", [tensor.name for tensor in tensors], add_node)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, element_type, ["rows", width])]
            for name, width in (("x", self.widths[0]), (output_name, self.widths[-1]))
        )
        graph = helper.make_graph(nodes, self.name, inputs, outputs, tensors)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        path = directory / f"{self.name}.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def write_model(self, directory: Path) -> Path:
        """Writes the ONNX file and its weights, and returns the path of the ONNX file.

        The offline bundle includes the graphs, so that its host does not need the onnx package.
        """
        bundled_path = Path(__file__).with_name("graphs") / f"{self.name}.onnx"
        path = directory / bundled_path.name
        if bundled_path.exists():
            path.write_bytes(bundled_path.read_bytes())
        else:
            self.write_model_without_weights(directory)
        weight_bytes = b"".join(array.tobytes() for array in self.generate_parameters())
        path.with_suffix(".data").write_bytes(weight_bytes)
        return path


SMALL_ROW_COUNTS = (1, 8, 64)
NETWORKS = [
    Network((8, 16, 16, 1), "Tanh", (1_000_000, *SMALL_ROW_COUNTS)),
    Network((3, 50, 50, 50, 50, 1), "Tanh", (100_000, *SMALL_ROW_COUNTS)),
    Network((32, 64, 64, 64, 4), "Relu", (262_144, *SMALL_ROW_COUNTS)),
    Network((64, 64, 10), "Gelu", (65_536, *SMALL_ROW_COUNTS), residual_block_count=4),
    Network((64, 128, 128, 128, 16), "Relu", (65_536, *SMALL_ROW_COUNTS)),
    Network((48, 512, 256, 128, 12), "Elu", (4096, *SMALL_ROW_COUNTS)),
    Network((784, 256, 128, 10), "Relu", (10_000, *SMALL_ROW_COUNTS)),
    Network((1024, 4096, 4096, 1000), "Relu", (256, 16, 1)),
]
LATENCY_ROW_COUNTS = (1, 8, 12, 16)
QUICK_LATENCY_NETWORKS = [
    Network((8, 16, 16, 1), "Tanh", LATENCY_ROW_COUNTS),
    Network((32, 64, 64, 64, 4), "Relu", LATENCY_ROW_COUNTS),
    Network((48, 512, 256, 128, 12), "Elu", LATENCY_ROW_COUNTS),
]
LATENCY_NETWORKS = [*QUICK_LATENCY_NETWORKS, Network((768, 3072, 768), "Gelu", (100, 1000))]
GPU_ROW_COUNTS = (4096, 256, 17, 1)
GPU_NETWORKS = [
    Network((8, 16, 16, 1), "Tanh", (1 << 20,)),
    Network((16, 32, 32, 32, 3), "Relu", (1 << 20,)),
    Network((3, 50, 50, 50, 50, 1), "Tanh", (1 << 20,)),
    Network((32, 64, 64, 64, 4), "Relu", (1 << 20, *GPU_ROW_COUNTS)),
    Network((64, 64, 10), "Gelu", (1 << 20,), residual_block_count=4),
    Network((64, 128, 128, 128, 16), "Relu", (1 << 20,)),
    Network((63, 256, 256, 256, 256, 4), "Relu", (1 << 18,)),
    Network((48, 512, 256, 128, 12), "Elu", (1 << 17, *GPU_ROW_COUNTS)),
    Network((784, 256, 128, 10), "Relu", (1 << 16, *GPU_ROW_COUNTS)),
    Network((768, 3072, 768), "Gelu", (8192,)),
    Network((1024, 4096, 4096, 1000), "Relu", GPU_ROW_COUNTS),
]

GPU_TRAINING_NETWORKS = [
    Network((16, 32, 32, 32, 3), "Relu", (1 << 14, 1 << 18)),
    Network((32, 64, 64, 64, 4), "Relu", (1 << 14, 1 << 18)),
    Network((64, 128, 128, 128, 16), "Relu", (1 << 14, 1 << 18)),
    Network((784, 256, 128, 10), "Relu", (128,)),
    Network((1024, 4096, 4096, 1000), "Relu", (1024,)),
]


def parse_network(name: str) -> Network:
    """Parses a name such as 20-100-100-3-tanh or 9-40-3-res2-elu.

    A name from NETWORKS returns that entry, with its row counts.
    """
    match = re.fullmatch(r"([-\d]+)(?:-res(\d+))?-([a-z]+)(?:-(float64))?", name)
    if not match:
        raise ValueError(
            f"invalid network name {name!r}: expected WIDTHS[-resN]-ACTIVATION[-float64]"
        )
    for network in NETWORKS:
        if network.name == name:
            return network
    widths_text, block_count, activation, dtype = match.groups()
    widths = tuple(map(int, widths_text.split("-")))
    return Network(widths, activation.title(), (4096,), int(block_count or 0), dtype or "float32")
