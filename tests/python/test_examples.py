import re
import subprocess

from support import BUILD_DIRECTORY, PROJECT_ROOT, run_clmlp

XOR_MODEL = PROJECT_ROOT / "examples/models/xor.onnx"
EXPECTED_OUTPUT = "0 0: 0\n0 1: 10\n1 0: 10\n1 1: 0\n"


def test_between_kernels_example():
    assert (
        subprocess.check_output(
            [BUILD_DIRECTORY / "examples/between-kernels", XOR_MODEL], text=True
        )
        == EXPECTED_OUTPUT
    )


def test_inside_kernel_example():
    assert (
        subprocess.check_output([BUILD_DIRECTORY / "examples/inside-kernel", XOR_MODEL], text=True)
        == EXPECTED_OUTPUT
    )


def test_emit_writes_source_and_weights(tmp_path):
    assert (
        "void network(const float input0[2], float output0[1]);"
        in run_clmlp("emit", XOR_MODEL).stdout
    )
    run_clmlp(
        "emit", XOR_MODEL, "--name", "f", "-o", tmp_path / "f.cl", "--weights", tmp_path / "f.bin"
    )
    assert "output0[1], __global const float *packed);" in (tmp_path / "f.cl").read_text()
    assert b"\0\0\0\xc0" in (tmp_path / "f.bin").read_bytes()  # -2


def test_man_page_has_every_command_and_option():
    page = (PROJECT_ROOT / "docs/clmlp.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  (\w+)", run_clmlp("--help").stdout, re.M)
    assert len(commands) > 8
    for command in commands:
        assert re.search(rf"^\.BI? {command}\b", page, re.M)
        for option in re.findall(r"^  (--[\w-]+)", run_clmlp(command, "--help").stdout, re.M):
            assert option in page
