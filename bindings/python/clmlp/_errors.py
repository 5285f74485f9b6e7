"""One exception for each clmlp_status, and the check of integer arguments."""

import operator
import sys
from typing import Any, NoReturn


class Error(Exception):
    """The base of the library's exceptions."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ == __name__:  # Tracebacks then show the public name.
            cls.__module__ = "clmlp"


class ArgumentError(Error, ValueError):
    """An argument is invalid."""


class OutOfMemoryError(Error, MemoryError):
    """The host is out of memory."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class FormatError(Error, ValueError):
    """A file is corrupt, or is not a model."""


class UnsupportedError(Error):
    """The model is valid, but clmlp or the device cannot run it."""


class LimitError(Error):
    """A size exceeds a documented limit."""


class NoDeviceError(Error):
    """There is no driver, no device, or none that matches the selector."""


class OpenCLError(Error):
    """The driver or CLBlast reported a failure."""


class DivergedError(Error, ArithmeticError):
    """In training, a loss or a gradient is not finite."""


EXCEPTIONS_BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: OutOfMemoryError,
    3: FileError,
    4: FormatError,
    5: UnsupportedError,
    6: LimitError,
    7: NoDeviceError,
    8: OpenCLError,
    9: DivergedError,
}


def raise_error(status: int, message: str) -> NoReturn:
    """The extension module calls this."""
    raise EXCEPTIONS_BY_STATUS.get(status, Error)(message)


def check_integer(name: str, value: Any, minimum: int = 1, maximum: int = sys.maxsize) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}, expected an integer")
    if not minimum <= value <= maximum:
        limit = f"at least {minimum}" if value < minimum else f"at most {maximum}"
        raise ArgumentError(f"{name} is {value}, expected {limit}")
    return operator.index(value)


def check_seed(seed: Any) -> int:
    return check_integer("seed", seed, 0, 2**64 - 1)
