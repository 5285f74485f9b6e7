"""The train command, and run --jacobian."""

import re
import signal
import subprocess
from functools import partial
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import (
    CLMLP_EXECUTABLE,
    PROJECT_ROOT,
    GraphBuilder,
    assert_close,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
    run_onnxruntime,
    run_train,
    write_dataset,
)

REFERENCE_DIRECTORY = PROJECT_ROOT / "tests/models/steps"
PYTORCH_REFERENCE = np.load(REFERENCE_DIRECTORY / "steps.npz")
XOR_INPUTS = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
# Most tests use this architecture, so the driver can reuse the compiled kernels.
SMALL_MODEL_OPTIONS = "--hidden 8 --activation tanh --loss cross-entropy --rate 0.05".split()


def predict_with_onnxruntime(directory, x):
    onnx.checker.check_model(directory / "m.onnx", full_check=True)
    return run_onnxruntime(directory / "m.onnx", [x])[0]


def generate_spirals(row_count, seed):
    angle = np.sqrt(np.random.default_rng(seed).uniform(0.01, 1, row_count)) * 4 * np.pi
    spiral_index = np.arange(row_count) % 2
    x = (
        np.stack([np.cos(angle + spiral_index * np.pi), np.sin(angle + spiral_index * np.pi)], 1)
        * angle[:, None]
    )
    return np.float32(x + 1000), spiral_index


@pytest.mark.parametrize("case", [name[:-2] for name in PYTORCH_REFERENCE if name.endswith("/y")])
def test_ten_steps_match_pytorch(case, tmp_path):
    loss, optimiser, *options = case.split()
    options += ["--loss", loss, "--optimiser", optimiser, "--epochs", 10, "--route", "fused"]
    process = run_train(
        tmp_path,
        PYTORCH_REFERENCE["x"],
        PYTORCH_REFERENCE[f"{case}/y"],
        "--from",
        REFERENCE_DIRECTORY / "model.onnx",
        *options,
    )
    assert "Training 243 weights" in process.stdout
    actual = {
        t.name: onnx.numpy_helper.to_array(t)
        for t in onnx.load(tmp_path / "m.onnx").graph.initializer
    }
    for name in (f"{layer}.{kind}" for layer in (0, 2, 3, 5) for kind in ("weight", "bias")):
        np.testing.assert_allclose(
            actual[name], PYTORCH_REFERENCE[f"{case}/{name}"], 0, 1e-4, False
        )


@pytest.mark.parametrize("activation", ["tanh", "identity"])
def test_xor_needs_an_activation(activation, tmp_path):
    options = (*SMALL_MODEL_OPTIONS, "--epochs", 200, "--activation", activation)
    process = run_train(tmp_path, XOR_INPUTS, np.int64([0, 1, 1, 0]), *options)
    loss = float(re.findall(r"Epoch 200: loss (\S+)", process.stdout)[0])
    assert loss < 0.01 if activation == "tanh" else loss > 0.69
    predictions = predict_with_onnxruntime(tmp_path, XOR_INPUTS).tolist()
    assert (predictions == [0, 1, 1, 0]) == (activation == "tanh")


def test_two_spirals_far_from_the_origin(tmp_path):
    options = "--hidden 64,64 --loss binary-cross-entropy --epochs 150 --rate 0.02 --route fused"
    run_train(
        tmp_path, *generate_spirals(1000, 0), *options.split(), "--curve", tmp_path / "loss.svg"
    )
    x, spiral_index = generate_spirals(500, 1)
    assert np.mean(predict_with_onnxruntime(tmp_path, x) == spiral_index) > 0.98
    polylines = ElementTree.parse(tmp_path / "loss.svg").findall("{*}polyline")
    assert [len(line.get("points").split()) for line in polylines] == [150, 150]


def test_regression_output_is_in_target_units(tmp_path):
    y = np.float32([[5000, 0.001], [7000, 0.002], [7000, 0.003], [5000, 0.005]])
    run_train(tmp_path, XOR_INPUTS, y, *SMALL_MODEL_OPTIONS, "--loss", "mse", "--epochs", 400)
    np.testing.assert_allclose(
        predict_with_onnxruntime(tmp_path, XOR_INPUTS), y, 0.01, equal_nan=False
    )


