"""Runs the cases of tests/fortran, and the Fortran example. Building them needs gfortran."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support import (
    BUILD_DIRECTORY,
    GraphBuilder,
    assert_close,
    get_environment_without_opencl_driver,
    write_safetensors,
)

# tests/fortran/support.f90 has the same values.
WEIGHTS = np.array([[1, -2, 3], [-4, 5, 6]]) / 8
BIAS = np.array([1, -2]) / 8


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fortran")
    for dtype in ("float32", "float64"):
        g = GraphBuilder(dtype=dtype)
        z = g.Gemm(g.add_input("rows", 3, name="x"), WEIGHTS, BIAS, transB=1)
        g.save(directory / f"{dtype}.onnx", g.Tanh(z, output_name="y"))

    g = GraphBuilder()
    a, _, b = (g.add_input("rows", n, name=name) for name, n in (("a", 3), ("unused", 1), ("b", 3)))
    g.save(
        directory / "ports.onnx",
        g.Mul(a, b, output_name="product"),
        g.Identity([3.0, 4.0], output_name="constant"),
        g.Sub(a, b, output_name="difference"),
    )

    g = GraphBuilder()
    indices = g.add_input("rows", dtype=np.int64)
    g.save(directory / "lookup.onnx", g.Gather([[10.0], [20.0], [30.0]], indices))

    g = GraphBuilder()
    x = g.add_input("rows", 1)
    g.save(directory / "noise.onnx", g.Add(x, g.RandomNormalLike(x)))

    write_safetensors(directory / "dense.safetensors", "F64", {"fc.weight": WEIGHTS})
    (directory / "corrupt.onnx").write_text("not a model")
    return directory


def run_program(path, argument, directory, environment):
    return subprocess.run(
        [BUILD_DIRECTORY / path, argument],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def run_case(case, directory, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "CLMLP_DEVICE"} | variables
    return run_program("tests/fortran/fortran-tests", case, directory, environment)


def assert_passed(process):
    assert (process.returncode, process.stdout, process.stderr) == (0, "passed\n", "")


@pytest.mark.parametrize(
    "case",
    "float32 float64 widened narrowed loading several_ports integer_input random_state copies "
    "threads shared_net".split(),
)
def test_case_passes(case, model_directory):
    assert_passed(run_case(case, model_directory))


def test_clones_run_on_an_opencl_device(model_directory):
    assert_passed(run_case("copies", model_directory, CLMLP_DEVICE="0"))


def test_environment_selects_the_device(model_directory):
    process = run_case("float32", model_directory, CLMLP_DEVICE="no such device")
    assert process.returncode == 1 and "no such device" in process.stderr


def test_failure_without_stat_terminates_the_program(model_directory):
    process = run_case("without_stat", model_directory)
    assert (process.returncode, process.stdout) == (1, "")
    assert process.stderr.startswith("clmlp: ") and "missing.onnx" in process.stderr


@pytest.mark.parametrize("thread_count", [1, 3])
def test_grid_columns_example(thread_count, model_directory, tmp_path):
    environment = get_environment_without_opencl_driver(tmp_path) | {
        "OMP_NUM_THREADS": str(thread_count)
    }
    process = run_program("examples/grid-columns", "float32.onnx", model_directory, environment)
    assert process.returncode == 0, process.stderr
    i, j, level = np.ogrid[1:97, 1:49, 1:4]
    expected_outputs = np.tanh(np.sin(0.1 * i * level) * np.cos(0.1 * j) @ WEIGHTS.T + BIAS)
    assert_close(float(process.stdout.split(":")[1]), np.sqrt(np.mean(expected_outputs**2)), 1e-6)


def test_manual_program(model_directory, tmp_path):
    shutil.copy(model_directory / "float32.onnx", tmp_path / "model.onnx")
    shutil.copy(model_directory / "ports.onnx", tmp_path / "product.onnx")
    output = subprocess.check_output(BUILD_DIRECTORY / "tests/fortran/manual", cwd=tmp_path)
    assert_close(np.array(output.split(), float), np.tanh(WEIGHTS @ np.full(3, 0.5) + BIAS))
