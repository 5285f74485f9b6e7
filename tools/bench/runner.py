"""Times the backends of a suite with interleaved samples.

Each backend runs in a worker process that is suspended while another is timed, so that its idle
threads use no CPU time.
"""

import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from inference_backends import BackendConfiguration, BenchmarkCase, TimingSample
from reference import compute_float64_outputs
from suites import SUITES

MAX_RUNS_PER_SAMPLE = 2000
CHECKED_ROW_COUNT = 4096
MIN_CALL_COUNT_FOR_TAIL_LATENCY = (
    2000  # with fewer calls, the 99.9th percentile is about the maximum
)


def get_verification_row_stride(case: BenchmarkCase) -> int:
    return max(case.row_count // CHECKED_ROW_COUNT, 1)


def measure_median_seconds(
    run_once: Callable[[], Any], seconds: float = BenchmarkCase.sample_seconds
) -> float:
    """Calls `run_once` for about `seconds`, and returns its median duration in seconds.

    An untimed warm-up call first wakes the thread pool and fills the caches.
    """
    run_once()
    durations: list[float] = []
    while sum(durations[-1:]) * len(durations) < seconds and len(durations) < MAX_RUNS_PER_SAMPLE:
        start_time = time.perf_counter()
        run_once()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def take_sample(configuration: BackendConfiguration, seconds: float) -> TimingSample:
    if configuration.take_sample:
        return configuration.take_sample(seconds)
    median_seconds = (
        measure_median_seconds(configuration.run_once, seconds) / configuration.timed_row_fraction
    )
    return TimingSample(median_seconds, np.empty(0))


def serve_requests(suite_name: str, backend_name: str, connection: Any) -> None:
    """The main loop of a worker process.

    For a BenchmarkCase, it selects the backend's fastest configuration and responds with its name,
    its tolerance and evenly spaced rows of its output, or with None if there is no configuration.
    For None, it responds with one TimingSample of that configuration.
    """
    fastest: BackendConfiguration | None = None
    while True:
        case = connection.recv()
        if case is not None:
            seconds = case.sample_seconds
            fastest = None  # Releases the previous case's threads and memory.
            fastest = min(
                SUITES[suite_name][backend_name](case),
                key=lambda candidate: min(
                    take_sample(candidate, seconds).seconds for _ in range(2)
                ),
                default=None,
            )
            if fastest:
                output = fastest.get_output()[:: get_verification_row_stride(case)]
                connection.send((fastest.name, fastest.tolerance, output))
            else:
                connection.send(None)
        elif fastest:
            connection.send(take_sample(fastest, seconds))


class BenchmarkWorker:
    def __init__(self, suite_name: str, backend_name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.backend_name = backend_name
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(
            target=serve_requests, args=(suite_name, backend_name, child_connection)
        )
        self.process.start()
        child_connection.close()

    def send_request(self, case: BenchmarkCase | None) -> Any:
        """Resumes the process for one request, and returns the response of serve_requests."""
        assert self.process.pid
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(case)
        response = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return response


@contextmanager
def start_workers(suite_name: str) -> Iterator[list[BenchmarkWorker]]:
    workers = [BenchmarkWorker(suite_name, backend_name) for backend_name in SUITES[suite_name]]
    try:
        yield workers
    except EOFError:
        sys.exit(f"A worker process of suite '{suite_name}' exited; its error is printed above.")
    finally:
        for worker in workers:
            worker.process.kill()


@dataclass
class BackendTiming:
    backend_name: str
    configuration_name: str
    seconds: float  # the median of the samples
    relative_deviation: float  # half the interquartile range, divided by the median
    tail_latency_seconds: (
        float | None
    )  # the 99.9th percentile of single calls, if enough were timed
    output: Any  # the checked rows
    tolerance: float


def format_microseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    decimal_count = 3 if seconds < 1e-6 else 2 if seconds < 1e-5 else 1
    return f"{seconds * 1e6:,.{decimal_count}f}"


def summarise_samples(
    backend_name: str, response: Any, samples: tuple[TimingSample, ...]
) -> BackendTiming:
    """`response` is the worker's response to the case."""
    configuration_name, tolerance, output = response
    lower_quartile, median, upper_quartile = np.percentile(
        [sample.seconds for sample in samples], [25, 50, 75]
    )
    relative_deviation = (upper_quartile - lower_quartile) / 2 / median
    call_seconds = np.concatenate([sample.single_call_seconds for sample in samples])
    has_tail_latency = len(call_seconds) >= MIN_CALL_COUNT_FOR_TAIL_LATENCY
    tail_latency_seconds = float(np.percentile(call_seconds, 99.9)) if has_tail_latency else None
    return BackendTiming(
        backend_name,
        configuration_name,
        median,
        relative_deviation,
        tail_latency_seconds,
        output,
        tolerance,
    )


def check_output(timing: BackendTiming, expected: Any) -> None:
    """Raises AssertionError if timing.output differs from `expected` or contains NaN."""
    tolerance = timing.tolerance
    np.testing.assert_allclose(
        timing.output, expected, tolerance, tolerance, equal_nan=False, err_msg=timing.backend_name
    )


def compute_expected_output(case: BenchmarkCase) -> Any:
    """Returns the checked rows of an inference case, computed in float64."""
    return compute_float64_outputs(case.network, case.row_count, get_verification_row_stride(case))


def run_interleaved_benchmark(
    workers: list[BenchmarkWorker], case: BenchmarkCase, sample_count: int
) -> list[BackendTiming]:
    """Returns a BackendTiming per worker that supports `case`.

    Raises AssertionError if an output differs from workers[0]'s.
    """
    responses = {worker: response for worker in workers if (response := worker.send_request(case))}
    rounds = [[worker.send_request(None) for worker in responses] for _ in range(sample_count)]
    timings = [
        summarise_samples(worker.backend_name, response, samples)
        for (worker, response), samples in zip(responses.items(), zip(*rounds))
    ]
    for timing in timings[1:]:
        check_output(timing, timings[0].output)
    return timings


def find_fastest_baseline(timings: list[BackendTiming]) -> BackendTiming | None:
    """timings[0] must be clmlp's."""
    baselines = [timing for timing in timings[1:] if not timing.backend_name.startswith("(")]
    return min(baselines, key=lambda timing: timing.seconds, default=None)