@pytest.mark.parametrize(
    ("input_offset", "target_offset", "file_format"),
    [(1.7e9, 0, "csv"), (1.7e12, -3e10, "npy"), (0, 1.7e9, "csv")],
)
def test_large_offsets_are_not_rounded(input_offset, target_offset, file_format, tmp_path):
    t = np.arange(40.0)[:, None]
    x, y = np.hstack([input_offset + t, t % 2]), target_offset + t / 4 + t % 2
    file_contents = [np.int64(x), y]
    if file_format == "csv":
        file_contents = [
            "".join(",".join(map(str, row)) + "\n" for row in a.tolist()) for a in (x, y)
        ]
    # ONNX Runtime has no float64 Elu, so this also checks that the layers stay float32.
    options = ("--columns", "1-", "--columns", "1", "--epochs", 300)
    run_train(
        tmp_path, *file_contents, *options, "--hidden", 8, "--activation", "elu", "--rate", 0.05
    )
    x = x if input_offset else np.float32(x)
    (actual,) = run_model_on_arrays(tmp_path / "m.onnx", [x], tmp_path)
    for predictions in (actual, predict_with_onnxruntime(tmp_path, x)):
        np.testing.assert_allclose(predictions, y, 0, 0.4, equal_nan=False)
    run_train(tmp_path, x, y + 1, "--from", tmp_path / "m.onnx", "--rate", 0.01, *options)
    np.testing.assert_allclose(predict_with_onnxruntime(tmp_path, x), y + 1, 0, 0.4, False)


def test_explicit_float32_reports_the_rounding(tmp_path):
    x = np.float64(XOR_INPUTS) + [0, 1.7e9]
    process = run_train(
        tmp_path, x, np.arange(4) % 2, *SMALL_MODEL_OPTIONS, "--precision", "float32"
    )
    assert "rounds column 2 to multiples of 128" in process.stderr
    assert "input: float32" in run_clmlp("info", tmp_path / "m.onnx").stdout


TEXT_LABELS = ["same side", "other, 2", "other, 2", "same side"]


@pytest.mark.parametrize(
    "y, expected_labels",
    [
        ('same side\n"other, 2"\n"other, 2"\nsame side\n', TEXT_LABELS),
        (
            "\ufeffkind\r\nclass 1\r\nclass 2\r\nclass 2\r\nclass 1",
            [f"class {i}" for i in (1, 2, 2, 1)],
        ),
        (",kind\n0,a\n1,b\n2,b\n3,a\n", list("abba")),
        ("label\n7\n-1.0\n-1\n7.000e+00\n", [7, -1, -1, 7]),
        (np.array(["é", "猫", "猫", "é"]), ["é", "猫", "猫", "é"]),
        (
            np.int64([123456789, 123456788, 123456788, 123456789]),
            [123456789, 123456788, 123456788, 123456789],
        ),
        (np.eye(2)[[0, 1, 1, 0]], [0, 1, 1, 0]),
        ("dog,cat\nTrue,False\nFalse,True\nFalse,True\nTrue,False\n", ["dog", "cat", "cat", "dog"]),
        ("a|b\na|c\na|c\na|b\n", ["a|b", "a|c", "a|c", "a|b"]),
        ('"1,000"\n1\n1\n"1,000"\n', ["1,000", "1", "1", "1,000"]),
    ],
)
def test_label_file_formats(y, expected_labels, tmp_path):
    run_train(tmp_path, XOR_INPUTS, y, *SMALL_MODEL_OPTIONS, "--epochs", 100)
    assert predict_with_onnxruntime(tmp_path, XOR_INPUTS).tolist() == expected_labels


@pytest.mark.parametrize(
    ("label", "expected_message"),
    [("Cat", "differ only in letter case"), ("cat.", "'cat.' occurs only in row 3,")],
)
def test_likely_misspelled_label_is_reported(label, expected_message, tmp_path):
    y = f"cat\ndog\n{label}\n" + "cat\n" * 18 + "dog\n" * 19
    process = run_train(tmp_path, generate_spirals(40, 0)[0], y, *SMALL_MODEL_OPTIONS)
    assert expected_message in process.stderr


