"""Runs the Python examples of docs/python.md as one program."""

import re
import shutil

from support import PROJECT_ROOT


def test_examples_print_what_their_comments_state(run_script, tmp_path):
    shutil.copytree(PROJECT_ROOT / "examples/models", tmp_path, dirs_exist_ok=True)
    page = (PROJECT_ROOT / "docs/python.md").read_text()
    source = "".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))
    expected_lines = re.findall(r"^print\(.*  # (.*)", source, re.M)
    assert expected_lines and run_script(source).stdout.splitlines() == expected_lines
