"""Benchmarks clmlp against baseline libraries, on the same weights, inputs and cores."""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from device_limits import measure_device_peaks
from exported_networks import TABULAR_AND_INT8_NETWORKS
from host_limits import measure_host_peak_gflops
from inference_backends import CORE_COUNT, BenchmarkCase
from latency_backends import find_onnx_runtime_library
from latency_options import (
    LATENCY_SAMPLE_SECONDS,
    LATENCY_SUITE,
    add_latency_arguments,
    get_latency_options,
)
from networks import (
    GPU_NETWORKS,
    GPU_TRAINING_NETWORKS,
    LATENCY_NETWORKS,
    LATENCY_ROW_COUNTS,
    NETWORKS,
    QUICK_LATENCY_NETWORKS,
    Array,
    Network,
    parse_network,
)
from runner import (
    BackendTiming,
    check_output,
    compute_expected_output,
    find_fastest_baseline,
    format_microseconds,
    run_interleaved_benchmark,
    start_workers,
)
from suites import GPU_TRAINING_SUITE, HALF_WEIGHTS_BACKEND, SUITES

# A single row of a network with more weights than this is bound by memory bandwidth, so the
# summary also lists its time with float16 weights.
MAX_CACHED_WEIGHT_COUNT = 1 << 22

# A GPU's times are short and steady.
GPU_SAMPLE_SECONDS = 0.02


@dataclass
class Comparison:
    label: str
    case: BenchmarkCase
    clmlp: BackendTiming
    baseline: BackendTiming

    @property
    def speedup(self) -> float:
        return self.baseline.seconds / self.clmlp.seconds


def compute_gflops(case: BenchmarkCase, timing: BackendTiming) -> float:
    return case.network.flops_per_row * case.row_count / timing.seconds * 1e-9


def print_timings(
    case: BenchmarkCase, timings: list[BackendTiming], expected: Array | None
) -> None:
    """An error is the largest absolute difference from `expected`, the result in float64."""
    has_tail_latency = any(timing.tail_latency_seconds is not None for timing in timings)
    print(f"\n{case.network.name}, {case.row_count:,} rows")
    for timing in timings:
        tail_latency_text = (
            f" p99.9 {format_microseconds(timing.tail_latency_seconds):>8} us"
            if has_tail_latency
            else ""
        )
        error = "" if expected is None else f"error {np.abs(timing.output - expected).max():.1e}  "
        print(
            f"  {timing.backend_name:26}{format_microseconds(timing.seconds):>12} us"
            f" +-{timing.relative_deviation:5.1%}{tail_latency_text}"
            f" {compute_gflops(case, timing):8.1f} GFLOP/s"
            f" {timing.seconds / timings[0].seconds:6.2f}x  {error}{timing.configuration_name}",
            flush=True,
        )


def compare_with_fastest_baseline(
    case: BenchmarkCase, timings: list[BackendTiming]
) -> list[Comparison]:
    """Returns the summary rows for `case`. timings[0] must be clmlp's."""
    baseline = find_fastest_baseline(timings)
    if not baseline:
        return []
    comparisons = [Comparison(case.network.name, case, timings[0], baseline)]
    if case.row_count == 1 and case.network.flops_per_row > 2 * MAX_CACHED_WEIGHT_COUNT:
        comparisons += [
            Comparison(f"{case.network.name}, half weights", case, timing, baseline)
            for timing in timings
            if timing.backend_name == HALF_WEIGHTS_BACKEND
        ]
    return comparisons


def print_summary(comparisons: list[Comparison]) -> None:
    print("\n| Network | Rows | clmlp, us | GFLOP/s | Fastest baseline | Baseline, us | Speedup |")
    print("|---|--:|--:|--:|---|--:|--:|")
    for comparison in comparisons:
        case, clmlp, baseline = comparison.case, comparison.clmlp, comparison.baseline
        print(
            f"| {comparison.label} | {case.row_count:,} | {clmlp.seconds * 1e6:,.0f} "
            f"| {compute_gflops(case, clmlp):.1f} | {baseline.backend_name} "
            f"| {baseline.seconds * 1e6:,.0f} | {comparison.speedup:.2f} |"
        )


def print_latency_summary(comparisons: list[Comparison], peak_gflops: float) -> None:
    print(f"\n{CORE_COUNT} cores, float32 FMA peak {peak_gflops:.0f} GFLOP/s")
    print(
        "\n| Network | Rows | clmlp, us | p99.9 | GFLOP/s | Of FMA peak "
        "| Fastest baseline | Baseline, us | p99.9 | Speedup |"
    )
    print("|---|--:|--:|--:|--:|--:|---|--:|--:|--:|")
    for comparison in comparisons:
        case, clmlp, baseline = comparison.case, comparison.clmlp, comparison.baseline
        gflops = compute_gflops(case, clmlp)
        clmlp_cells, baseline_cells = (
            " | ".join(map(format_microseconds, (timing.seconds, timing.tail_latency_seconds)))
            for timing in (clmlp, baseline)
        )
        print(
            f"| {comparison.label} | {case.row_count:,} | {clmlp_cells} | {gflops:.1f} "
            f"| {gflops / peak_gflops:.0%} | {baseline.backend_name} | {baseline_cells} "
            f"| {comparison.speedup:.2f} |"
        )


