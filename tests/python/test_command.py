"""Argument parsing, exit statuses, streaming, and atomic replacement of the -o file."""

import os
import pty
import resource
import shlex
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from support import (
    BUILD_DIRECTORY,
    CLMLP_EXECUTABLE,
    EXPORTED_MODEL_DIRECTORY,
    PROJECT_ROOT,
    GraphBuilder,
    measure_peak_megabytes,
    run_clmlp,
    run_expecting_error,
    run_model_on_arrays,
)

SPIRALS_MODEL = PROJECT_ROOT / "examples/models/spirals.onnx"
TWO_INPUT_CASE_DIRECTORY = EXPORTED_MODEL_DIRECTORY / "two-input-critic-legacy17"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Usage"),
        (["unknown"], "'unknown' is not a command"),
        (["run", SPIRALS_MODEL], "too few"),
        (["info", SPIRALS_MODEL, SPIRALS_MODEL], "too many"),
        (["run", SPIRALS_MODEL, "-", "--frobnicate"], "--frobnicate is not an option"),
        (["run", SPIRALS_MODEL, "-", "--check"], "run does not accept --check"),
        (["run", SPIRALS_MODEL, "-", "--device"], "--device requires a value"),
        (["run", SPIRALS_MODEL, "-", "--route", "unknown"], "'unknown'"),
        (["run", SPIRALS_MODEL, "-", "--output", "z"], "arm, probability"),
        (["run", SPIRALS_MODEL, "-", "-o", "y.onnx"], ".npy or .csv"),
        (
            ["run", TWO_INPUT_CASE_DIRECTORY / "model.onnx", "-", "a.npy", "b.npy"],
            "3 INPUT files given",
        ),
        (["bench", SPIRALS_MODEL, "--rows", "-1"], "--rows"),
        (["collapse", SPIRALS_MODEL], "-o must name a .onnx file"),
    ],
)
def test_usage_errors_exit_with_status_2(arguments, expected_message):
    assert expected_message in run_expecting_error(*arguments, expected_status=2, stdin=b"1,2\n")


def test_help_and_version():
    assert "selftest" in run_clmlp("--help").stdout
    assert "--columns" in run_clmlp("run", "--help").stdout
    assert run_clmlp("--version").stdout.startswith("clmlp 0.")


def test_device_listing_and_selection_errors():
    assert run_clmlp("devices").stdout.count("(selected)") == 1
    assert "'nonexistent'" in run_expecting_error("info", SPIRALS_MODEL, "--device", "nonexistent")


def test_library_exports_only_public_symbols():
    nm_output = subprocess.check_output(
        ["nm", "-D", "--defined-only", BUILD_DIRECTORY / "src/libclmlp.so"]
    )
    names = [line.split()[-1] for line in nm_output.decode().splitlines()]
    headers = "".join(path.read_text() for path in (PROJECT_ROOT / "include/clmlp").iterdir())
    assert "clmlp_net_run" in names
    assert [name for name in names if not name.startswith("clmlp_") or name not in headers] == []


def test_inputs_must_have_equal_row_counts(tmp_path):
    arrays = [np.load(TWO_INPUT_CASE_DIRECTORY / f"input_{i}.npy")[: 7 - i] for i in range(2)]
    message = run_model_on_arrays(
        TWO_INPUT_CASE_DIRECTORY / "model.onnx", arrays, tmp_path, expected_status=1
    )
    assert "x1.npy ends after 6 rows" in message


def start_run_blocked_on_stdin(model, output_path):
    """Returns a process that has written some output, and is blocked on standard input."""
    process = subprocess.Popen(
        [CLMLP_EXECUTABLE, "run", model, "-", "-o", output_path],
        stdin=subprocess.PIPE,
        # SIGINT is inherited as ignored if pytest runs as a background job.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdin.write(b"1,2,3\n" * 500_000)
    process.stdin.flush()
    deadline = time.monotonic() + 120
    while not any(path.stat().st_size for path in output_path.parent.glob("*.tmp")):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("failure_mode", ["invalid row", "full disk", "SIGINT", "SIGTERM"])
def test_failed_run_preserves_output_file_and_removes_temporaries(
    failure_mode, suffix, make_identity_model, tmp_path
):
    model = make_identity_model(3)
    output_path = tmp_path / f"y{suffix}"
    rows = b"1,2,3\n" * 500_000
    run_clmlp("run", model, "-", "-o", output_path, stdin=rows[:600])
    original_contents = output_path.read_bytes()
    if failure_mode == "invalid row":
        run_expecting_error("run", model, "-", "-o", output_path, stdin=rows + b"1,2,x\n")
    elif failure_mode == "full disk":

        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))

        assert "cannot write" in run_expecting_error(
            "run", model, "-", "-o", output_path, stdin=rows, preexec_fn=limit_file_size
        )
    else:
        with start_run_blocked_on_stdin(model, output_path) as process:
            process.send_signal(signal.Signals[failure_mode])
            assert process.wait(60) == -signal.Signals[failure_mode]
    assert output_path.read_bytes() == original_contents
    assert sorted(tmp_path.iterdir()) == [model, output_path]


