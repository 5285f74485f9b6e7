"""Times seeded random networks on 1 to 1,000,000 rows, and reports performance cliffs."""

import argparse
import math
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inference_backends import BenchmarkCase
from latency_options import (
    LATENCY_SAMPLE_SECONDS,
    LATENCY_SUITE,
    add_latency_arguments,
    get_latency_options,
)
from networks import Network, parse_network
from runner import (
    check_output,
    compute_expected_output,
    find_fastest_baseline,
    format_microseconds,
    run_interleaved_benchmark,
    start_workers,
)
from suites import RANDOM_NETWORKS_SUITE

ACTIVATIONS = ("Relu", "Tanh", "Gelu", "Relu", "Sigmoid", "Elu", "Softplus", "Sin", "Mish")
ROW_COUNTS = (1, 2, 4, 8, 9, 16, 17, 33, 100, 1000, 10_000, 100_000, 1_000_000)
MAX_FLOPS_PER_RUN = 10**10
SAMPLE_COUNT = 3
SLOWDOWN_THRESHOLD = 1.3
JITTER_SECONDS = 25e-6  # variation in the wake-up latency of the driver's threads
LATENCY_JITTER_SECONDS = 0.2e-6


def generate_random_network(seed: int) -> Network:
    rng = random.Random(seed)

    def draw_log_uniform(lower_bound: float, upper_bound: float) -> int:
        return round(math.exp(rng.uniform(math.log(lower_bound), math.log(upper_bound))))

    base_width = draw_log_uniform(10, 1200)
    block_count = rng.randint(1, 3) if seed % 4 == 3 else 0
    extra_layer_count = 0 if block_count else rng.randint(0, 3)
    extra_widths = [
        draw_log_uniform(base_width / 1.5, base_width * 1.5) for _ in range(extra_layer_count)
    ]
    input_width = draw_log_uniform(2, 600)
    output_width = draw_log_uniform(2 if block_count else 1, 100)
    widths = (input_width, base_width, *extra_widths, output_width)
    dtype = "float64" if seed % 5 == 4 else "float32"
    return Network(widths, ACTIVATIONS[seed % len(ACTIVATIONS)], ROW_COUNTS, block_count, dtype)


def find_batch_size_slowdowns(
    seconds_by_row_count: dict[int, float], jitter_seconds: float
) -> Iterator[str]:
    """Describes each batch that would be faster if padded to, or split into, another timed size."""
    for row_count, seconds in seconds_by_row_count.items():
        estimated_seconds = {
            batch_size: batch_seconds * math.ceil(row_count / batch_size)
            for batch_size, batch_seconds in seconds_by_row_count.items()
        }
        best_batch_size, best_seconds = min(estimated_seconds.items(), key=lambda item: item[1])
        if seconds > SLOWDOWN_THRESHOLD * best_seconds + jitter_seconds:
            yield (
                f"{row_count:,} rows take {seconds / best_seconds:.1f} times as long "
                f"as in batches of {best_batch_size:,}"
            )


def print_summary(speedups_by_row_count: dict[int, list[float]], slower_cases: list[str]) -> None:
    print("\n| Rows | Networks | Minimum speedup | Median | Maximum |\n|--:|--:|--:|--:|--:|")
    for row_count, speedups in sorted(speedups_by_row_count.items()):
        print(
            f"| {row_count:,} | {len(speedups)} | {min(speedups):.2f} "
            f"| {statistics.median(speedups):.2f} | {max(speedups):.2f} |"
        )
    print(f"\nCases with a speedup below 1: {len(slower_cases)}")
    for description in slower_cases:
        print(f"  {description}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libclmlp.so")
    parser.add_argument(
        "networks",
        nargs="*",
        type=parse_network,
        help="network names, to time instead of random ones",
    )
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 18), metavar=("FIRST", "END"))
    parser.add_argument(
        "--contest",
        dest="suite",
        choices=(RANDOM_NETWORKS_SUITE, LATENCY_SUITE),
        default=RANDOM_NETWORKS_SUITE,
        help="the backends to compare",
    )
    parser.add_argument("--rows", type=int, nargs="+", default=ROW_COUNTS, help="row counts")
    parser.add_argument(
        "--turns",
        dest="sample_count",
        type=int,
        default=SAMPLE_COUNT,
        help="timing samples per backend",
    )
    add_latency_arguments(parser)
    arguments = parser.parse_intermixed_args()
    latency_options = get_latency_options(parser, arguments)
    if min(arguments.sample_count, *arguments.rows) < 1:
        parser.error("--rows and --turns must be at least 1")
    is_latency_suite = arguments.suite == LATENCY_SUITE
    jitter_seconds = LATENCY_JITTER_SECONDS if is_latency_suite else JITTER_SECONDS
    speedups_by_row_count: dict[int, list[float]] = {}
    slower_cases = []
    with start_workers(arguments.suite) as workers, tempfile.TemporaryDirectory() as directory:
        for network in arguments.networks or map(generate_random_network, range(*arguments.seeds)):
            model_path = network.write_model(Path(directory))
            print(f"\n{network.name}\n      rows   clmlp, us  GFLOP/s speedup")
            seconds_by_row_count = {}
            for row_count in arguments.rows:
                flop_count = row_count * network.flops_per_row
                if flop_count > MAX_FLOPS_PER_RUN:
                    continue
                case = BenchmarkCase(arguments.library.resolve(), network, model_path, row_count)
                if is_latency_suite:
                    case.sample_seconds = LATENCY_SAMPLE_SECONDS
                    case.latency_options = latency_options
                timings = run_interleaved_benchmark(workers, case, arguments.sample_count)
                clmlp, baseline = timings[0], find_fastest_baseline(timings)
                seconds_by_row_count[row_count] = clmlp.seconds
                if baseline:
                    speedup = baseline.seconds / clmlp.seconds
                    speedups_by_row_count.setdefault(row_count, []).append(speedup)
                    result = (
                        f"{speedup:8.2f}  {baseline.backend_name}, {baseline.configuration_name}"
                    )
                    if speedup < 1:
                        slower_cases.append(f"{network.name}, {row_count:,} rows: {result.strip()}")
                else:
                    check_output(clmlp, compute_expected_output(case))
                    result = f"{'-':>8}  no baseline supports this network"
                for timing in timings[1:]:
                    if timing.backend_name.startswith("("):
                        result += f"  {timing.backend_name} {timing.seconds / clmlp.seconds:.2f}"
                gflops = flop_count / clmlp.seconds * 1e-9
                print(
                    f"{row_count:10,}{format_microseconds(clmlp.seconds):>12}{gflops:9.1f}{result}",
                    flush=True,
                )
            for description in find_batch_size_slowdowns(seconds_by_row_count, jitter_seconds):
                print(f"  Performance cliff: {description}")
    print_summary(speedups_by_row_count, slower_cases)


if __name__ == "__main__":
    main()
