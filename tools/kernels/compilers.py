"""Compiles OpenCL C for AMD, Intel and NVIDIA GPUs, and reads statistics from the output."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

CLANG_COMMAND = "clang-19 -x cl -cl-std=CL1.2 -O3 -S -w -nogpulib -Xclang -finclude-default-header"


@dataclass
class KernelStatistics:
    register_count: int
    spilled_bytes: int
    fma_per_load: float
    matrix_instruction_count: int


def run_command(*command: str | Path, directory: Path) -> str:
    """Runs `command` in `directory`, and returns its stdout followed by its stderr."""
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    output = process.stdout + process.stderr
    if process.returncode:
        raise RuntimeError(f"{command[0]} failed with exit status {process.returncode}:\n{output}")
    return output


def find_max_integer(pattern: str, text: str) -> int:
    """Returns the largest integer that `pattern` captures in `text`.

    Raises ValueError if there is no match, so that a change in a compiler's output format cannot
    make the check pass.
    """
    return max(map(int, re.findall(pattern, text)))


def compute_fma_per_load(
    assembly: str, fma_pattern: str, load_pattern: str, store_pattern: str
) -> float:
    """Uses the basic block with the most FMAs, among those that have loads and no stores."""
    blocks = re.split(r"^[.$]?\w+:.*$|\bbra\b|s_cbranch|\bgoto\b|\bjmpi\b", assembly, flags=re.M)
    instruction_counts = [
        (len(re.findall(fma_pattern, block)), len(re.findall(load_pattern, block)))
        for block in blocks
        if re.search(load_pattern, block) and not re.search(store_pattern, block)
    ]
    fma_count, load_count = max(instruction_counts, default=(0, 1))
    return fma_count / load_count


def compile_with_clang(directory: Path, libclc_name: str, *target_flags: str) -> str:
    """Compiles kernel.cl in `directory` to kernel.s, and returns the assembly."""
    link_flags = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", f"/usr/lib/clc/{libclc_name}.bc"]
    flags = [*link_flags, *target_flags]
    run_command(*CLANG_COMMAND.split(), *flags, "kernel.cl", "-o", "kernel.s", directory=directory)
    return (directory / "kernel.s").read_text()


def compile_for_amd(architecture: str, directory: Path) -> KernelStatistics:
    assembly = compile_with_clang(
        directory, "amdgcn--amdhsa", "-target", "amdgcn-amd-amdhsa", f"-mcpu={architecture}"
    )
    # A packed instruction counts as two FMAs.
    unpacked_assembly = re.sub(r"v_pk_fma_f32", "v_fma_f32 v_fma_f32", assembly)
    return KernelStatistics(
        find_max_integer(r"\.vgpr_count: +(\d+)", assembly),
        find_max_integer(r"\.private_segment_fixed_size: +(\d+)", assembly)
        + find_max_integer(r"\.vgpr_spill_count: +(\d+)", assembly),
        compute_fma_per_load(
            unpacked_assembly,
            r"v_(?:fma|mac|mad)\w*_f32",
            r"ds_read|ds_load|global_load|s_load",
            "ds_write|ds_store",
        ),
        len(re.findall(r"\bv_(?:wmma|mfma)_f32", assembly)),
    )


def compile_for_nvidia(architecture: str, directory: Path) -> KernelStatistics:
    target_flags = "-target nvptx64--nvidiacl -march=sm_80 -Xclang -target-feature -Xclang +ptx81"
    ptx = compile_with_clang(directory, "nvptx64--nvidiacl", *target_flags.split())
    ptxas = distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    # The OpenCL driver also accepts more than 48 KiB of local memory.
    flags = ["-v", f"-arch={architecture}", "--enable-extended-smem=true"]
    log = run_command(str(ptxas), *flags, "kernel.s", directory=directory)
    return KernelStatistics(
        find_max_integer(r"Used (\d+) registers", log),
        find_max_integer(r"(\d+) bytes stack frame", log),
        compute_fma_per_load(ptx, r"fma\.rn\.f32", r"ld\.(?:shared|global)", r"st\.shared"),
        ptx.count("mma.sync"),
    )


def compile_for_intel(architecture: str, directory: Path) -> KernelStatistics:
    dump_variables = ["IGC_ShaderDumpEnable=1", f"IGC_DumpToCustomDir={directory}/dump"]
    flags = ["-file", "kernel.cl", "-device", architecture, "-options", "-cl-std=CL1.2"]
    log = run_command("env", *dump_variables, "ocloc", "compile", *flags, directory=directory)
    # Only the attempt that the compiler kept has a .cos file.
    paths = list(directory.glob("dump/*.cos"))
    assembly, metadata = (
        "".join(path.with_suffix(suffix).read_text() for path in paths)
        for suffix in (".asm", ".cos")
    )
    spill_pattern = r"(?:spill size|private memory size|spilled around|PrivateMemorySize=) (\d+)"
    spill_sizes = re.findall(spill_pattern, log + assembly + metadata)
    instructions = re.sub(r"^//.*\n", "", assembly, flags=re.M)
    return KernelStatistics(
        len(set(re.findall(r"\br(\d+)\b", instructions))),
        sum(map(int, spill_sizes)),
        compute_fma_per_load(instructions, r"\bmad\b", r"\bsend", r"store\.|[wW]rite"),
        len(re.findall(r"\bdpas", instructions)),
    )


# The keys are the GPUs of simulated_gpus.h.
COMPILERS: dict[str, Callable[[str, Path], KernelStatistics]] = {
    "sm_80": compile_for_nvidia,
    "sm_90": compile_for_nvidia,
    "gfx1030": compile_for_amd,
    "gfx1100": compile_for_amd,
    "gfx90a": compile_for_amd,
    "dg2": compile_for_intel,
    "tgllp": compile_for_intel,
}


def compile_kernel(target: str, source: str) -> KernelStatistics:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "kernel.cl").write_text(source)
        return COMPILERS[target](target, Path(directory))
