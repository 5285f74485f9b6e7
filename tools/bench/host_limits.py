"""Measures the host's peak FMA throughput, without OpenCL."""

import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_size_t

from inference_backends import CORE_COUNT
from native_build import load_native_library

ITERATION_COUNT = 20_000_000
SAMPLE_COUNT = 9


def measure_host_peak_gflops() -> float:
    """Returns the float32 GFLOP/s of all cores together, as the maximum of SAMPLE_COUNT samples."""
    run_multiply_adds = load_native_library("fma_peak.c", "-ffp-contract=fast").run_multiply_adds
    run_multiply_adds.argtypes, run_multiply_adds.restype = [c_size_t], c_size_t
    rates = []
    with ThreadPoolExecutor(CORE_COUNT) as executor:
        for _ in range(SAMPLE_COUNT):
            start_time = time.perf_counter()
            flop_count: int = sum(executor.map(run_multiply_adds, [ITERATION_COUNT] * CORE_COUNT))
            rates.append(flop_count / (time.perf_counter() - start_time))
    return max(rates) * 1e-9
