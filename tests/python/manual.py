"""Extracts code blocks from the Markdown documentation."""

import re

from support import PROJECT_ROOT

MANUAL_PAGE_PATHS = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]


def read_code_blocks(language):
    """Returns the lines of each code block in `language`, without comments."""
    pages = "".join(page.read_text() for page in MANUAL_PAGE_PATHS)
    blocks = re.findall(rf"^```{language}\n(.*?)^```", pages, re.M | re.S)
    return [[line.split("#")[0].strip() for line in block.splitlines()] for block in blocks]


def is_clmlp_command(line):
    return line.startswith(("clmlp ", "build/clmlp "))
