"""Times a C function from the C loop of native/timer.c."""

import math
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from inference_backends import FLOAT32_TOLERANCE, BackendConfiguration, TimingSample
from native_build import load_native_library
from networks import Array

WARM_UP_SECONDS = 0.01
MIN_INTERVAL_SECONDS = 20e-6  # several hundred clock reads
MAX_INTERVAL_COUNT = 200_000


def call_or_raise(function: Any, *arguments: Any) -> None:
    """Calls a C function that returns NULL or an error message, which is raised as RuntimeError."""
    function.restype = c_char_p
    if message := function(*arguments):
        raise RuntimeError(message.decode())


@cache
def get_duration_buffer() -> Array:
    """The buffer is initialised, so that the timing loop causes no page faults."""
    return np.ones(MAX_INTERVAL_COUNT, np.int64)


@dataclass
class NativeCall:
    function: Any  # a timed_function of native/timer.c
    context: Any  # its argument
    referenced_objects: Any = None  # keeps the objects that `context` points to alive

    def time_intervals(self, calls_per_interval: int, seconds: float) -> Array:
        """Runs for `seconds`, or at least one interval, and returns each interval's seconds."""
        durations = get_duration_buffer()
        interval_count = c_size_t(len(durations))
        call_or_raise(
            load_native_library("timer.c").time_intervals,
            self.function,
            self.context,
            c_size_t(calls_per_interval),
            c_int64(round(seconds * 1e9)),
            c_void_p(durations.ctypes.data),
            byref(interval_count),
        )
        return durations[: interval_count.value] * 1e-9

    def run_once(self) -> None:
        call_or_raise(self.function, self.context)

    def take_sample(self, seconds: float) -> TimingSample:
        """Warms up, then times calls for about `seconds`.

        For calls shorter than MIN_INTERVAL_SECONDS, the median is that of intervals of many calls,
        which amortises the clock read, and half of the time is spent on timing single calls. The
        median duration of an empty interval is subtracted from every interval.
        """
        clock_overhead_seconds = float(np.median(self.time_intervals(0, 1e-4)))
        estimated_seconds = float(np.median(self.time_intervals(1, WARM_UP_SECONDS)))
        call_count = math.ceil(
            MIN_INTERVAL_SECONDS / max(estimated_seconds - clock_overhead_seconds, 1e-8)
        )
        if call_count == 1:
            intervals = single_call_seconds = self.time_intervals(1, seconds)
        else:
            intervals = self.time_intervals(call_count, seconds / 2)
            single_call_seconds = self.time_intervals(1, seconds / 2)
        median_seconds = (float(np.median(intervals)) - clock_overhead_seconds) / call_count
        return TimingSample(median_seconds, single_call_seconds - clock_overhead_seconds)

    def create_configuration(
        self, name: str, y: Array, tolerance: float | None = None
    ) -> BackendConfiguration:
        """`y` is the array that the function writes."""

        def get_output() -> Array:
            y.fill(np.nan)  # Other configurations may have written the same array.
            self.run_once()
            return y

        return BackendConfiguration(
            name,
            self.run_once,
            get_output,
            tolerance=tolerance or FLOAT32_TOLERANCE,
            take_sample=self.take_sample,
        )
