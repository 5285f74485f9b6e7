"""Compiles the sources in native/ to shared libraries, which are cached in build-bench/."""

import ctypes
import hashlib
import os
import subprocess
from functools import cache
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().with_name("native")
PROJECT_DIRECTORY = SOURCE_DIRECTORY.parent.parent.parent
BUILD_DIRECTORY = PROJECT_DIRECTORY / "build-bench"
COMMON_OPTIONS = ("-O3", "-march=native", "-DNDEBUG", "-fPIC")


def get_header_directory(name: str) -> Path:
    directory = BUILD_DIRECTORY / name
    if not directory.is_dir():
        raise FileNotFoundError(f"{directory} does not exist: run tools/bench/set_up_latency.sh")
    return directory


@cache
def load_native_library(source_name: str, *options: str) -> ctypes.CDLL:
    """Compiles native/<source_name> with `options` unless it is cached, and loads it."""
    source_path = SOURCE_DIRECTORY / source_name
    compiler = os.getenv("CXX", "g++") if source_path.suffix == ".cpp" else os.getenv("CC", "gcc")
    command = [compiler, *COMMON_OPTIONS, "-shared", str(source_path), *options]
    # The predefined macros identify the compiler's version and the CPU's instruction sets.
    macros = subprocess.check_output([compiler, *COMMON_OPTIONS, "-dM", "-E", "-xc", os.devnull])
    digest = hashlib.sha256(repr(command).encode() + macros + source_path.read_bytes()).hexdigest()
    library_path = BUILD_DIRECTORY / f"{source_path.stem}-{digest[:16]}.so"
    if not library_path.exists():
        BUILD_DIRECTORY.mkdir(exist_ok=True)
        temporary_path = library_path.with_suffix(f".{os.getpid()}.tmp")
        subprocess.run([*command, "-o", str(temporary_path)], check=True)
        temporary_path.replace(library_path)
    return ctypes.CDLL(str(library_path))
