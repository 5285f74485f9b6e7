"""Compares the Python package with ONNX Runtime's Python API, the C API and scikit-learn."""

import argparse
import os
import statistics
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import clmlp
import numpy as np
import onnxruntime
from fashion_mnist import read_split
from inference_backends import CORE_COUNT, FLOAT32_TOLERANCE, BenchmarkCase
from latency_backends import configure_clmlp_timed_from_c
from latency_options import LatencyOptions
from networks import Array, parse_network
from runner import compute_expected_output, get_verification_row_stride, take_sample
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

SINGLE_ROW_NETWORK = "32-64-64-64-4-relu"
LARGE_BATCH_NETWORKS = ("8-16-16-1-tanh", SINGLE_ROW_NETWORK, "784-256-128-10-relu")
SAMPLE_SECONDS = 0.1
MIN_INTERVAL_SECONDS = 1e-3

Sampler = Callable[[], float]  # returns the seconds per call


def create_sampler(call: Callable[[], Any]) -> Sampler:
    """A sample is the median over intervals that are long enough to amortise the clock."""
    timer = timeit.Timer(call)
    seconds = min(timer.repeat(3, 1))
    call_count = max(round(MIN_INTERVAL_SECONDS / seconds), 1)
    interval_count = max(round(SAMPLE_SECONDS / (seconds * call_count)), 3)
    return lambda: statistics.median(timer.repeat(interval_count, call_count)) / call_count


def measure_interleaved(samplers: dict[str, Sampler], round_count: int) -> dict[str, Array]:
    rounds = [[sampler() for sampler in samplers.values()] for _ in range(round_count)]
    return dict(zip(samplers, np.transpose(rounds)))


def print_timings(title: str, timings: dict[str, Array], unit: str) -> None:
    """Each ratio is the median over the rounds of a time divided by the first entry's."""
    print(f"\n{title}")
    scale = {"s": 1, "ms": 1e3, "µs": 1e6}[unit]
    reference = next(iter(timings.values()))
    for name, seconds in timings.items():
        lower, median, upper = np.percentile(seconds * scale, [25, 50, 75])
        relative_deviation, ratio = (upper - lower) / 2 / median, np.median(seconds / reference)
        print(
            f"  {name:36}{median:9.2f} {unit} ±{relative_deviation:4.0%}{ratio:8.2f}x", flush=True
        )


def check_output(case: BenchmarkCase, output: Array) -> None:
    actual, expected = output[:: get_verification_row_stride(case)], compute_expected_output(case)
    np.testing.assert_allclose(actual, expected, FLOAT32_TOLERANCE, FLOAT32_TOLERANCE, False)


def compare_one_row(case: BenchmarkCase, round_count: int) -> None:
    x, model = case.network.generate_inputs(1), clmlp.load(case.model_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # One row is too small to share, and idle threads would spin.
    session = onnxruntime.InferenceSession(case.model_path, options, ["CPUExecutionProvider"])
    names, y = [model.outputs[0].name], np.full_like(model(x), np.nan)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(names[0], "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    for output in model(x), session.run(names, {"x": x})[0], y:
        check_output(case, output)
    samplers = {
        "clmlp": create_sampler(lambda: model(x)),
        "ONNX Runtime, run": create_sampler(lambda: session.run(names, {"x": x})),
        "ONNX Runtime, arrays bound once": create_sampler(
            lambda: session.run_with_iobinding(binding)
        ),
    }
    print_timings(f"{case.network.name}, 1 row", measure_interleaved(samplers, round_count), "µs")


def compare_large_batch(case: BenchmarkCase, round_count: int) -> None:
    x = case.network.generate_inputs(case.row_count)
    model = clmlp.load(case.model_path, device=case.latency_options.device_selector)
    model.prepare(case.row_count, case.row_count)
    c_api_configuration = next(configure_clmlp_timed_from_c(case))
    for output in model(x), c_api_configuration.get_output():
        check_output(case, output)
    samplers = {
        "C API": lambda: take_sample(c_api_configuration, SAMPLE_SECONDS).seconds,
        "Python": create_sampler(lambda: model(x)),
    }
    title = f"{case.network.name}, {case.row_count:,} rows, on {c_api_configuration.name}"
    print_timings(title, measure_interleaved(samplers, round_count), "ms")


def compare_training(dtype: str, epoch_count: int, round_count: int) -> None:
    """scikit-learn trains in `dtype`, and clmlp always in float32.

    Round r uses the seed r. The first fit includes the driver's start and any compilation.
    """
    (x, y), (test_x, test_y) = (
        (images.astype(dtype) / 255, labels)
        for images, labels in map(read_split, ("train", "t10k"))
    )
    warnings.simplefilter("ignore", ConvergenceWarning)
    estimator_classes = {"clmlp": clmlp.MLPClassifier, "scikit-learn": MLPClassifier}
    accuracies: dict[str, list[float]] = {name: [] for name in estimator_classes}

    def time_fit(name: str) -> float:
        seed = len(accuracies[name])
        estimator = estimator_classes[name]((256, 128), max_iter=epoch_count, random_state=seed)
        start_time = time.perf_counter()
        estimator.fit(x, y)
        seconds = time.perf_counter() - start_time
        assert estimator.n_iter_ == epoch_count
        accuracies[name].append(estimator.score(test_x, test_y))
        return seconds

    timings = measure_interleaved(
        {name: partial(time_fit, name) for name in accuracies}, round_count
    )
    print_timings(f"Fashion-MNIST in {dtype}, 784-256-128-10, {epoch_count} epochs", timings, "s")
    for name, values in accuracies.items():
        fits = (f"{value:.2%} in {seconds:.1f} s" for value, seconds in zip(values, timings[name]))
        print(f"  Test accuracy of {name}: {', '.join(fits)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libclmlp.so")
    parser.add_argument("--only", choices=("row", "batch", "fit"))
    parser.add_argument("--device", default="host", help="for the large batches")
    parser.add_argument("--rounds", type=int, default=15, help="of inference")
    parser.add_argument("--fit-rounds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()
    os.environ.setdefault("CLMLP_HOST_THREADS", str(CORE_COUNT))
    with tempfile.TemporaryDirectory() as directory:

        def create_case(name: str, row_count: int = 0) -> BenchmarkCase:
            network = parse_network(name)
            return BenchmarkCase(
                arguments.library,
                network,
                network.write_model(Path(directory)),
                row_count or network.row_counts[0],
                latency_options=LatencyOptions(device_selector=arguments.device),
            )

        if arguments.only in (None, "row"):
            compare_one_row(create_case(SINGLE_ROW_NETWORK, 1), arguments.rounds)
        if arguments.only in (None, "batch"):
            for name in LARGE_BATCH_NETWORKS:
                compare_large_batch(create_case(name), arguments.rounds)
    if arguments.only in (None, "fit"):
        for dtype in "float32", "float64":
            compare_training(dtype, arguments.epochs, arguments.fit_rounds)


if __name__ == "__main__":
    main()
