"""Networks with embeddings, scikit-learn preprocessing or int8 weights, for the latency suite."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from networks import Array, Network

# One quantisation step that rounds the other way changes the outputs by this much.
INT8_TOLERANCE = 0.15
CALIBRATION_ROW_COUNT = 4096
EMBEDDING_WIDTH = 16


@dataclass(frozen=True)
class QuantizedNetwork(Network):
    """Quantised by ONNX Runtime's tools. `scheme` is qdq or dynamic."""

    scheme: str = "qdq"
    cross_backend_tolerance: float | None = INT8_TOLERANCE

    @property
    def name(self) -> str:
        return f"{super().name}-int8-{self.scheme}"

    def write_model(self, directory: Path) -> Path:
        from onnxruntime import quantization

        logging.disable(logging.WARNING)
        source_path = Network(self.widths, self.activation, ()).write_model(directory)
        path = directory / f"{self.name}.onnx"
        batches = iter([{"x": self.generate_inputs(CALIBRATION_ROW_COUNT)}])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        # Without reduce_range, ONNX Runtime's AVX2 kernels saturate.
        options = {"weight_type": quantization.QuantType.QInt8, "reduce_range": True}
        if self.scheme == "dynamic":
            quantization.quantize_dynamic(source_path, path, **options)
        else:
            quantization.quantize_static(
                source_path, path, reader, activation_type=quantization.QuantType.QUInt8, **options
            )
        return path


class OnnxGraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def add_constant(self, array: Array) -> str:
        from onnx import numpy_helper

        self.initializers.append(numpy_helper.from_array(array, f"p{len(self.initializers)}"))
        return str(self.initializers[-1].name)

    def add_node(self, operator: str, *operands: str | Array, **attributes: Any) -> str:
        from onnx import helper

        inputs = [x if isinstance(x, str) else self.add_constant(x) for x in operands]
        attributes |= {"transB": 1} if operator == "Gemm" else {}
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return f"v{len(self.nodes) - 1}"


@dataclass(frozen=True)
class TabularNetwork(Network):
    """An MLP on real columns and encoded categorical ones. widths[0] counts the encoded columns."""

    category_counts: tuple[int, ...] = ()
    cross_backend_tolerance: float | None = 1e-4

    def encode_inputs(self, builder: OnnxGraphBuilder) -> str:
        raise NotImplementedError

    def write_model(self, directory: Path) -> Path:
        from onnx import TensorProto, helper

        builder = OnnxGraphBuilder()
        parameters = self.generate_parameters()
        y = self.apply_layers(self.encode_inputs(builder), parameters, builder.add_node)
        inputs = [
            helper.make_tensor_value_info(
                f"x{i}", helper.np_dtype_to_tensor_dtype(x.dtype), ["rows", x.shape[1]]
            )
            for i, x in enumerate(self.generate_all_input_arrays(1))
        ]
        output = helper.make_tensor_value_info(y, TensorProto.FLOAT, ["rows", self.widths[-1]])
        graph = helper.make_graph(builder.nodes, self.name, inputs, [output], builder.initializers)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 1)]
        path = directory / f"{self.name}.onnx"
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        path.write_bytes(model.SerializeToString())
        return path


class EmbeddingNetwork(TabularNetwork):
    """One table for each column of an int64 input, as PyTorch exports it."""

    @property
    def name(self) -> str:
        return f"embedding-{super().name}"

    def generate_all_input_arrays(self, row_count: int) -> list[Array]:
        rng = np.random.default_rng(1)
        numeric_column_count = self.widths[0] - EMBEDDING_WIDTH * len(self.category_counts)
        indices = rng.integers(self.category_counts, size=(row_count, len(self.category_counts)))
        return [indices, rng.standard_normal((row_count, numeric_column_count), np.float32)]

    def encode_inputs(self, builder: OnnxGraphBuilder) -> str:
        rng = np.random.default_rng(2)
        embeddings = [
            builder.add_node(
                "Gather",
                rng.standard_normal((count, EMBEDDING_WIDTH), np.float32),
                builder.add_node("Gather", "x0", np.array(i), axis=1),
            )
            for i, count in enumerate(self.category_counts)
        ]
        return builder.add_node("Concat", *embeddings, "x1", axis=1)


class OneHotNetwork(TabularNetwork):
    """A ColumnTransformer as skl2onnx writes it. Categories alternate as integers and strings."""

    @property
    def name(self) -> str:
        return f"one-hot-{super().name}"

    def list_categories(self) -> list[Array]:
        return [
            np.array([f"category {k}" for k in range(count)], object)
            if i % 2
            else np.arange(count) * 10
            for i, count in enumerate(self.category_counts)
        ]

    def generate_all_input_arrays(self, row_count: int) -> list[Array]:
        rng = np.random.default_rng(1)
        numeric_column_count = self.widths[0] - sum(self.category_counts)
        return [rng.choice(categories, (row_count, 1)) for categories in self.list_categories()] + [
            rng.standard_normal((row_count, 1), np.float32) for _ in range(numeric_column_count)
        ]

    def encode_inputs(self, builder: OnnxGraphBuilder) -> str:
        columns = []
        for i, categories in enumerate(self.list_categories()):
            attribute = {"cats_strings" if i % 2 else "cats_int64s": categories.tolist()}
            encoded = builder.add_node(
                "OneHotEncoder", f"x{i}", domain="ai.onnx.ml", zeros=1, **attribute
            )
            columns.append(builder.add_node("Reshape", encoded, np.array([-1, len(categories)])))
        names = [f"x{i}" for i in range(len(columns), len(self.generate_all_input_arrays(1)))]
        scaled = builder.add_node(
            "Scaler",
            builder.add_node("Concat", *names, axis=1),
            domain="ai.onnx.ml",
            offset=[0.1] * len(names),
            scale=[1.2] * len(names),
        )
        return builder.add_node("Concat", scaled, *columns, axis=1)


STATICALLY_QUANTIZED_NETWORKS = [
    QuantizedNetwork((784, 256, 128, 10), "Relu", (1, 16, 10_000)),
    QuantizedNetwork((1024, 4096, 4096, 1000), "Relu", (1, 16, 256)),
]
TABULAR_AND_INT8_NETWORKS = [
    EmbeddingNetwork(
        (141, 64, 32, 1),
        "Relu",
        (1, 100_000),
        category_counts=(100_000, 20_000, 5000, 1000, 300, 50, 12, 4),
    ),
    OneHotNetwork((86, 100, 1), "Relu", (1, 100_000), category_counts=(7, 50, 3, 20)),
    *STATICALLY_QUANTIZED_NETWORKS,
    *(replace(network, scheme="dynamic") for network in STATICALLY_QUANTIZED_NETWORKS),
]
