"""Checks that identifiers and source file names use programmers' standard vocabulary.

The word list catches only recurring everyday words and metaphors. Comments and string literals are
not checked, because ordinary English such as "at most" is correct there.
"""

import ast
import re
import shutil
import subprocess

import pytest
from support import PROJECT_ROOT

DISALLOWED_WORDS = frozenset(
    """
    folder folders wanted want got most least fewest greatest lone loose knob knobs remedy blame
    twin edition reweigh firsts origins ending endings spare inwards distant deliver pace slabs turn
    turns usual asked departure departs agree agrees contest contests contestant contestants
    learners workshop honest spied refuse refused refusal refusals obstacle allowance lasting climbs
    understands ancestry recall remember forget obtain conclude settle survey tally squashed spell
    spelt mend moderate unbias scramble
    """.split()
)

# Names from other projects' APIs, which clmlp cannot change: C's <stdint.h> and Python's Counter.
# The forget gate is the standard term for a part of an LSTM.
EXTERNAL_NAME_PATTERN = re.compile(
    r"u?int_least\d+_t|U?INT_LEAST\d+_(?:MIN|MAX)|most_common|FORGET_GATE"
)

LANGUAGE_BY_SUFFIX = {".c": "c", ".h": "c", ".cl": "c", ".py": "python", ".sh": "shell"}
MESON_FILE_NAMES = ("meson.build", "meson_options.txt", "meson.options")

# Each pattern matches a comment or a string literal. Python is parsed with the ast module instead.
SKIPPED_TOKEN_PATTERNS = {
    "c": r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    "shell": r"""(?<![^\s;])#[^\n]*|\\.|"(?:\\.|[^"\\])*"|'[^']*'""",
    "meson": r"""#[^\n]*|'''.*?'''|'(?:\\.|[^'\\\n])*'""",
}


def detect_language(path):
    """Returns the language of the file at `path`, or None if the file is not checked."""
    if path.name in MESON_FILE_NAMES:
        return "meson"
    if not path.suffix and re.match(rb"#![^\n]*\b(?:ba)?sh\b", path.read_bytes()):
        return "shell"
    return LANGUAGE_BY_SUFFIX.get(path.suffix)


def find_python_identifiers(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant):
            continue
        # Outside constants, every string field of a node is a name or a list of names.
        for _, value in ast.iter_fields(node):
            for name in value if isinstance(value, list) else [value]:
                if isinstance(name, str):
                    yield node.lineno, name


def find_identifiers(source, language):
    """Yields (line_number, identifier) for the code in `source`, without comments and strings."""
    if language == "python":
        yield from find_python_identifiers(source)
        return
    code = re.sub(
        SKIPPED_TOKEN_PATTERNS[language],
        lambda match: " " + "\n" * match[0].count("\n"),
        source,
        flags=re.DOTALL,
    )
    for line_number, line in enumerate(code.split("\n"), 1):
        for identifier in re.findall(r"\w+", line):
            yield line_number, identifier


def contains_disallowed_word(name):
    """Splits `name` at underscores, other punctuation, digits and CamelCase boundaries."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(word.lower() in DISALLOWED_WORDS for word in words)


# The public API is released, so its names cannot change.
PUBLIC_NAMES = {
    identifier
    for header in (PROJECT_ROOT / "include/clmlp").glob("*.h")
    for _, identifier in find_identifiers(header.read_text(encoding="utf-8"), "c")
}


def find_violations(root, relative_path):
    """Returns a message for each disallowed name in the path or the code of one source file."""
    path = root / relative_path
    identifiers = find_identifiers(path.read_text(encoding="utf-8"), detect_language(path))
    violations = [f"{relative_path}: file name"] if contains_disallowed_word(relative_path) else []
    return violations + [
        f"{relative_path}:{line_number}: {identifier}"
        for line_number, identifier in sorted(set(identifiers))
        if contains_disallowed_word(identifier)
        and identifier not in PUBLIC_NAMES
        and not EXTERNAL_NAME_PATTERN.fullmatch(identifier)
    ]


def list_tracked_source_files():
    if not (PROJECT_ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("listing the tracked files requires git and a git checkout")
    paths = subprocess.check_output(["git", "ls-files", "-z"], cwd=PROJECT_ROOT, text=True).split(
        "\0"
    )
    return [
        path
        for path in paths
        if (PROJECT_ROOT / path).is_file() and detect_language(PROJECT_ROOT / path)
    ]


def test_source_files_use_standard_vocabulary():
    paths = list_tracked_source_files()
    assert {".ci/run", "meson.build", "include/clmlp/clmlp.h"} <= set(paths)
    violations = [violation for path in paths for violation in find_violations(PROJECT_ROOT, path)]
    if violations:
        pytest.fail("Names with disallowed words:\n" + "\n".join(violations), pytrace=False)


@pytest.mark.parametrize(
    ("file_name", "source", "expected"),
    [
        ("a.c", "/* one\n two */\nint wanted_count;", ["a.c:3: wanted_count"]),
        ("a.h", "char quote = '\"'; int got; // \"", ["a.h:1: got"]),
        ("a.cl", "#define MOST_ROWS 8", ["a.cl:1: MOST_ROWS"]),
        ("a.py", "class GPUContestant: pass", ["a.py:1: GPUContestant"]),
        ("a.py", "def run(folder):\n    print(f'{x.got2}')", ["a.py:1: folder", "a.py:2: got2"]),
        ("a.sh", "[ $# = 0 ] || want=${1#-}", ["a.sh:1: want"]),
        ("script", "#!/bin/sh\n# it's\nturns='1'", ["script:3: turns"]),
        ("meson.build", "knobs = ['#']", ["meson.build:1: knobs"]),
        ("loop_turns.c", "", ["loop_turns.c: file name"]),
    ],
)
def test_disallowed_names_are_reported(file_name, source, expected, tmp_path):
    (tmp_path / file_name).write_text(source)
    assert find_violations(tmp_path, file_name) == expected


@pytest.mark.parametrize(
    ("file_name", "source"),
    [
        ("a.c", '/* at most */ puts("got \\" want"); // at least'),
        ("a.c", "int clone, pending, workspace; return almost;"),
        ("a.c", "options.cache_folder = NULL; uint_least8_t byte;"),
        ("a.py", '"""At most."""\nprint(f"got {count}")  # at least'),
        ("a.sh", "echo 'at most' \"got $count\" # at least"),
        ("meson.build", "message('at most', '''\ngot''') # at least"),
    ],
)
def test_comments_strings_substrings_and_exempt_names_are_accepted(file_name, source, tmp_path):
    (tmp_path / file_name).write_text(source)
    assert find_violations(tmp_path, file_name) == []