@pytest.mark.parametrize("is_killed_by_signal", [False, True], ids=["full disk", "killed"])
@pytest.mark.parametrize("command", ["collapse", "plot", "emit"])
def test_other_failed_commands_preserve_output_file(command, is_killed_by_signal, tmp_path):
    output_path = tmp_path / {"collapse": "y.onnx", "plot": "y.svg", "emit": "y.cl"}[command]
    output_path.write_text("old")

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed_by_signal else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    expected_status = -signal.SIGXFSZ if is_killed_by_signal else 1
    run_clmlp(
        command,
        TWO_INPUT_CASE_DIRECTORY / "model.onnx",
        "-o",
        output_path,
        expected_status=expected_status,
        preexec_fn=limit_file_size,
    )
    assert output_path.read_text() == "old"
    assert is_killed_by_signal or list(tmp_path.iterdir()) == [output_path]


def test_replaced_output_keeps_its_permissions(make_identity_model, tmp_path):
    path = tmp_path / "y.csv"
    path.write_text("old")
    path.chmod(0o600)
    run_clmlp("run", make_identity_model(3), "-", "-o", path, stdin=b"1.5,2,3\n")
    assert path.read_text() == "1.5,2,3\n" and path.stat().st_mode & 0o777 == 0o600


def read_directory(directory):
    return {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir()}


TRAINING_ARGUMENTS = "train data.csv data.csv --hidden 2 -o"


@pytest.mark.parametrize("create_link", [os.symlink, os.link], ids=["symbolic", "hard"])
@pytest.mark.parametrize(
    ("command", "link_name", "target"),
    [
        ("run m.onnx data.csv -o ./data.csv", "other", "data.csv"),
        ("run m.onnx data.csv -o y.csv", "y.csv", "data.csv"),
        ("run m.onnx x.csv -o data.csv", "x.csv", "data.csv"),
        ("run m.onnx - -o y.csv < data.csv", "y.csv", "data.csv"),
        ("run m.onnx data.csv >> y.csv", "y.csv", "data.csv"),
        ("run m.onnx data.csv -o y.npy", "y_1.npy", "data.csv"),
        ("run m.onnx data.csv -o y.csv", "y.csv", "m.onnx"),
        ("run m.onnx data.csv -o y.npy", "y_1.npy", "y_0.npy"),
        ("plot m.onnx --points data.csv -o p.svg", "p.svg", "data.csv"),
        ("emit m.onnx --weights weights.bin", "other", "data.csv"),
        ("collapse m.onnx -o c.onnx", "c.onnx", "weights.bin"),
        (f"{TRAINING_ARGUMENTS} t.onnx", "t.onnx", "data.csv"),
        (f"{TRAINING_ARGUMENTS} t.onnx --curve c.svg", "c.svg", "data.csv"),
        (f"{TRAINING_ARGUMENTS} m.onnx --curve c.svg", "c.svg", "m.onnx"),
    ],
)
def test_output_may_not_be_an_input_or_another_output(
    command, link_name, target, create_link, tmp_path
):
    model = onnx.load(SPIRALS_MODEL)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    (tmp_path / "data.csv").write_text("1,2\n")
    (tmp_path / "y_0.npy").write_text("old")
    create_link(tmp_path / target, tmp_path / link_name)
    original_contents = read_directory(tmp_path)
    process = subprocess.run(
        f"{shlex.quote(str(CLMLP_EXECUTABLE))} {command}",
        shell=True,
        cwd=tmp_path,
        capture_output=True,
    )
    assert process.returncode == 2 and b"the same file" in process.stderr
    assert read_directory(tmp_path) == original_contents


