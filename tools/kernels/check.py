"""Cross-compiles the benchmark networks' kernels for AMD, Intel and NVIDIA GPUs. Needs no GPU.

Fails if a kernel spills registers or uses scratch memory, or if a layer on the matrix units has no
matrix instruction. Prints each kernel's register count, its local memory and the FMAs per load in
its main loop, from which the profiles' tile sizes are chosen.
"""

import argparse
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compilers import COMPILERS, compile_kernel, run_command

sys.path.insert(0, str(Path(__file__).parents[1] / "bench"))
from binding import Library  # noqa: E402
from exported_networks import STATICALLY_QUANTIZED_NETWORKS  # noqa: E402
from networks import NETWORKS, Network, parse_network  # noqa: E402
from neural_field_models import HASH_GRID_OPTIONS, create_neural_field_model  # noqa: E402

MATRIX_UNIT_TARGETS = ("sm_80", "sm_90", "gfx1100", "gfx90a", "dg2")
MATRIX_UNIT_KERNEL_FAMILIES = ("mma", "gemm")
MATRIX_UNIT_TRAINING_KERNELS = ("step", "gradient")
MODES = ("auto", "fma", "matrix", "float16", "train", "train16")
LARGE_ROW_COUNT = 1 << 20
MAX_NARROW_NETWORK_WIDTH = 128
TRAINED_NETWORK_WIDTHS = (8, 16, 16, 1)
# Several work-groups divide each of its sums.
WIDE_INPUT_NETWORK = parse_network("20000-50-relu")
HASH_GRID_NETWORK = parse_network("3-64-64-4-relu")
# On NVIDIA GPUs, the planner accepts a few spills in wide layers for the sake of larger tiles.
MAX_WIDE_NETWORK_SPILLED_BYTES = 256

# A positive control: the array exceeds any register file, so every target must report a spill.
SPILLING_KERNEL_SOURCE = """
__kernel __attribute__((reqd_work_group_size(256, 1, 1)))
void spill_registers(__global float *x, uint n)
{
    float values[4096];
    for (uint i = 0; i < n; i++)
        values[i * n % 4096] = x[i + get_global_id(0)];
    x[get_global_id(0)] = values[n];
}
"""


@dataclass
class Kernel:
    network_name: str
    target: str
    mode: str
    header: str  # the first line that dump-kernels prints
    source: str

    @property
    def has_wide_network(self) -> bool:
        return (
            max(parse_network(re.split("-int8|-grid", self.network_name)[0]).widths)
            > MAX_NARROW_NETWORK_WIDTH
        )


def check_kernel(kernel: Kernel) -> bool:
    """Prints the kernel's table row, and returns True if the kernel passes."""
    statistics = compile_kernel(kernel.target, kernel.source)
    _, family, tile_row_count, local_bytes, row_count, *_, estimated_register_count = (
        kernel.header.split()
    )
    needs_matrix_instruction = family in MATRIX_UNIT_TRAINING_KERNELS or (
        family in MATRIX_UNIT_KERNEL_FAMILIES and "dense" in kernel.source.split("__kernel")[-1]
    )
    max_spilled_bytes = (
        MAX_WIDE_NETWORK_SPILLED_BYTES
        if family == "gemm" and kernel.has_wide_network and kernel.target.startswith("sm_")
        else 0
    )
    has_passed = statistics.spilled_bytes <= max_spilled_bytes and needs_matrix_instruction == bool(
        statistics.matrix_instruction_count
    )
    print(
        f"{kernel.network_name:26}{row_count:>8} {kernel.mode:8}{family:11}{kernel.target:8}"
        f"{tile_row_count:>5}{local_bytes:>8}{estimated_register_count:>6}{statistics.register_count:6}"
        f"{statistics.fma_per_load:10.1f}{statistics.matrix_instruction_count:8}"
        f"{statistics.spilled_bytes:8}{'' if has_passed else '  FAILED'}",
        flush=True,
    )
    return has_passed


