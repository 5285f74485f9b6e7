"""Times the clmlp command end to end, against equivalent Python scripts that use ONNX Runtime."""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import Network, parse_network

BASELINE_RUN_SCRIPT = """
import sys, numpy, onnxruntime
model_path, input_path, output_path = sys.argv[1:]
is_csv = input_path.endswith(".csv")
x = numpy.loadtxt(input_path, "f4", delimiter=",", ndmin=2) if is_csv else numpy.load(input_path)
session = onnxruntime.InferenceSession(model_path)
chunks = [session.run(None, {"x": x[i : i + 16384]})[0] for i in range(0, len(x), 16384)]
y = numpy.concatenate(chunks)
numpy.savetxt(output_path, y, "%.9g", ",") if is_csv else numpy.save(output_path, y)
"""


BASELINE_TRACE_SCRIPT = """
import sys, numpy, onnx, onnxruntime
model = onnx.load(sys.argv[1])
model.graph.output.extend(onnx.ValueInfoProto(name=n.output[0]) for n in model.graph.node[:-1])
session, x = onnxruntime.InferenceSession(model.SerializeToString()), numpy.load(sys.argv[2])
for i in range(0, len(x), 16384):
    for y in session.run(None, {"x": x[i : i + 16384]}):
        print(y.min(), y.max(), y.mean(), y.std(), (y == 0).mean())
"""

Command = list[Path | str]


def time_command(command: Command) -> float:
    """Returns the wall-clock time of `command` in seconds."""
    start_time = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start_time


def compare_commands(label: str, row_count: int, command: Command, baseline: Command) -> None:
    """Prints a table row with the medians of three interleaved samples, after one warm-up."""
    samples = [(time_command(command), time_command(baseline)) for _ in range(4)][1:]
    clmlp_seconds, baseline_seconds = map(statistics.median, zip(*samples))
    print(
        f"| {label} | {row_count:,} | {clmlp_seconds:.2f} | {baseline_seconds:.2f} "
        f"| {baseline_seconds / clmlp_seconds:.1f} |",
        flush=True,
    )


def benchmark_subcommands(
    executable: Path, network: Network, directory: Path, row_count: int
) -> None:
    """Times `clmlp run` on .npy and CSV files, and `clmlp trace --stats`."""
    model_path = network.write_model(directory)
    np.save(directory / "x.npy", network.generate_inputs(row_count))
    np.savetxt(directory / "x.csv", network.generate_inputs(row_count), "%.7g", ",")
    for extension in ("npy", "csv"):
        input_path, output_path = directory / f"x.{extension}", directory / f"y.{extension}"
        compare_commands(
            f"{network.name}, {extension}",
            row_count,
            [executable, "run", model_path, input_path, "-o", output_path],
            [sys.executable, "-c", BASELINE_RUN_SCRIPT, model_path, input_path, output_path],
        )
    compare_commands(
        f"{network.name}, trace",
        row_count,
        [executable, "trace", model_path, directory / "x.npy", "--stats"],
        [sys.executable, "-c", BASELINE_TRACE_SCRIPT, model_path, directory / "x.npy"],
    )


def time_first_output(command: Command, cache_directory: Path) -> float:
    """Returns the seconds until `command` writes its first byte, with PoCL's own cache disabled."""
    environment = os.environ | {"POCL_KERNEL_CACHE": "0", "CLMLP_CACHE": str(cache_directory)}
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.read(1)
        elapsed_seconds = time.perf_counter() - start_time
        process.stdout.read()
    assert process.returncode == 0
    return elapsed_seconds


def benchmark_startup(
    executable: Path, network: Network, directory: Path, row_count: int, selector: str
) -> None:
    """Prints the start-up latency of `clmlp run` with a cold and with a warm program cache."""
    np.save(directory / "x.npy", network.generate_inputs(row_count))
    command: Command = [executable, "run", network.write_model(directory), directory / "x.npy"]
    command += ["--device", selector]
    cache_directories = [directory / f"cache-{row_count}-{selector}-{i}" for i in range(3)]
    cold_seconds = statistics.median(
        time_first_output(command, cache) for cache in cache_directories
    )
    warm_seconds = statistics.median(
        time_first_output(command, cache) for cache in cache_directories * 3
    )
    print(
        f"Time to first output for {row_count:,} rows on device {selector or 'default'}: "
        f"cold {cold_seconds * 1e3:.0f} ms, warm {warm_seconds * 1e3:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=Path, help="the path of the clmlp executable")
    executable = parser.parse_args().executable
    small_network = parse_network("32-64-64-64-4-relu")
    large_network = parse_network("1024-4096-4096-1000-relu")
    with tempfile.TemporaryDirectory() as directory:
        for selector, row_count in itertools.product(("", "0"), (1, 1000)):
            benchmark_startup(executable, small_network, Path(directory), row_count, selector)
        print("\n| Workload | Rows | clmlp, s | Baseline, s | Speedup |\n|---|--:|--:|--:|--:|")
        for network, row_count in (
            (small_network, 100),
            (small_network, 500_000),
            (large_network, 1),
        ):
            benchmark_subcommands(executable, network, Path(directory), row_count)


if __name__ == "__main__":
    main()
