"""Names and labels from a model must not inject terminal escapes or source code."""

import os
import pty
import re
import subprocess

import numpy as np
import pytest
from support import CLMLP_EXECUTABLE, GraphBuilder, run_clmlp

MALICIOUS_NAME = "*/\x1b]0;x\x07\x9b2J\rforged\nforged\x7f"


def write_model_with_malicious_names(path, operator="Relu"):
    g = GraphBuilder()
    x = g.add_input("n", 2, name="x" + MALICIOUS_NAME)
    scores = getattr(g, operator)(g.MatMul(x, np.eye(2), name=MALICIOUS_NAME), name=MALICIOUS_NAME)
    label = g.Gather(
        np.array([MALICIOUS_NAME, MALICIOUS_NAME + "2"], object),
        g.ArgMax(scores, axis=1),
        output_name=MALICIOUS_NAME,
    )
    return g.save(path, label, g.Identity(scores, output_name="y" + MALICIOUS_NAME))


def run_on_terminal(*arguments):
    master_fd, slave_fd = pty.openpty()
    subprocess.run([CLMLP_EXECUTABLE, *arguments], input=b"1,2\n", stdout=slave_fd, stderr=slave_fd)
    terminal_output = os.read(master_fd, 65536).decode()
    os.close(master_fd)
    os.close(slave_fd)
    return terminal_output.replace("\r\n", "\n")


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        ("Relu", ["info"]),
        ("Relu", ["run", "-"]),
        ("Relu", ["run", "-", "--output", "z"]),
        ("Relu", ["trace", "-"]),
        ("Relu", ["trace", "-", "--stats"]),
        (MALICIOUS_NAME, ["info"]),
    ],
)
def test_terminal_output_has_no_control_characters(operator, arguments, tmp_path):
    terminal_output = run_on_terminal(
        arguments[0],
        write_model_with_malicious_names(tmp_path / "m.onnx", operator),
        *arguments[1:],
    )
    assert "forged" in terminal_output
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f]|^forged", terminal_output, re.M)


def test_emitted_source_has_no_model_names(tmp_path):
    source = run_clmlp("emit", write_model_with_malicious_names(tmp_path / "m.onnx")).stdout
    assert "void network(" in source and "forged" not in source
