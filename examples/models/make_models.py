"""Generates the example models and CSV files in this directory. Requires torch and onnx."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

OUTPUT_DIRECTORY = Path(__file__).parent
ARM_LABELS = ["alpha", "beta", "gamma"]
Layer = tuple[Any, Any, str | None]  # weights, bias and activation


def write_model(name: str, layers: list[Layer], labels: list[str] | None = None) -> None:
    nodes, tensors, x = [], [], "x"
    for number, (weights, bias, activation) in enumerate(layers, 1):
        arrays = {f"fc{number}.weight": weights, f"fc{number}.bias": bias}
        arrays = {key: value for key, value in arrays.items() if value is not None}
        tensors += [
            numpy_helper.from_array(np.array(value, np.float32), key)
            for key, value in arrays.items()
        ]
        nodes.append(
            helper.make_node("Gemm", [x, *arrays], [f"z{number}"], f"fc{number}", transB=1)
        )
        if activation:
            nodes.append(helper.make_node(activation, [f"z{number}"], [f"h{number}"]))
        x = nodes[-1].output[0]
    y = nodes[-1].output[0] = "probability" if labels else "y"
    outputs = [helper.make_tensor_value_info(y, TensorProto.FLOAT, ["rows", len(layers[-1][0])])]
    if labels:
        tensors.append(numpy_helper.from_array(np.array(labels, object), "labels"))
        nodes.append(helper.make_node("ArgMax", [y], ["best"], axis=1, keepdims=0))
        nodes.append(helper.make_node("Gather", ["labels", "best"], ["arm"]))
        outputs.insert(0, helper.make_tensor_value_info("arm", TensorProto.STRING, ["rows"]))
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 2])]
    graph = helper.make_graph(nodes, name, inputs, outputs, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, OUTPUT_DIRECTORY / f"{name}.onnx")


def generate_spirals(point_count: int, seed: int) -> tuple[Any, Any]:
    """Returns the points, shaped [point_count, 2], and the index of each point's spiral arm."""
    rng = np.random.default_rng(seed)
    arm_indices = np.arange(point_count) % len(ARM_LABELS)
    radius = rng.uniform(0.12, 1, point_count)
    noise = rng.normal(0, 0.16, point_count)
    angle = 2 * np.pi * (arm_indices / len(ARM_LABELS) + 0.9 * radius) + noise
    return radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1), arm_indices


def train_spiral_classifier() -> list[Layer]:
    torch.manual_seed(0)
    points, arm_indices = generate_spirals(3000, seed=0)
    x, y = torch.tensor(points, dtype=torch.float32), torch.tensor(arm_indices)
    dense_layers = [torch.nn.Linear(*shape) for shape in ((2, 16), (16, 16), (16, 8), (8, 3))]
    modules: list[torch.nn.Module] = [
        module for layer in dense_layers for module in (layer, torch.nn.Tanh())
    ]
    net = torch.nn.Sequential(*modules[:-1])
    optimiser = torch.optim.Adam(net.parameters(), 0.01, weight_decay=3e-4)
    for _ in range(3000):
        optimiser.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(net(x), y))
        optimiser.step()
    return [
        (layer.weight.detach().numpy(), layer.bias.detach().numpy(), activation)
        for layer, activation in zip(dense_layers, ["Tanh", "Tanh", "Tanh", "Softmax"])
    ]


def main() -> None:
    for suffix, activation in (("", "Relu"), ("-linear", None)):
        write_model(
            f"two-layers{suffix}",
            [([[1, -1], [0.5, 0.5]], None, activation), ([[1, 1]], None, None)],
        )
        write_model(
            f"xor{suffix}", [([[1, 1], [1, 1]], [0, -1], activation), ([[1, -2]], None, None)]
        )
    (OUTPUT_DIRECTORY / "xor.csv").write_text("a,b,xor\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    write_model("spirals", train_spiral_classifier(), ARM_LABELS)
    lines = [
        f"{x:.4f},{y:.4f},{ARM_LABELS[arm_index]}\n"
        for (x, y), arm_index in zip(*generate_spirals(300, seed=1))
    ]
    (OUTPUT_DIRECTORY / "spirals.csv").write_text("x,y,arm\n" + "".join(lines))


if __name__ == "__main__":
    main()
