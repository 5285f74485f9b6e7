"""Times one row through the C from `clmlp emit`, and through the host backend on one thread."""

import argparse
import ctypes
import os
import re
import subprocess
import tempfile
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from binding import CLMLP_FLOAT32, CLMLP_FLOAT64, Library, create_pointer_array
from inference_backends import FLOAT32_TOLERANCE
from native_build import PROJECT_DIRECTORY, load_native_library
from native_timer import NativeCall
from networks import NETWORKS, Array, parse_network

MAX_DEFAULT_NETWORK_FLOPS_PER_ROW = 1 << 20
SAMPLE_SECONDS = 0.01
MAX_ACCEPTABLE_SLOWDOWN = 2


class RowCall(ctypes.Structure):
    """row_call of native/row_call.c."""

    _fields_ = [
        *((name, c_void_p) for name in ("function", "net", "inputs", "outputs")),
        ("type", ctypes.c_int),
    ]


def compile_emitted_function(source: str, directory: Path, compiler: list[str]) -> Any:
    """Returns a function of the arrays' lists. The network is a translation unit of its own."""
    signature = re.findall(r"void network\(.*\);", source)[0]
    arguments = ", ".join(f"{k}s[{i}]" for k, i in re.findall(r"(\w+put)(\d+)\[", signature))
    (directory / "network.c").write_text(source)
    (directory / "call.c").write_text(
        f"{signature}\nvoid call(void **inputs, void **outputs) {{ network({arguments}); }}\n"
    )
    options = "-fPIC -shared -Wl,-Bsymbolic network.c call.c -lm -o network.so"
    subprocess.run([*compiler, *options.split()], cwd=directory, check=True)
    return ctypes.CDLL(str(directory / "network.so")).call


def create_arrays(source: str, model_path: Path) -> dict[str, list[Array]]:
    """An input is the first row of the input*.npy beside the model, if there is one, or random."""
    signature = re.findall(r"void network\(.*\);", source)[0]
    input_paths = sorted(model_path.parent.glob("input*.npy"))
    arrays: dict[str, list[Array]] = {"input": [], "output": []}
    for c_type, kind, index, width in re.findall(r"(\w+) (\w+put)(\d+)\[(\d+)\]", signature):
        values = np.random.default_rng(0).random(int(width))
        if kind == "input" and input_paths:
            values = np.load(input_paths[int(index)]).ravel()[: int(width)]
        array = values.astype(np.float64 if c_type == "double" else np.float32)
        # An unused input and a constant output have no parameter.
        arrays[kind] += [array] * (int(index) + 1 - len(arrays[kind]))
    return arrays


def time_emitted_and_host(
    library: Library, model_path: Path, directory: Path, arguments: argparse.Namespace
) -> list[float]:
    """Returns the median seconds of the emitted function and of the host backend."""
    emit_command = [arguments.build / "clmlp", "emit", model_path, "--language", "c"]
    source = subprocess.check_output(emit_command, text=True)
    function = compile_emitted_function(source, directory, arguments.compiler.split())
    net = library.load_net(model_path)
    library.call_function("net_prepare", net, c_size_t(1), c_size_t(1))
    arrays = create_arrays(source, model_path)
    element_type = CLMLP_FLOAT64 if arrays["output"][0].dtype == np.float64 else CLMLP_FLOAT32
    pointers = [create_pointer_array(*arrays[kind]) for kind in ("input", "output")]
    wrapper = load_native_library("row_call.c", f"-I{PROJECT_DIRECTORY / 'include'}")
    calls, results = [], []
    for timed_function, callee in (
        (wrapper.run_emitted_function, function),
        (wrapper.run_net, library.cdll.clmlp_net_run_arrays),
    ):
        addresses = map(ctypes.addressof, pointers)
        context = RowCall(ctypes.cast(callee, c_void_p), net, *addresses, element_type)
        calls.append(NativeCall(timed_function, byref(context), context))
        for array in arrays["output"]:
            array.fill(np.nan)
        calls[-1].run_once()
        results.append(np.concatenate(arrays["output"]))
    actual, expected = results
    tolerance = FLOAT32_TOLERANCE
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)
    samples = [
        [call.take_sample(SAMPLE_SECONDS).seconds for call in calls]
        for _ in range(arguments.samples)
    ]
    library.cdll.clmlp_net_destroy(net)
    return list(np.median(samples, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="ONNX files, or names such as 20-100-3-tanh")
    parser.add_argument("--build", type=Path, default=PROJECT_DIRECTORY / "build")
    parser.add_argument("--compiler", default=f"{os.getenv('CC', 'gcc')} -std=c99 -O2")
    parser.add_argument("--samples", type=int, default=15, help="interleaved samples of each")
    arguments = parser.parse_args()
    names = arguments.models or [
        n.name for n in NETWORKS if n.flops_per_row < MAX_DEFAULT_NETWORK_FLOPS_PER_ROW
    ]
    library = Library(arguments.build / "src/libclmlp.so", "host")
    print(f"{library.device_info.name.decode()}; {arguments.compiler}\n")
    print("| Model | Emitted C, ns | Host backend, ns | Ratio |\n|---|---|---|---|")
    ratios = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for index, name in enumerate(names):
            directory = Path(temporary_directory, str(index))
            directory.mkdir()
            is_file = name.endswith(".onnx")
            path = Path(name) if is_file else parse_network(name).write_model(directory)
            emitted_seconds, host_seconds = time_emitted_and_host(
                library, path, directory, arguments
            )
            ratios.append(emitted_seconds / host_seconds)
            print(
                f"| {name} | {emitted_seconds * 1e9:.0f} | {host_seconds * 1e9:.0f} "
                f"| {ratios[-1]:.2f} |",
                flush=True,
            )
    acceptable_count = sum(ratio <= MAX_ACCEPTABLE_SLOWDOWN for ratio in ratios)
    print(f"\n{acceptable_count} of {len(ratios)} are within {MAX_ACCEPTABLE_SLOWDOWN}x.")


if __name__ == "__main__":
    main()