def test_single_table_training_then_fine_tuning_by_label(tmp_path):
    table = "a;b;kind\n0;0;no\n0;1;yes\n1;0;yes\n1;1;no\n"
    column_options = ("--columns", "a,b", "--columns", "kind")
    run_train(tmp_path, table, table, *column_options, *SMALL_MODEL_OPTIONS, "--epochs", 100)
    fine_tuning_options = ("--from", tmp_path / "m.onnx", "--epochs", 300, "--rate", 0.05)
    process = run_train(
        tmp_path, XOR_INPUTS, "no\nno\nno\nmaybe", *fine_tuning_options, expected_status=1
    )
    assert "'maybe' is not one" in process.stderr
    run_train(tmp_path, XOR_INPUTS, "yes,no\n1,0\n1,0\n1,0\n0,1", *fine_tuning_options)
    assert predict_with_onnxruntime(tmp_path, XOR_INPUTS).tolist() == ["yes", "yes", "yes", "no"]


@pytest.mark.parametrize(
    "x, y, options, expected_summary",
    [
        (",,a,b\n7,1,0,0\n7,2,0,1\n8,1,1,0\n8,2,1,1\n", np.arange(4) % 2, (), "Inputs: 2 (a, b)"),
        ("Unnamed: 0,a,b\n9,0,0\n3,0,1\n4,1,0\n1,1,1\n", np.arange(4) % 2, (), "Inputs: 2 (a, b)"),
        (
            XOR_INPUTS,
            "os\nOS 10\nOS 11\nOS 10\nOS 11\n",
            ("--columns", "1-", "--columns", "os"),
            "Classes: 2 (OS 10, OS 11)",
        ),
        (XOR_INPUTS, np.arange(4) % 2, ("--columns", "1-", "--columns", "1"), "Classes: 2 (0, 1)"),
    ],
)
def test_dataset_summary_is_printed(x, y, options, expected_summary, tmp_path):
    assert expected_summary in run_train(tmp_path, x, y, *SMALL_MODEL_OPTIONS, *options).stdout


def test_seed_determines_the_model(tmp_path):
    models = []
    options = (*SMALL_MODEL_OPTIONS, "--batch", 4, "--validation", 0.1)
    for seed in (1, 1, 2):
        run_train(tmp_path, *generate_spirals(40, 0), *options, "--seed", seed)
        models.append((tmp_path / "m.onnx").read_bytes())
    assert models[0] == models[1] != models[2]


def test_early_stopping_saves_the_best_epoch(tmp_path):
    x, y = generate_spirals(40, 0)[0], np.random.default_rng(0).integers(2, size=40)
    options = (*SMALL_MODEL_OPTIONS, "--batch", 4, "--validation", 0.2, "--schedule", "constant")
    output = run_train(tmp_path, x, y, *options, "--epochs", 500, "--patience", 5).stdout
    last_epoch, best_epoch = map(
        int, re.findall(r"early in epoch (\d+)\n.* from epoch (\d+)", output)[0]
    )
    assert last_epoch == best_epoch + 5
    early_stopped_model = (tmp_path / "m.onnx").read_bytes()
    run_train(tmp_path, x, y, *options, "--epochs", best_epoch)
    assert (tmp_path / "m.onnx").read_bytes() == early_stopped_model


def test_interrupt_saves_the_trained_model(tmp_path):
    paths = write_dataset(tmp_path, XOR_INPUTS, np.int64([0, 1, 1, 0]))
    options = (*SMALL_MODEL_OPTIONS, "--epochs", 10**9)
    arguments = [CLMLP_EXECUTABLE, "train", *paths, "-o", tmp_path / "m.onnx", *options]
    # SIGINT is inherited as ignored if pytest runs as a background job.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        list(map(str, arguments)), stdout=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        next(line for line in process.stdout if re.match(r"Epoch \d{3}", line))
        process.send_signal(signal.SIGINT)
        assert "Interrupted in epoch" in process.communicate(timeout=60)[0]
    assert process.returncode == 0
    assert predict_with_onnxruntime(tmp_path, XOR_INPUTS).tolist() == [0, 1, 1, 0]


