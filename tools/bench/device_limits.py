"""Measures the device's peak FMA throughput, memory read bandwidth and kernel launch latency."""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from binding import CLMLP_DEVICE_CPU, Library
from runner import measure_median_seconds

SOURCE_PATH = Path(__file__).with_suffix(".cl")
BUFFER_BYTES = 1 << 29


def time_kernel(
    library: Library, buffer: int, kernel_name: str, group_count: int, **defines: int
) -> float:
    """Returns the seconds to launch a kernel and wait for it, as the minimum of five samples.

    Each of `defines` is passed to the compiler in upper case. They must include work_group_size.
    """
    opencl = library.opencl
    context = library.call_returning_pointer("clmlp_device_context", library.device)
    device = library.call_returning_pointer("clmlp_device_id", library.device)
    queue = library.call_returning_pointer(
        "clCreateCommandQueue", context, device, ctypes.c_uint64(0), None
    )
    source = c_char_p(SOURCE_PATH.read_bytes())
    program = library.call_returning_pointer(
        "clCreateProgramWithSource", context, 1, byref(source), None, None
    )
    options = " ".join(f"-D{name.upper()}={value}" for name, value in defines.items())
    opencl.clBuildProgram(program, 0, None, f"-w {options}".encode(), None, None)
    kernel = library.call_returning_pointer("clCreateKernel", program, kernel_name.encode(), None)
    opencl.clSetKernelArg(kernel, 0, c_size_t(ctypes.sizeof(c_void_p)), byref(c_void_p(buffer)))
    global_size = byref(c_size_t(group_count * defines["work_group_size"]))
    local_size = byref(c_size_t(defines["work_group_size"]))

    def launch_and_wait() -> None:
        status = opencl.clEnqueueNDRangeKernel(
            queue, kernel, 1, None, global_size, local_size, 0, None, None
        ) or opencl.clFinish(queue)
        if status:
            raise RuntimeError(f"kernel {kernel_name} failed with OpenCL error {status}")

    return min(measure_median_seconds(launch_and_wait) for _ in range(5))


def measure_device_peaks(library_path: Path) -> str:
    """Returns two lines of text: the default device, and its measurements."""
    library = Library(library_path)
    info = library.device_info
    buffer = library.upload_array(np.ones(BUFFER_BYTES // 4, np.float32) / 2).buffer
    work_group_size = 1 if info.kind == CLMLP_DEVICE_CPU else 256
    lane_count = 16 if b"avx512" in info.profile else 8 if b"avx2" in info.profile else 4

    def time_variant(
        kernel_name: str, group_count: int, stream_count: int, iteration_count: int
    ) -> float:
        return time_kernel(
            library,
            buffer,
            kernel_name,
            group_count,
            work_group_size=work_group_size,
            lane_count=lane_count,
            stream_count=stream_count,
            iteration_count=iteration_count,
        )

    group_count = 16 * info.compute_units
    stream_count, iteration_count = 12, 200_000 // work_group_size
    group_flops = 2 * lane_count * stream_count * iteration_count * work_group_size
    seconds = time_variant("multiply_add", group_count, stream_count, iteration_count)
    flops_per_second = group_count * group_flops / seconds

    stream_count, iteration_count = 4, 33_000 // work_group_size
    group_bytes = 4 * lane_count * stream_count * iteration_count * work_group_size
    group_count = BUFFER_BYTES // group_bytes
    seconds = time_variant("read_memory", group_count, stream_count, iteration_count)
    bytes_per_second = group_count * group_bytes / seconds

    launch_seconds = time_variant("do_nothing", group_count=1, stream_count=1, iteration_count=1)
    return (
        f"{info.name.decode()}, {info.compute_units} compute units, driver {info.driver.decode()}\n"
        f"FMA peak {flops_per_second * 1e-9:.0f} GFLOP/s, "
        f"memory {bytes_per_second * 1e-9:.1f} GB/s, empty launch {launch_seconds * 1e6:.0f} us"
    )
