"""The emitted source inside an application that treats warnings as errors."""

import re
import subprocess

import pytest
from support import EXPORTED_MODEL_DIRECTORY, run_clmlp, write_identity_model

CLANG_COMMAND = (
    "clang -x cl -cl-std=CL1.2 -Xclang -finclude-default-header -O2 -S -emit-llvm -o - "
    "-Wall -Wextra -Wpedantic -Werror -"
)


def append_calling_kernel(source):
    """The kernel has an unused parameter if the macro EXTRA_PARAMETER declares one."""
    parameters = re.search(r"void network\((.*)\);", source)[1]
    arrays = re.findall(r"(const )?(\w+) (\w+)\[(\d+)\]", parameters)
    lines = [f"__kernel void call(__global {arrays[0][1]} *data EXTRA_PARAMETER) {{"]
    lines += [f"{element} {name}[{width}] = {{*data}};" for _, element, name, width in arrays]
    arguments = [name for _, _, name, _ in arrays] + ["data"] * ("__global" in parameters)
    lines.append(f"network({', '.join(arguments)});")
    lines += [f"*data += {name}[0];" for const, _, name, _ in arrays if not const]
    return source + "\n".join([*lines, "}\n"])


def compile_with_clang(source, target, extra_parameter=""):
    return subprocess.run(
        [*CLANG_COMMAND.split(), f"--target={target}", f"-DEXTRA_PARAMETER={extra_parameter}"],
        input=append_calling_kernel(source),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("case", "target", "options"),
    [
        ("relu-dynamo-defaults", "x86_64", []),
        ("residual-prenorm-dynamo20", "nvptx64", ["--weights", "weights.bin"]),
        ("sklearn-standardscaler-classifier", "spir64", ["--precision", "float64"]),
        ("siren-legacy17", "x86_64", ["--jacobian", "--weights", "weights.bin"]),
    ],
)
def test_source_compiles_without_warnings(case, target, options, tmp_path):
    source = run_clmlp(
        "emit", EXPORTED_MODEL_DIRECTORY / case / "model.onnx", *options, cwd=tmp_path
    ).stdout
    process = compile_with_clang(source, target)
    assert (process.returncode, process.stderr) == (0, "")


def test_warnings_stay_enabled_for_the_application(tmp_path):
    source = run_clmlp("emit", write_identity_model(tmp_path / "m.onnx", 3)).stdout
    errors = re.findall(r"error: (.*) \[", compile_with_clang(source, "x86_64", ", int n").stderr)
    assert errors == ["unused parameter 'n'"]
