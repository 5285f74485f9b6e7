"""The command on a machine that lacks a driver, the ICD loader or CLBlast."""

import os
import subprocess

import pytest
from support import (
    BUILD_DIRECTORY,
    CLMLP_EXECUTABLE,
    PROJECT_ROOT,
    get_environment_without_opencl_driver,
    run_clmlp,
    run_expecting_error,
)

MODEL_PATH = PROJECT_ROOT / "examples/models/two-layers.onnx"


def shadow_library(name, directory):
    """The dynamic linker stops at the first file of that name, which is not a library."""
    (directory / name).touch()
    return get_environment_without_opencl_driver(directory) | {"LD_LIBRARY_PATH": str(directory)}


@pytest.fixture(params=["driver", "loader"])
def environment(request, tmp_path):
    if request.param == "loader":
        return shadow_library("libOpenCL.so.1", tmp_path)
    return get_environment_without_opencl_driver(tmp_path)


@pytest.mark.parametrize("path", [BUILD_DIRECTORY / "src/libclmlp.so", CLMLP_EXECUTABLE], ids=str)
def test_binary_needs_neither_opencl_nor_clblast(path):
    dynamic_section = subprocess.check_output(["readelf", "-d", path], text=True)
    assert "libc.so" in dynamic_section
    assert "libOpenCL" not in dynamic_section and "libclblast" not in dynamic_section


def test_inference_and_derivatives_run_on_the_host(environment):
    assert run_clmlp("run", MODEL_PATH, "-", stdin=b"1,2\n", env=environment).stdout == "1.5\n"
    jacobian = run_clmlp("run", MODEL_PATH, "-", "--jacobian", stdin=b"1,2\n", env=environment)
    assert jacobian.stdout == "0.5,0.5\n"
    run_clmlp("trace", MODEL_PATH, "-", "--check", stdin=b"1,2\n", env=environment)
    assert "65,536 rows: 1 stage on host" in run_clmlp("info", MODEL_PATH, env=environment).stdout
    assert "Device: host" in run_clmlp("bench", MODEL_PATH, env=environment).stdout
    assert " 0 failed" in run_clmlp("selftest", env=environment).stdout


def test_commands_that_require_a_device_report_the_missing_package(environment, tmp_path):
    data_path = tmp_path / "data.csv"
    data_path.write_text("x,y\n" + "".join(f"{i / 3},{i / 7}\n" for i in range(20)))
    for arguments in (
        ["train", data_path, data_path, "--hidden", "4", "-o", tmp_path / "model.onnx"],
        ["run", MODEL_PATH, "-", "--device", "cpu"],
        ["devices"],
    ):
        assert "apt install pocl-opencl-icd" in run_expecting_error(*arguments, env=environment)


def test_kernels_run_without_clblast(tmp_path):
    (tmp_path / "libclblast.so.1").touch()
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    arguments = ["run", MODEL_PATH, "-", "--device", "0"]
    assert run_clmlp(*arguments, stdin=b"1,2\n", env=environment).stdout == "1.5\n"
    message = run_expecting_error(*arguments, "--route", "clblast", env=environment)
    assert "apt install libclblast1" in message


def test_small_workload_loads_no_driver():
    environment = {k: v for k, v in os.environ.items() if k != "CLMLP_DEVICE"}
    environment["LD_DEBUG"] = "libs"
    for options, loads_driver in (([], False), (["--device", "0"], True)):
        process = run_clmlp(
            "run", MODEL_PATH, "-", *options, stdin=b"1,2\n" * 50000, env=environment
        )
        assert ("libOpenCL" in process.stderr) == loads_driver
