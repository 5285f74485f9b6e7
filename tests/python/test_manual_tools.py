"""Runs the manual's scripts in a copy of the checkout, with reduced workloads for the slow ones."""

import os
import shutil
import subprocess

import pytest
from manual import is_clmlp_command, read_code_blocks
from support import PROJECT_ROOT

pytestmark = pytest.mark.long

# A command gets the arguments of the first prefix that it matches. They are appended, so they
# override options that the command already has.
EXTRA_ARGUMENTS_BY_PREFIX = {
    "meson test -C build injection": "",
    "meson test -C build": "injection",
    "tools/bench.sh --chart": "8-16-16-1-tanh --rows 8 --turns 1",
    "tools/bench.sh --contest latency": "8-16-16-1-tanh --rows 1 --turns 1",
    "tools/bench.sh": "--rows 8 --turns 1",
    ".venv/bin/python tools/bench/sweep.py": "--seeds 100 101",
    "tools/bench/python.sh": "--rounds 1 --fit-rounds 1 --epochs 1",
    "tools/drivers/differential.sh": "1",
    "clmlp-bundle/run clmlp selftest": "--route matvec",
    "clmlp-bundle/run tests": "api",
    # The bundle's default suite needs a GPU.
    "clmlp-bundle/run bench": "--contest sweep --rows 8 --turns 1",
}
# These scripts are skipped, because they would run the test suite recursively.
TEST_RUNNER_SCRIPTS = ("tools/test.sh", ".ci/run")


def reduce_workload(command):
    prefix = next(filter(command.startswith, EXTRA_ARGUMENTS_BY_PREFIX), None)
    extra_arguments = EXTRA_ARGUMENTS_BY_PREFIX.get(prefix, "")
    return f"{command} {extra_arguments}".replace("fuzz.sh 600", "fuzz.sh 1")


def run_shell_command(command, directory):
    search_path = f"{PROJECT_ROOT / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "CLMLP_CACHE": str(directory / "cache")}
    print(f"$ {command}", flush=True)
    subprocess.run(command, shell=True, cwd=directory, env=environment, check=True)


@pytest.fixture(scope="module")
def checkout_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    ignore_patterns = shutil.ignore_patterns(".git", ".venv", "build", "build-*")
    shutil.copytree(PROJECT_ROOT, directory, ignore=ignore_patterns, dirs_exist_ok=True)
    # Link the directories of downloaded packages, so that they are not downloaded again.
    for name in (".venv", "build-drivers"):
        (PROJECT_ROOT / name).mkdir(exist_ok=True)
        (directory / name).symlink_to(PROJECT_ROOT / name)
    run_shell_command("meson setup build && meson compile -C build", directory)
    return directory


SCRIPT_BLOCKS = [
    [
        line
        for line in block
        if not is_clmlp_command(line) and not line.startswith(TEST_RUNNER_SCRIPTS)
    ]
    for block in read_code_blocks("sh")
]


@pytest.mark.parametrize(
    "commands", [block for block in SCRIPT_BLOCKS if block], ids=lambda commands: commands[0]
)
def test_scripts_succeed(commands, checkout_directory):
    for command in commands:
        run_shell_command(reduce_workload(command), checkout_directory)
