"""Runs the manual's commands. In the output of a console block, ... matches any text."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from manual import MANUAL_PAGE_PATHS, is_clmlp_command, read_code_blocks
from support import BUILD_DIRECTORY, PROJECT_ROOT, run_clmlp, write_safetensors

CONSOLE_BLOCK_PATTERN = re.compile(r"^```console\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [p for p in MANUAL_PAGE_PATHS if CONSOLE_BLOCK_PATTERN.search(p.read_text())],
    ids=lambda p: p.name,
)
def test_console_blocks_match_actual_output(page, tmp_path):
    shutil.copytree(PROJECT_ROOT / "examples/models", tmp_path, dirs_exist_ok=True)
    environment = os.environ | {"PATH": f"{BUILD_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}
    examples = "".join(CONSOLE_BLOCK_PATTERN.findall(page.read_text())).split("$ ")[1:]
    assert examples
    for example in examples:
        command, expected_output = example.split("\n", 1)
        actual_output = subprocess.check_output(
            command, shell=True, cwd=tmp_path, env=environment, text=True
        )
        pattern = ".*".join(map(re.escape, expected_output.split("...")))
        assert re.fullmatch(pattern, actual_output, re.S), f"{command}\n{actual_output}"


SHELL_LINES = [line for block in read_code_blocks("sh") for line in block]


@pytest.mark.parametrize(
    "arguments", [line.split() for line in SHELL_LINES if is_clmlp_command(line)], ids=" ".join
)
def test_shell_examples_run_on_placeholder_files(arguments, tmp_path):
    shutil.copy(PROJECT_ROOT / "examples/models/two-layers.onnx", tmp_path / "model.onnx")
    layers = {f"{name}.weight": np.eye(2) for name in ("fc1", "fc2", "head")}
    write_safetensors(tmp_path / "model.safetensors", "F64", layers)
    (tmp_path / "rows.csv").write_text("1,2\n")
    np.save(tmp_path / "x.npy", [[1.5, 2]])
    time_limit_options = ["--seconds", "1e-9"] if arguments[1] == "tune" else []
    process = run_clmlp(
        *arguments[1:], *time_limit_options, cwd=tmp_path, env=os.environ | {"CLMLP_CACHE": "cache"}
    )
    assert ("fast" if time_limit_options else "1.5") in process.stdout


def test_scripts_exist():
    scripts = [word for line in SHELL_LINES for word in line.split() if word.startswith("tools/")]
    assert scripts and [script for script in scripts if not (PROJECT_ROOT / script).exists()] == []


@pytest.mark.parametrize("page", MANUAL_PAGE_PATHS[1:], ids=lambda p: p.name)
def test_every_c_block_is_included_in_c_tests(page):
    include_count = (PROJECT_ROOT / "tests/c/manual.c").read_text().count(f'#include "{page.stem}-')
    assert page.read_text().count("```c\n") == include_count


def test_readme_program():
    assert subprocess.check_output(BUILD_DIRECTORY / "examples/readme", text=True) == "1.5\n"


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", MANUAL_PAGE_PATHS, ids=lambda p: p.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in get_anchors(target)), (path, anchor)