def list_default_modes(network: Network, target: str) -> Iterator[tuple[str, list[int]]]:
    """Yields a mode and its row counts. The cost model alone would leave some kernels unchecked."""
    yield "fma" if target == "sm_80" else "auto", [1, 128, LARGE_ROW_COUNT]
    if target in MATRIX_UNIT_TARGETS and max(network.widths) <= MAX_NARROW_NETWORK_WIDTH:
        yield "matrix", [LARGE_ROW_COUNT]
        yield "float16", [LARGE_ROW_COUNT]
    if target in MATRIX_UNIT_TARGETS and network.widths == TRAINED_NETWORK_WIDTHS:
        yield "train", [LARGE_ROW_COUNT]


def write_hash_grid_model(build_directory: Path, directory: Path) -> str:
    library = Library(build_directory.resolve() / "src/libclmlp.so", "host")
    network = HASH_GRID_NETWORK
    model = create_neural_field_model(
        library, network.widths, network.activation, HASH_GRID_OPTIONS
    )
    path = str(directory / "hash_grid.onnx")
    library.call_function("model_save", model, path.encode())
    return path


def collect_kernels(arguments: argparse.Namespace, directory: Path) -> list[Kernel]:
    executable = arguments.build_directory.resolve() / "tools/kernels/dump-kernels"
    kernels: dict[tuple[str, str], Kernel] = {}

    def add_kernels(network_name: str, target: str, mode: str, *dump_arguments: str) -> None:
        output = run_command(executable, target, *dump_arguments, directory=directory)
        for text in output.split("\f")[:-1]:
            header, source = text.split("\n", 1)
            kernels.setdefault((target, source), Kernel(network_name, target, mode, header, source))

    for network in arguments.networks or [
        *NETWORKS,
        WIDE_INPUT_NETWORK,
        STATICALLY_QUANTIZED_NETWORKS[0],
    ]:
        path = str(network.write_model(directory))
        for target in arguments.targets:
            modes_and_row_counts = (
                [(arguments.mode, arguments.rows)]
                if arguments.mode
                else list_default_modes(network, target)
            )
            for mode, row_counts in modes_and_row_counts:
                add_kernels(network.name, target, mode, mode, path, *map(str, row_counts))
    if not arguments.networks:
        path = write_hash_grid_model(arguments.build_directory, directory)
        for target, mode in itertools.product(arguments.targets, ("auto", "train")):
            if target in MATRIX_UNIT_TARGETS:
                name = f"{HASH_GRID_NETWORK.name}-grid"
                add_kernels(name, target, mode, mode, path, str(LARGE_ROW_COUNT))
    # Without a model, dump-kernels prints the training kernels, which all networks use.
    for target in arguments.targets:
        add_kernels("any", target, "auto")
    return list(kernels.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build_directory", type=Path, help="the Meson build directory")
    parser.add_argument(
        "networks", nargs="*", type=parse_network, help="network names, such as 20-100-100-3-tanh"
    )
    parser.add_argument("--targets", nargs="+", choices=COMPILERS, default=list(COMPILERS))
    parser.add_argument("--mode", choices=MODES, help="check only the plans of this mode")
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[LARGE_ROW_COUNT], help="the row counts for --mode"
    )
    arguments = parser.parse_args()

    for target in arguments.targets:
        if not compile_kernel(target, SPILLING_KERNEL_SOURCE).spilled_bytes:
            sys.exit(f"No spill was detected in SPILLING_KERNEL_SOURCE for target {target}.")
    with tempfile.TemporaryDirectory() as directory:
        kernels = collect_kernels(arguments, Path(directory))
    print(
        f"{'network':26}    rows {'mode':8}{'kernel':11}{'GPU':8}"
        " tile   local model  regs  FMA/load  matrix  spills"
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check_kernel, kernels))
    print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
    sys.exit(not results or not all(results))


if __name__ == "__main__":
    main()
