"""Paths for the C API, and the temporary files through which objects are pickled."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from ._errors import ArgumentError

FilePath = str | os.PathLike[str]
Result = TypeVar("Result")

MAIN_FILE_NAME = "model"


def encode_path(path: FilePath) -> bytes:
    encoded_path = os.fsencode(path)
    if b"\0" in encoded_path:
        raise ArgumentError(f"the path {path!r} contains a null character")
    return encoded_path


def save_to_memory(save: Callable[[bytes], None]) -> dict[str, bytes]:
    """Returns the content of each file that save(path) writes. A large model has two."""
    with TemporaryDirectory() as directory:
        save(encode_path(Path(directory, MAIN_FILE_NAME)))
        return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def load_from_memory(load: Callable[[bytes], Result], files: Mapping[str, bytes]) -> Result:
    """Returns load(path) for the result of save_to_memory."""
    with TemporaryDirectory() as directory:
        for name, content in files.items():
            Path(directory, name).write_bytes(content)
        return load(encode_path(Path(directory, MAIN_FILE_NAME)))
