"""The optimiser's flags with a value of 0."""

import numpy as np
import pytest
from support import GraphBuilder, run_clmlp, run_onnxruntime


@pytest.mark.parametrize(("options", "expected_weight"), [([], 1.49), (["--weight-decay", 0], 1.5)])
def test_adamw_decays_weights_unless_the_flag_is_zero(options, expected_weight, tmp_path):
    """The first step multiplies the weight by 1 - rate * decay, and subtracts the rate."""
    g = GraphBuilder()
    model = g.save(tmp_path / "m.onnx", g.MatMul(g.add_input("n", 1), [[2.0]]))
    x_path, y_path, trained_path = tmp_path / "x.npy", tmp_path / "y.npy", tmp_path / "trained.onnx"
    np.save(x_path, np.float32([[1], [-1], [2], [-2]]))
    np.save(y_path, np.load(x_path) / 2)
    settings = "--optimiser adamw --rate 0.5 --schedule constant --epochs 1".split()
    run_clmlp("train", x_path, y_path, "--from", model, "-o", trained_path, *settings, *options)
    (y,) = run_onnxruntime(trained_path, [np.ones((1, 1), np.float32)])
    assert y.item() == pytest.approx(expected_weight, rel=1e-6)
