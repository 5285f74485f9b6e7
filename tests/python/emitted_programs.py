"""Compiles and runs the source from `clmlp emit`, inside a small application in each language.

The application has three buffers: w has separate weights, and x and y have a row of all the inputs
and all the outputs for each call.
"""

import ctypes
import os
import re
import subprocess
import tempfile
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from support import PROJECT_ROOT, run_clmlp

TIMEOUT_SECONDS = 600
STRICT_C_OPTIONS = "-std=c99 -Wall -Wextra -pedantic -Werror".split()

C_APPLICATION_TEMPLATE = """{source}
#include <stdio.h>
static {scalar_type} w[{w_count}], x[{x_count}], y[{y_count}];
static int read_array(const char *path, void *data, size_t size) {{
    FILE *file = fopen(path, "rb");
    return file && fread(data, size, 1, file) == 1 && fclose(file) == 0;
}}
int main(void) {{
    if (!read_array("w.bin", w, sizeof w) || !read_array("x.bin", x, sizeof x)) return 1;
    for (int row = 0; row < {row_count}; row++) {{ {call} }}
    FILE *file = fopen("y.bin", "wb");
    return !(file && fwrite(y, sizeof y, 1, file) == 1 && fclose(file) == 0);
}}
"""
GLSL_APPLICATION_TEMPLATE = """#version {version}
{source}
layout(local_size_x = 1) in;
layout(std430, binding = 1) readonly buffer X {{ float x[]; }};
layout(std430, binding = 2) writeonly buffer Y {{ float y[]; }};
void main() {{ int row = int(gl_GlobalInvocationID.x); {call} }}
"""
HLSL_APPLICATION_TEMPLATE = """{source}
StructuredBuffer<float> x : register(t1);
RWStructuredBuffer<float> y : register(u2);
[numthreads(1, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {{ int row = id.x; {call} }}
"""
CUDA_KERNEL_TEMPLATE = """{source}
__global__ void call(const {scalar_type} *w, const {scalar_type} *x, {scalar_type} *y) {{
    int row = blockIdx.x; {call}
}}
"""
# Lets a C++ compiler for the CPU build the CUDA source.
CUDA_EMULATION_PREAMBLE = """#include <math.h>
#include <string.h>
#define __device__
#define __align__(n)
template <class T, class U> T cast_bits(U x) { T y; memcpy(&y, &x, sizeof y); return y; }
#define __uint_as_float cast_bits<float, unsigned>
#define __float_as_uint cast_bits<unsigned, float>
#define __longlong_as_double cast_bits<double, long long>
#define __double_as_longlong cast_bits<long long, double>
"""


def run_tool(*command, directory, **options):
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout + process.stderr


