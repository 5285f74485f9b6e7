"""Lists and opens devices."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Literal

from . import _native
from ._errors import NoDeviceError, check_integer

Selector = str | int | None


@dataclass(frozen=True)
class DeviceInfo:
    selector: str  # the value of the `device` option that selects this device
    name: str
    platform: str
    version: str
    driver: str
    kind: Literal["gpu", "cpu", "other"]
    compute_unit_count: int
    memory_bytes: int
    has_float64: bool
    is_usable: bool


def list_devices() -> list[DeviceInfo]:
    """Returns the OpenCL devices, if there are any, followed by the host."""
    try:
        descriptions = _native.list_devices()
    except NoDeviceError:
        descriptions = ()
    host_description = _native.describe_device(open_device("host"))
    return [DeviceInfo(**fields) for fields in (*descriptions, host_description)]


# A device owns the compiled programs and the threads, so all models share it.
open_shared_device = cache(_native.open_device)


def open_device(selector: Selector, thread_count: int | None = None) -> object:
    return open_shared_device(
        os.environ.get("CLMLP_DEVICE", "") if selector is None else str(selector),
        0 if thread_count is None else check_integer("thread_count", thread_count),
    )
