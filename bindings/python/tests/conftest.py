"""Imports the package from the build directory, and shares the helpers of the command's tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[3] / "tests/python"))
from support import BUILD_DIRECTORY, GraphBuilder  # noqa: E402

PACKAGE_PARENT_DIRECTORY = str(BUILD_DIRECTORY / "bindings/python")
sys.path.insert(0, PACKAGE_PARENT_DIRECTORY)
os.environ.setdefault("CLMLP_CACHE", "off")


@pytest.fixture
def dense_model_path(tmp_path):
    """A model from 'x0' of width 5 to 'y' of width 3."""
    g = GraphBuilder()
    hidden = g.Tanh(g.add_dense(g.add_input("rows", 5), 5, 8))
    return g.save(tmp_path / "dense.onnx", g.Identity(g.add_dense(hidden, 8, 3), output_name="y"))


@pytest.fixture
def multi_port_model_path(tmp_path):
    """A model of sum = a + b and difference = a - b, all of width 2, with an unused input."""
    g = GraphBuilder()
    a, _, b = (g.add_input("rows", 2, name=name) for name in ("a", "unused", "b"))
    outputs = g.Add(a, b, output_name="sum"), g.Sub(a, b, output_name="difference")
    return g.save(tmp_path / "two.onnx", *outputs)


@pytest.fixture
def random_output_model_path(tmp_path):
    g = GraphBuilder()
    x = g.add_input("rows", 4)
    return g.save(tmp_path / "sampler.onnx", g.Add(x, g.RandomNormalLike(x)))


@pytest.fixture
def run_script(tmp_path):
    """Returns a function that runs Python source in a new process, which must succeed."""

    def run_source(source, *arguments, environment=os.environ):
        script_path = tmp_path / "script.py"
        script_path.write_text(source)
        process = subprocess.run(
            [sys.executable, script_path, *arguments],
            cwd=tmp_path,
            env=environment | {"PYTHONPATH": PACKAGE_PARENT_DIRECTORY},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert process.returncode == 0, process.stderr
        return process

    return run_source