def test_divergence_preserves_output_file(tmp_path):
    (tmp_path / "m.onnx").write_text("earlier")
    options = SMALL_MODEL_OPTIONS + "--loss mse --optimiser sgd --rate 1e6 --epochs 50".split()
    message = run_train(tmp_path, XOR_INPUTS, XOR_INPUTS, *options, expected_status=1).stderr
    assert re.search(r"at step \d+ .* Lower the learning rate", message)
    assert (tmp_path / "m.onnx").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    "y, options, expected_status, expected_message",
    [
        ("a\nb\na\n", SMALL_MODEL_OPTIONS, 1, "Y has 3 rows, but"),
        ("0\n1\n1\n0\n1\n", SMALL_MODEL_OPTIONS, 1, "Y has 5 rows, but"),
        ("a\na\na\na\n", SMALL_MODEL_OPTIONS, 1, "Y has 1 distinct label"),
        (np.float32([0, 1, np.nan, 1]), SMALL_MODEL_OPTIONS, 1, "row 3 has no label"),
        (np.float32([0, 1, np.inf, 1]), ("--hidden", 2), 1, "row 3, value 1 is inf"),
        ("a\nb\nNA\na\n", SMALL_MODEL_OPTIONS, 1, "line 3, column 1: the cell is 'NA'"),
        ("kind\na\n\nb\na\nb\n", SMALL_MODEL_OPTIONS, 1, "line 3, column 1: the cell is empty"),
        ("a\n#NV\nb\na\n", SMALL_MODEL_OPTIONS, 1, "line 2, column 1: the cell is '#NV'"),
        ("y\n1\n\n2\n3\n4\n", ("--hidden", 2), 1, "line 3, column 1: the cell is empty"),
        ("y,z\n,\n1,2\n3,4\n5,6\n7,8\n", ("--hidden", 2), 1, "line 2, column 1: the cell is empty"),
        ("y,z\n\n1,2\n3,NA\n5,6\n7,8\n", ("--hidden", 2), 1, "line 4, column 2: the cell is 'NA'"),
        ("y,z\n1,2\n3,nan\n5,6\n7,8\n", ("--hidden", 2), 1, "line 3, column 2: the cell is 'nan'"),
        ("price\n10,25\n11,5\n9,75\n3,1\n", ("--hidden", 2), 1, "--decimal ,"),
        ('"y"\n"1" 2.5\n"2" 3.5\n"3" 1.5\n"4" 0.5\n', ("--hidden", 2), 1, "--columns 2-"),
        ("id,y\n1,2.5\n2,3.5\n3,1.5\n4,0.5\n5,1\n", ("--hidden", 2), 1, "looks like a row index"),
        (np.ones((4, 2)), SMALL_MODEL_OPTIONS, 1, "neither a single label"),
        ("a\nb\na\nb\n", ("--hidden", 2), 1, "--loss cross-entropy"),
        (XOR_INPUTS, (), 2, "--hidden"),
        (XOR_INPUTS, ("--hidden", "8,,3"), 2, "list of widths"),
        (XOR_INPUTS, ("--hidden", 2, "--rate", "fast"), 2, "--rate must be a non-negative number"),
        (XOR_INPUTS, ("--hidden", 2, "--loss", "l2"), 2, "one of mse"),
        (XOR_INPUTS, ("--hidden", 2, "--curve", "/nowhere/loss.svg"), 1, "/nowhere"),
    ],
)
def test_invalid_data_and_options_are_rejected(
    y, options, expected_status, expected_message, tmp_path
):
    process = run_train(tmp_path, XOR_INPUTS, y, *options, expected_status=expected_status)
    assert expected_message in process.stderr
    assert not (tmp_path / "m.onnx").exists()


def test_jacobian_is_rows_by_outputs_by_inputs(tmp_path):
    g = GraphBuilder()
    w = g.draw_normal(3, 5)
    model = g.save(tmp_path / "m.onnx", g.Tanh(g.MatMul(g.add_input("rows", 3), w)))
    (x,) = g.generate_inputs(4)
    (actual,) = run_model_on_arrays(model, [x], tmp_path, "--jacobian")
    assert_close(actual, (1 - np.tanh(x @ w) ** 2)[:, :, None] * w.T)


def test_labels_have_no_jacobian():
    model = PROJECT_ROOT / "examples/models/spirals.onnx"
    assert "no derivative" in run_expecting_error(
        "run", model, "-", "--jacobian", "--output", "arm"
    )
