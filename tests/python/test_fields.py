"""The train command's encodings, SIREN, freezing and checkpoints, judged by ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support import assert_close, run_model_on_arrays, run_onnxruntime, run_train

IMAGE_SIZE = 32
PIXEL_COORDINATES = np.float32(np.indices((IMAGE_SIZE, IMAGE_SIZE)).reshape(2, -1).T[:, ::-1] + 100)
# A chirp, whose finest period is four pixels.
TARGET_IMAGE = np.float32(
    0.5 + 0.5 * np.cos(np.square(PIXEL_COORDINATES - 100).sum(1, keepdims=True) / 40)
)


def read_initializers(path):
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


@pytest.mark.parametrize(
    "options",
    [
        "--encoding hash-grid --rate 0.01",
        "--encoding fourier:4 --rate 0.01",
        "--activation sine:30 --rate 0.002",
    ],
)
def test_neural_field_fits_an_image(options, tmp_path):
    run_train(
        tmp_path,
        PIXEL_COORDINATES,
        TARGET_IMAGE,
        "--hidden",
        "64,64",
        "--epochs",
        150,
        *options.split(),
    )
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    prediction = run_onnxruntime(tmp_path / "m.onnx", [PIXEL_COORDINATES])[0]
    assert -10 * np.log10(np.square(prediction - TARGET_IMAGE).mean()) > 35
    points = np.float32(np.random.default_rng(0).uniform(95, 140, (50, 2)))
    assert_close(
        run_model_on_arrays(tmp_path / "m.onnx", [points], tmp_path)[0],
        run_onnxruntime(tmp_path / "m.onnx", [points])[0],
    )


def test_fine_tuning_keeps_fourier_and_frozen_weights(tmp_path):
    options = "--hidden 64,64 --encoding fourier:4 --epochs 1".split()
    run_train(tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, *options)
    original_initializers = read_initializers((tmp_path / "m.onnx").rename(tmp_path / "first.onnx"))
    weight_names = [name for name in original_initializers if name.endswith((".weight", ".bias"))]
    assert weight_names[0].startswith("fourier") and len(weight_names) == 7
    options = "--from", tmp_path / "first.onnx", "--freeze", weight_names[1], "--validation", 0
    run_train(tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, *options)
    trained_initializers = read_initializers(tmp_path / "m.onnx")
    changed_names = [
        name
        for name in original_initializers
        if (original_initializers[name] != trained_initializers[name]).any()
    ]
    assert changed_names == weight_names[2:]


def test_checkpoint_continues_only_the_same_fit(tmp_path):
    options = "--hidden", "64,64", "--encoding", "hash-grid", "--checkpoint", tmp_path / "state"
    assert "Epoch 1:" in run_train(tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, *options).stdout
    expected = (tmp_path / "m.onnx").read_bytes()
    (tmp_path / "m.onnx").unlink()
    assert "Epoch" not in run_train(tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, *options).stdout
    assert (tmp_path / "m.onnx").read_bytes() == expected
    process = run_train(
        tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, *options, "--rate", 0.1, expected_status=1
    )
    assert "other examples or options" in process.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--activation=tanh:2", "only leaky_relu, elu and sine"),
        ("--activation=sine:fast", "after its colon"),
        ("--encoding=hash-grid:1.5", "positive integer"),
        ("--encoding=spherical-harmonics", "need 3 columns"),
    ],
)
def test_invalid_architecture_is_rejected(option, message, tmp_path):
    process = run_train(
        tmp_path, PIXEL_COORDINATES, TARGET_IMAGE, "--hidden", 4, option, expected_status=2
    )
    assert message in process.stderr
