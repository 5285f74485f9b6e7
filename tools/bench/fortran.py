"""Times the Fortran module and the C API on the host, in alternating samples of one process."""

import argparse
import ctypes
import subprocess
import tempfile
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from binding import Library
from latency_backends import ClmlpCall, copy_to_aligned_array
from native_build import PROJECT_DIRECTORY, SOURCE_DIRECTORY, load_native_library
from native_timer import NativeCall
from networks import Array, Network, parse_network

DEFAULT_NETWORKS = [
    "8-16-16-1-tanh",
    "32-64-64-64-4-relu",
    "32-64-64-64-4-relu-float64",
    "48-512-256-128-12-elu",
]
SAMPLE_SECONDS = 0.01
# The addresses of a net's buffers affect its time, so each trial creates both nets again.
TRIAL_COUNT = 5


def load_fortran_library(build_directory: Path, directory: Path) -> ctypes.CDLL:
    """Links native/fortran_call.f90 with the module and the library of `build_directory`."""
    archive = build_directory / "bindings/fortran/libclmlp_fortran.a"
    library = build_directory / "src/libclmlp.so"
    options = ["-O2", "-fPIC", "-shared", "-fopenmp", f"-I{archive}.p", "-o", "call.so"]
    inputs = [str(SOURCE_DIRECTORY / "fortran_call.f90"), str(archive), str(library)]
    command = ["gfortran", *options, *inputs, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(command, cwd=directory, check=True)
    return ctypes.CDLL(str(directory / "call.so"))


def create_c_call(library: Library, net: c_void_p, x: Array, y: Array) -> NativeCall:
    functions = (library.cdll.clmlp_net_run, library.cdll.clmlp_net_run_arrays)
    run, run_arrays = (ctypes.cast(function, c_void_p) for function in functions)
    context = ClmlpCall(run, run_arrays, None, net, None, x.ctypes.data, y.ctypes.data, len(x))
    wrapper = load_native_library("clmlp_call.c", f"-I{PROJECT_DIRECTORY / 'include'}")
    return NativeCall(wrapper[f"run_clmlp_{x.dtype}"], byref(context))


def create_fortran_call(wrapper: ctypes.CDLL, path: Path, x: Array, y: Array) -> NativeCall:
    wrapper.set_up_fortran_call(
        bytes(path),
        c_size_t(len(bytes(path))),
        c_void_p(x.ctypes.data),
        c_size_t(x.shape[1]),
        c_void_p(y.ctypes.data),
        c_size_t(y.shape[1]),
        c_size_t(len(x)),
    )
    variant = f"{'row' if len(x) == 1 else 'batch'}_real{8 * x.itemsize}"
    return NativeCall(wrapper[f"run_fortran_{variant}"], None)


def check_equal_outputs(calls: list[NativeCall], y: Array) -> None:
    expected, actual = (call.create_configuration("", y).get_output().copy() for call in calls)
    if not np.array_equal(actual, expected):  # NaN is unequal to itself.
        raise RuntimeError("the outputs from Fortran differ from those from C")


def measure_seconds(
    library: Library, wrapper: ctypes.CDLL, path: Path, x: Array, y: Array, sample_count: int
) -> Array:
    """Returns pairs of adjacent samples: the seconds per call from C, and from Fortran."""
    samples = np.empty((TRIAL_COUNT, sample_count, 2))
    for trial in samples:
        net = library.load_net(path)
        library.call_function("net_prepare", net, c_size_t(len(x)), c_size_t(len(x)))
        calls = [create_c_call(library, net, x, y), create_fortran_call(wrapper, path, x, y)]
        check_equal_outputs(calls, y)
        for sample_index, pair in enumerate(trial):
            for i in (0, 1) if sample_index % 2 else (1, 0):
                pair[i] = calls[i].take_sample(SAMPLE_SECONDS).seconds
        library.cdll.clmlp_net_destroy(net)
    return samples.reshape(-1, 2)


def print_result(network: Network, row_count: int, samples: Array) -> None:
    c_time, fortran_time = np.median(samples, 0) * 1e6
    low, median, high = np.percentile(samples[:, 1] / samples[:, 0], [25, 50, 75])
    print(
        f"| {network.name} | {row_count:,} | {c_time:,.3f} | {fortran_time:,.3f} | "
        f"{median:.3f} | {low:.3f} to {high:.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_directory", type=Path)
    parser.add_argument("--networks", nargs="+", default=DEFAULT_NETWORKS)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 16_384])
    parser.add_argument("--samples", type=int, default=6, help=f"in each of {TRIAL_COUNT} trials")
    arguments = parser.parse_args()
    build_directory = arguments.build_directory.resolve()
    library = Library(build_directory / "src/libclmlp.so", "host")
    print(f"Device: {library.device_info.name.decode()}\n")
    print("| Network | Rows | C, µs | Fortran, µs | Fortran / C | Quartiles |")
    print("|---|---:|---:|---:|---:|---|")
    with tempfile.TemporaryDirectory() as directory:
        wrapper = load_fortran_library(build_directory, Path(directory))
        for network in map(parse_network, arguments.networks):
            path = network.write_model(Path(directory))
            for row_count in arguments.rows:
                x = copy_to_aligned_array(network.generate_inputs(row_count))
                y = copy_to_aligned_array(np.zeros((row_count, network.widths[-1]), x.dtype))
                samples = measure_seconds(library, wrapper, path, x, y, arguments.samples)
                print_result(network, row_count, samples)


if __name__ == "__main__":
    main()