def write_chart(comparisons: list[Comparison], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "clmlp", "font.size": 8})
    figure = Figure((7, 0.6 + 0.17 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    speedups = [comparison.speedup for comparison in comparisons]
    bars = axes.barh(
        [
            f"{comparison.label} \N{MULTIPLICATION SIGN} {comparison.case.row_count:,}"
            for comparison in comparisons
        ],
        speedups,
        color=["#2b6cb0" if speedup >= 1 else "#dd6b20" for speedup in speedups],
    )
    axes.bar_label(bars, fmt="%.2f", padding=2)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.set_xlabel("Speedup of clmlp over the fastest baseline")
    figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def select_networks(arguments: argparse.Namespace) -> list[Network]:
    """Returns the networks to time, with the default row counts of the suite."""
    if arguments.suite == GPU_TRAINING_SUITE:
        return arguments.networks or GPU_TRAINING_NETWORKS
    if arguments.suite != LATENCY_SUITE:
        default_networks = GPU_NETWORKS if arguments.suite.startswith("gpu") else NETWORKS
        return arguments.networks or default_networks
    if arguments.exported:
        return [
            network for network in TABULAR_AND_INT8_NETWORKS if arguments.exported in network.name
        ]
    row_counts = {network.name: network.row_counts for network in LATENCY_NETWORKS}
    return [
        replace(network, row_counts=row_counts.get(network.name, LATENCY_ROW_COUNTS))
        for network in arguments.networks
    ] or (QUICK_LATENCY_NETWORKS if arguments.quick else LATENCY_NETWORKS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libclmlp.so")
    parser.add_argument(
        "networks", nargs="*", type=parse_network, help="network names, such as 20-100-100-3-tanh"
    )
    parser.add_argument(
        "--contest", dest="suite", choices=SUITES, default="cpu", help="the backends to compare"
    )
    parser.add_argument(
        "--rows", type=int, nargs="+", help="row counts that replace each network's defaults"
    )
    parser.add_argument(
        "--turns", dest="sample_count", type=int, default=9, help="timing samples per backend"
    )
    parser.add_argument("--chart", type=Path, help="plot the speedups to this SVG file")
    parser.add_argument(
        "--quick", action="store_true", help="time only the small networks of --contest latency"
    )
    parser.add_argument(
        "--exported",
        nargs="?",
        const="-",
        metavar="TEXT",
        help="time the embedding, one-hot and int8 models of --contest latency that are named TEXT",
    )
    add_latency_arguments(parser)
    arguments = parser.parse_intermixed_args()
    latency_options = get_latency_options(parser, arguments)
    library_path = arguments.library.resolve()
    is_gpu_suite = arguments.suite.startswith("gpu")
    is_latency_suite = arguments.suite == LATENCY_SUITE
    if (arguments.quick or arguments.exported) and not is_latency_suite:
        parser.error(f"--quick and --exported need --contest {LATENCY_SUITE}")
    if min([arguments.sample_count, *(arguments.rows or [])]) < 1:
        parser.error("--rows and --turns must be at least 1")

    if is_latency_suite:
        peak_gflops = measure_host_peak_gflops()
        print(find_onnx_runtime_library().name, flush=True)
    else:
        print(measure_device_peaks(library_path), flush=True)
    comparisons = []
    with start_workers(arguments.suite) as workers, tempfile.TemporaryDirectory() as directory:
        for network in select_networks(arguments):
            model_path = network.write_model(Path(directory))
            for row_count in arguments.rows or network.row_counts:
                case = BenchmarkCase(library_path, network, model_path, row_count)
                if is_gpu_suite:
                    case.sample_seconds = GPU_SAMPLE_SECONDS
                if is_latency_suite:
                    case.sample_seconds = LATENCY_SAMPLE_SECONDS
                    case.latency_options = latency_options
                timings = run_interleaved_benchmark(workers, case, arguments.sample_count)
                has_reference = (
                    (is_gpu_suite or is_latency_suite)
                    and arguments.suite != GPU_TRAINING_SUITE
                    and not network.cross_backend_tolerance
                )
                expected = compute_expected_output(case) if has_reference else None
                print_timings(case, timings, expected)
                if is_latency_suite and has_reference:
                    check_output(timings[0], expected)
                comparisons += compare_with_fastest_baseline(case, timings)
    if is_latency_suite:
        # A second measurement makes it less likely that background load lowers the peak.
        print_latency_summary(comparisons, max(peak_gflops, measure_host_peak_gflops()))
    else:
        print_summary(comparisons)
    if arguments.chart:
        write_chart(comparisons, arguments.chart)


if __name__ == "__main__":
    main()
