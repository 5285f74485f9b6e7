"""Threads, forks and worker processes."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import clmlp
import numpy as np
import pytest
from support import get_environment_without_opencl_driver


@pytest.mark.parametrize("seed", [None, 0])
def test_threads_share_one_model(seed):
    model = clmlp.create_mlp([16, 64, 64, 4], "tanh", device="host")
    batches = np.random.default_rng(0).normal(size=(400, 200, 16))
    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(lambda x: model(x, seed=seed), batches))
    np.testing.assert_allclose(actual, list(map(model, batches)), rtol=0, equal_nan=False)


@pytest.mark.parametrize("seed", [None, 0])
def test_a_call_releases_the_gil(seed, monkeypatch):
    model = clmlp.create_mlp([1, 256, 256, 1], device="host")
    x, start_event, order = np.ones((100_000, 1), np.float32), threading.Event(), []
    # Reseeding reads the system's entropy, which would also release the GIL.
    monkeypatch.setattr("secrets.randbits", lambda bit_count: 0)
    thread = threading.Thread(target=lambda: start_event.wait() and order.append("other thread"))
    thread.start()
    original_interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        start_event.set()
        model(x, seed=seed)
        order.append("call returned")
    finally:
        sys.setswitchinterval(original_interval)
    thread.join()
    assert order == ["other thread", "call returned"]


def test_a_model_is_freed_without_the_cycle_collector(dense_model_path):
    gc.disable()
    try:
        reference = weakref.ref(clmlp.load(dense_model_path))
        assert reference() is None
    finally:
        gc.enable()


POOL_SCRIPT = """
import multiprocessing, sys
import clmlp, numpy as np

if __name__ == "__main__":
    model = clmlp.load(sys.argv[1])
    batches = np.random.default_rng(0).normal(size=(3, 50_000, 5))
    expected = list(map(model, batches))
    model.describe_device()  # starts the driver
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            np.testing.assert_allclose(pool.map(model, batches), expected, 0, 1e-5, False)
        print(method)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            pool.apply(clmlp.Trainer, [model])
        except clmlp.Error as error:
            print(error)
"""


def test_worker_processes_run_a_pickled_model(dense_model_path, run_script):
    output = run_script(POOL_SCRIPT, dense_model_path).stdout
    assert output.startswith("fork\nspawn\n") and "does not work after a fork" in output


FORK_SCRIPT = """
import os, sys
import clmlp

model = clmlp.load(sys.argv[1])
model([0, 0, 0, 0])
if os.fork():
    os.wait()
print(*model([0, 0, 0, 0]))
"""


def test_the_child_of_a_fork_draws_other_samples(random_output_model_path, run_script):
    child, parent = np.loadtxt(
        run_script(FORK_SCRIPT, random_output_model_path).stdout.splitlines()
    )
    assert np.abs(child - parent).min() > 0


DRIVERLESS_SCRIPT = """
import sys
import clmlp

model = clmlp.load(sys.argv[1])
print([device.name for device in clmlp.list_devices()], model.jacobian()([0] * 5).shape)
print([name for name in ("pandas", "pyopencl", "sklearn", "tqdm") if name in sys.modules])
try:
    clmlp.Trainer(model)
except clmlp.NoDeviceError as error:
    print(error)
"""


def test_only_training_needs_a_driver(dense_model_path, run_script, tmp_path):
    environment = get_environment_without_opencl_driver(tmp_path)
    output = run_script(DRIVERLESS_SCRIPT, dense_model_path, environment=environment).stdout
    assert output.startswith("['host'] (3, 5)\n[]\n") and "pocl-opencl-icd" in output