def test_collapse_in_place_may_not_lose_an_output(tmp_path):
    g = GraphBuilder()
    y = g.add_dense(g.add_input("rows", 2), 2, 2)
    model = g.save(tmp_path / "m.onnx", y, g.Det(y))
    assert "would be lost" in run_expecting_error("collapse", model, "-o", model, expected_status=2)
    assert len(onnx.load(model).graph.output) == 2


@pytest.mark.parametrize("has_previous_file", [False, True])
@pytest.mark.parametrize("failing_output_index", [0, 1])
def test_outputs_are_replaced_together(failing_output_index, has_previous_file, tmp_path):
    """One path becomes a directory during the run, so only its rename fails."""
    g = GraphBuilder()
    x = g.add_input("rows", 3)
    model = g.save(tmp_path / "m.onnx", g.Flatten(x), g.Flatten(x))
    if has_previous_file:
        (tmp_path / f"y_{1 - failing_output_index}.npy").write_text("old")
    expected_contents = read_directory(tmp_path) | {f"y_{failing_output_index}.npy": False}
    with start_run_blocked_on_stdin(model, tmp_path / "y.npy") as process:
        (tmp_path / f"y_{failing_output_index}.npy").mkdir()
    assert process.returncode == 1
    assert read_directory(tmp_path) == expected_contents


@pytest.mark.parametrize("failing_output_name", ["m.onnx", "c.svg"])
def test_model_and_loss_curve_are_replaced_together(failing_output_name, tmp_path):
    os.mkfifo(tmp_path / "x")
    (tmp_path / "y").write_text("a\nb\n")
    for name in ("m.onnx", "c.svg"):
        (tmp_path / name).write_text("old")
    command = "train x y --hidden 8 --activation tanh --loss cross-entropy -o m.onnx --curve c.svg"
    # The command opens X after it has checked the output paths.
    with (
        subprocess.Popen([CLMLP_EXECUTABLE, *command.split()], cwd=tmp_path) as process,
        (tmp_path / "x").open("w") as pipe,
    ):
        (tmp_path / failing_output_name).unlink()
        (tmp_path / failing_output_name).mkdir()
        expected_contents = read_directory(tmp_path)
        pipe.write("1,2\n4,3\n")
    assert process.returncode == 1
    assert read_directory(tmp_path) == expected_contents


def test_write_error_on_standard_output_is_reported(make_identity_model):
    with open("/dev/full", "w") as full_device:
        arguments = [CLMLP_EXECUTABLE, "run", make_identity_model(3), "-"]
        process = subprocess.run(
            arguments, input=b"1,2,3\n", stdout=full_device, stderr=subprocess.PIPE
        )
    assert process.returncode == 1 and b"No space" in process.stderr


@pytest.mark.memory
@pytest.mark.parametrize("input_format", ["csv", "C", "F"])
def test_peak_memory_is_independent_of_row_count(input_format, make_identity_model, tmp_path):
    model, path = make_identity_model(3), tmp_path / "x"
    peak_megabytes = []
    for row_count in (1_000_000, 1_000_000, 8_000_000):  # The first run compiles.
        with path.open("wb") as file:
            if input_format == "csv":
                file.write(b"1.5,2.25,-3\n" * row_count)
            else:
                np.save(file, np.ones((row_count, 3), np.float32, input_format))
        peak_megabytes.append(measure_peak_megabytes("run", model, path, "-o", tmp_path / "y.npy"))
    assert peak_megabytes[2] < peak_megabytes[1] + 8


def test_progress_shows_only_on_a_terminal(make_identity_model, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1_000_000, 3), np.float32))
    arguments = ["run", make_identity_model(3), tmp_path / "x.npy", "-o", tmp_path / "y.npy"]
    assert run_clmlp(*arguments).stderr == ""
    master_fd, slave_fd = pty.openpty()
    subprocess.run([CLMLP_EXECUTABLE, *arguments], stderr=slave_fd, check=True)
    terminal_output = os.read(master_fd, 65536)
    assert b"[####" in terminal_output and b" rows" in terminal_output
    assert terminal_output.endswith(b"\r\x1b[K")
    os.close(master_fd)
    os.close(slave_fd)


def test_clblast_build_log_stays_out_of_the_data():
    process = run_clmlp(
        *("run", SPIRALS_MODEL, "-", "--route", "clblast"),
        stdin=b"1,0\n",
        expected_status=1,
        env={**os.environ, "CLBLAST_BUILD_OPTIONS": "-DXgemm=1"},
    )
    assert process.stdout == ""
    assert "OpenCL compiler error" in process.stderr
