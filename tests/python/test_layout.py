"""The source keeps to the structure that docs/architecture.md describes."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pytest
from support import PROJECT_ROOT

SOURCE_DIRECTORY = PROJECT_ROOT / "src"
TABLE_ROW_PATTERN = re.compile(r"^\| `src/(\w+)/` \|.*\|(.*)\|$", re.M)
DEPENDENCIES = {
    name: re.findall(r"\w+", dependencies)
    for name, dependencies in TABLE_ROW_PATTERN.findall(
        (PROJECT_ROOT / "docs/architecture.md").read_text()
    )
}
# They implement the public opencl.h on top of the runtime and the trainer.
INTEROP_SOURCE_PATHS = set(SOURCE_DIRECTORY.glob("backend/opencl/*interop.c"))
OPENCL_NAME_PATTERN = re.compile(
    r"\b(?:cl[A-Z]\w+|cl_\w+|CL_\w+)\b|[<\"]\w+/(?:cl|opencl)\.h|opencl/\w+\.h"
)
COMMENT_PATTERN = re.compile(r"/\*.*?\*/", re.S)


def list_c_files(directory):
    return sorted(directory.rglob("*.[ch]"))


def list_includes(path):
    return re.findall(r'#include "(.*)"', path.read_text())


def find_transitive_dependencies(name):
    return {name}.union(*map(find_transitive_dependencies, DEPENDENCIES[name]))


@pytest.mark.parametrize("name", sorted(p.name for p in SOURCE_DIRECTORY.iterdir() if p.is_dir()))
def test_directory_includes_only_its_dependencies(name):
    paths = set(list_c_files(SOURCE_DIRECTORY / name)) - INTEROP_SOURCE_PATHS
    included = {h.split("/")[0] for path in paths for h in list_includes(path) if "/" in h}
    assert included - {"cl"} <= find_transitive_dependencies(name)


def uses_opencl(source):
    return bool(OPENCL_NAME_PATTERN.search(COMMENT_PATTERN.sub("", source)))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("clFinish(queue);", True),
        ("CL_CALL(err, clFinish, queue);", True),
        ("ENQUEUE_COMMAND(err, clEnqueueCopyBuffer, queue);", True),
        ("cl_mem buffer;", True),
        ("#include <CL/cl.h>", True),
        ('#include "backend/opencl/status.h"', True),
        ("/* clFinish */ clmlp_queue_finish(queue, err);", False),
    ],
)
def test_each_use_of_opencl_is_detected(source, expected):
    assert uses_opencl(source) == expected


def test_opencl_is_confined_to_its_backend_and_the_clblast_family():
    directories = {
        path.parent.relative_to(SOURCE_DIRECTORY).as_posix()
        for path in list_c_files(SOURCE_DIRECTORY)
        if uses_opencl(path.read_text())
    }
    assert directories == {"backend/opencl", "kernels/clblast"}


def test_only_the_registry_and_training_include_kernel_family_headers():
    families = re.findall(
        r"'(\w+)'", (SOURCE_DIRECTORY / "kernels/meson.build").read_text().split("\n\n")[0]
    )
    assert len(families) >= 5
    for path in list_c_files(SOURCE_DIRECTORY):
        for header in list_includes(path):
            family = header.split("/")[1] if header.startswith("kernels/") else None
            is_fused_step = (family, path.parent.name) == ("mma", "train")
            is_allowed = path.parent.name == family or is_fused_step
            assert family not in families or is_allowed, path


def sort_modules_topologically(paths, search_directories):
    """A source file and its header are one module. Raises CycleError."""
    graph = defaultdict(set)
    for path in paths:
        for header in list_includes(path):
            for directory in (path.parent, *search_directories):
                if (directory / header).exists():
                    graph[path.with_suffix("")].add((directory / header).with_suffix(""))
                    break
    return list(TopologicalSorter({k: v - {k} for k, v in graph.items()}).static_order())


def test_no_include_cycle(tmp_path):
    directories = [SOURCE_DIRECTORY, PROJECT_ROOT / "tools/cli"]
    assert sort_modules_topologically(
        [p for d in directories for p in list_c_files(d)], directories
    )
    for name, other in ("ab", "ba"):
        (tmp_path / f"{name}.h").touch()
        (tmp_path / f"{name}.c").write_text(f'#include "{other}.h"')
    with pytest.raises(CycleError):
        sort_modules_topologically(list_c_files(tmp_path), [])


def test_command_includes_only_base_headers():
    headers = {h for path in list_c_files(PROJECT_ROOT / "tools/cli") for h in list_includes(path)}
    assert {header.split("/")[0] for header in headers if (SOURCE_DIRECTORY / header).exists()} == {
        "base"
    }
