"""The benchmark suites. A suite is a set of backends that are timed on the same cases."""

from collections.abc import Callable, Iterator
from functools import partial

from gpu_backends import (
    configure_clmlp_pinned_arrays,
    configure_pytorch_cuda_graph,
    configure_pytorch_host_arrays,
)
from gpu_training_backends import configure_clmlp_device_step, configure_pytorch_graph_step
from inference_backends import (
    CORE_COUNT,
    BackendConfiguration,
    BenchmarkCase,
    configure_clmlp,
    configure_clmlp_device_buffers,
    configure_onnx_runtime,
    configure_openvino,
    configure_pytorch,
    configure_random_network_baseline,
)
from latency_backends import (
    configure_clmlp_timed_from_c,
    configure_onnx_runtime_timed_from_c,
    configure_other_clmlp_build,
    configure_rtneural,
)
from latency_options import LATENCY_SUITE
from neural_field_backends import (
    configure_clmlp_neural_field_step,
    configure_pytorch_neural_field_step,
)
from training_backends import (
    configure_clmlp_gradient,
    configure_clmlp_step,
    configure_pytorch_gradient,
    configure_pytorch_step,
)

Backend = Callable[[BenchmarkCase], Iterator[BackendConfiguration]]

HALF_WEIGHTS_BACKEND = "(clmlp, half weights)"
GPU_TRAINING_SUITE = "gpu-step"
RANDOM_NETWORKS_SUITE = "sweep"

# The first backend of each suite is clmlp. A backend whose name is in parentheses is reported, but
# is not a baseline.
SUITES: dict[str, dict[str, Backend]] = {
    "cpu": {
        "clmlp": configure_clmlp,
        "ONNX Runtime": configure_onnx_runtime,
        "PyTorch": configure_pytorch,
        "OpenVINO": configure_openvino,
        "(clmlp, device buffers)": configure_clmlp_device_buffers,
        HALF_WEIGHTS_BACKEND: partial(configure_clmlp, half_weights=True),
        "(CLBlast, layer by layer)": partial(configure_clmlp, route="clblast"),
        "ONNX Runtime, one call": partial(
            configure_onnx_runtime, thread_counts=[CORE_COUNT], chunk_sizes=()
        ),
    },
    RANDOM_NETWORKS_SUITE: {
        "clmlp": configure_clmlp,
        "baseline": configure_random_network_baseline,
    },
    LATENCY_SUITE: {
        "clmlp": configure_clmlp_timed_from_c,
        "ONNX Runtime": configure_onnx_runtime_timed_from_c,
        "RTNeural, Model": partial(configure_rtneural, function_name="run_dynamic_model"),
        "RTNeural, ModelT": partial(configure_rtneural, function_name="run_static_model"),
        "(clmlp, other library)": configure_other_clmlp_build,
    },
    "step": {"clmlp": configure_clmlp_step, "PyTorch": configure_pytorch_step},
    **{
        name: {
            "clmlp": partial(configure_clmlp_neural_field_step, has_hash_grid=has_hash_grid),
            "PyTorch": partial(configure_pytorch_neural_field_step, has_hash_grid=has_hash_grid),
        }
        for name, has_hash_grid in (("hash-grid-step", True), ("pinn-step", False))
    },
    "gradient": {
        "clmlp": configure_clmlp_gradient,
        "PyTorch": configure_pytorch_gradient,
        "(PyTorch, one call)": partial(configure_pytorch_gradient, chunk_sizes=()),
    },
    "gpu": {
        "clmlp": configure_clmlp_device_buffers,
        "PyTorch": configure_pytorch_cuda_graph,
        "(PyTorch, TF32)": partial(configure_pytorch_cuda_graph, precision="tf32"),
        "(PyTorch, float16)": partial(configure_pytorch_cuda_graph, precision="float16"),
        "(clmlp, float16)": partial(configure_clmlp_device_buffers, compute_float16=True),
        "(same, feature-major)": partial(
            configure_clmlp_device_buffers, compute_float16=True, feature_major=True
        ),
    },
    GPU_TRAINING_SUITE: {
        "clmlp": configure_clmlp_device_step,
        "PyTorch": configure_pytorch_graph_step,
        "(PyTorch, bfloat16)": partial(configure_pytorch_graph_step, uses_bfloat16=True),
        "(clmlp, float16)": partial(configure_clmlp_device_step, compute_float16=True),
    },
    "gpu-host": {
        "clmlp": configure_clmlp,
        "PyTorch": configure_pytorch_host_arrays,
        "(clmlp, pinned)": configure_clmlp_pinned_arrays,
        "(PyTorch, pinned)": partial(configure_pytorch_host_arrays, is_pinned=True),
    },
}