class EmittedFunction:
    """`input_widths` and `output_widths` are keyed by the index of each port with a parameter."""

    def __init__(self, model, language, directory, *options, separate_weights=False):
        self.language, self.directory = language, directory
        (directory / "w.bin").write_bytes(bytes(8))
        options += ("--weights", "w.bin") * separate_weights
        self.source = run_clmlp(
            "emit", model, "--language", language, *options, cwd=directory
        ).stdout
        self.name, parameters = re.search(r"void (\w+)\((.*)\);", self.source).groups()
        self.input_widths, self.output_widths = (
            {int(i): int(width) for i, width in re.findall(rf"{kind}(\d+)\[(\d+)\]", parameters)}
            for kind in ("input", "output")
        )
        self.has_weights_parameter = "*" in parameters
        self.scalar_type = "double" if "double" in parameters else "float"
        self.dtype = np.dtype(np.float64 if self.scalar_type == "double" else np.float32)

    def get_labels(self, port_name):
        match = re.search(rf"^/\* {port_name} is .*index into (.*)\. \*/", self.source, re.M)
        return re.findall(r'"(.*?)"', match[1]) if match else None

    def format_call(self):
        """Returns the statements that compute one row."""
        names, statements = [], {"input": [], "output": []}
        for kind, widths in ("input", self.input_widths), ("output", self.output_widths):
            offset = 0
            for index, width in widths.items():
                names.append(f"{kind}{index}")
                element = f"[row * {sum(widths.values())} + {offset} + k]"
                copy = f"{names[-1]}[k] = x{element}"
                copy = copy if kind == "input" else f"y{element} = {names[-1]}[k]"
                statements["input"].append(f"{self.scalar_type} {names[-1]}[{width}];")
                statements[kind].append(f"{{ for (int k = 0; k < {width}; k++) {copy}; }}")
                offset += width
        call = f"{self.name}({', '.join(names + ['w'] * self.has_weights_parameter)});"
        return "\n".join(["", *statements["input"], call, *statements["output"], ""])

    def write_application(self, template, file_name, **fields):
        fields = {
            "source": self.source,
            "scalar_type": self.scalar_type,
            "call": self.format_call(),
            **fields,
        }
        (self.directory / file_name).write_text(template.format(**fields))
        return file_name

    def compile_shader(self, *options, version="450"):
        if self.language == "glsl":
            file_name = self.write_application(
                GLSL_APPLICATION_TEMPLATE, "main.comp", version=version
            )
        else:
            file_name = self.write_application(HLSL_APPLICATION_TEMPLATE, "main.hlsl")
            options += ("-D", "-S", "comp", "-e", "main")
        log = run_tool("glslangValidator", *options, file_name, directory=self.directory)
        assert "WARNING" not in log, log

    def run_on_cpu(self, x, y, compiler):
        is_cuda = self.language == "cuda"
        file_name = self.write_application(
            C_APPLICATION_TEMPLATE,
            "main.cpp" if is_cuda else "main.c",
            source=CUDA_EMULATION_PREAMBLE * is_cuda + self.source,
            w_count=(self.directory / "w.bin").stat().st_size // self.dtype.itemsize,
            x_count=x.size,
            y_count=y.size,
            row_count=len(x),
        )
        command = ["clang++"] if is_cuda else [*compiler.split(), *STRICT_C_OPTIONS]
        run_tool(*command, file_name, "-lm", "-o", "main", directory=self.directory)
        run_tool("./main", directory=self.directory)

    def run_on_vulkan(self, row_count):
        self.compile_shader("-V", "-o", "main.spv")
        run_tool(
            Path(build_shader_runner().name, "run_shader"),
            *f"main.spv {row_count} w.bin x.bin y.bin".split(),
            directory=self.directory,
            env=os.environ | {"VK_LOADER_DRIVERS_SELECT": "lvp*"},
        )

    def compute_outputs(self, arrays, compiler="gcc"):
        """Returns [rows, width] for each key of output_widths. An input may have a single row."""
        inputs = [np.reshape(arrays[i], (-1, width)) for i, width in self.input_widths.items()]
        row_count = max(map(len, inputs))
        x = np.hstack([np.broadcast_to(a, (row_count, a.shape[1])) for a in inputs])
        y = np.full((row_count, sum(self.output_widths.values())), np.nan, self.dtype)
        x.astype(self.dtype).tofile(self.directory / "x.bin")
        y.tofile(self.directory / "y.bin")
        if self.language in ("glsl", "hlsl"):
            self.run_on_vulkan(row_count)
        else:
            self.run_on_cpu(x, y, compiler)
        y = np.fromfile(self.directory / "y.bin", self.dtype).reshape(y.shape)
        return dict(
            zip(self.output_widths, np.hsplit(y, np.cumsum(list(self.output_widths.values()))))
        )

    def compile_with_nvrtc(self):
        """Returns the PTX of a kernel that calls the function. A warning is a failure."""
        nvrtc, program, size = load_nvrtc(), ctypes.c_void_p(), ctypes.c_size_t()
        source = (
            self.directory / self.write_application(CUDA_KERNEL_TEMPLATE, "main.cu")
        ).read_bytes()
        assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, None, 0, None, None) == 0
        status = nvrtc.nvrtcCompileProgram(program, 0, None)
        texts = []
        for name in "ProgramLog", "PTX":
            getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
            texts.append(ctypes.create_string_buffer(size.value))
            getattr(nvrtc, f"nvrtcGet{name}")(program, texts[-1])
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        assert status == 0 and not texts[0].value, texts[0].value.decode()
        return texts[1].value.decode()


@cache
def build_shader_runner():
    """Returns a temporary directory, which the cache keeps until the process exits."""
    directory = tempfile.TemporaryDirectory()
    source_path = PROJECT_ROOT / "tests/vulkan/run_shader.c"
    options = [*STRICT_C_OPTIONS, "-lvulkan", "-o", "run_shader"]
    run_tool("cc", source_path, *options, directory=directory.name)
    return directory


@cache
def load_nvrtc():
    package = distribution("nvidia-cuda-nvrtc-cu12")
    return ctypes.CDLL(package.locate_file("nvidia/cuda_nvrtc/lib/libnvrtc.so.12"))
