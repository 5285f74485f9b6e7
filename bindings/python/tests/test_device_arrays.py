"""Calls of a model on PyOpenCL arrays."""

import clmlp
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from support import assert_close

X = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.create_some_context(interactive=False))


def test_row_major_column_major_and_sliced_arrays(queue, dense_model_path):
    model = clmlp.load(dense_model_path)
    padded_array = cl_array.to_device(queue, np.pad(X, ((1, 0), (2, 1))))
    expected = model(X)
    for x in (
        cl_array.to_device(queue, X),
        cl_array.to_device(queue, X.copy("F")),
        padded_array[1:, 2:7],
    ):
        y = model(x)
        assert y.queue == queue
        assert_close(y.get(), expected)
    assert_close(model(padded_array[3, 2:7]).get(), expected[2])
    assert_close(model(cl_array.to_device(queue, X.reshape(2, 3, 5)))[1].get(), expected[3:])
    assert model(cl_array.empty(queue, (0, 5), np.float32)).shape == (0, 3)


def test_out_may_be_interleaved_with_the_input(queue, dense_model_path):
    model = clmlp.load(dense_model_path)
    records = cl_array.to_device(queue, np.pad(X, ((0, 0), (0, 3))))
    model(records[:, :5], out=records[:, 5:])
    assert_close(records.get(), np.hstack([X, model(X)]))


def test_a_run_waits_for_the_events_of_its_input_without_blocking(queue, dense_model_path):
    model = clmlp.load(dense_model_path)
    x = cl_array.to_device(queue, np.zeros_like(X))
    model(x).finish()
    input_event = cl.UserEvent(queue.context)
    x.add_event(input_event)
    y = model(x)
    cl.enqueue_copy(cl.CommandQueue(queue.context), x.data, X)
    status = y.events[-1].command_execution_status
    input_event.set_status(cl.command_execution_status.COMPLETE)
    assert status != cl.command_execution_status.COMPLETE
    assert_close(y.get(), model(X))


def test_named_inputs(queue, multi_port_model_path):
    model, a, b = clmlp.load(multi_port_model_path), X[:, :2].copy(), X[:, 2:4].copy()
    outputs = model(b=cl_array.to_device(queue, b), a=cl_array.to_device(queue, a))
    assert_close(outputs["difference"].get(), a - b)
    with pytest.raises(TypeError, match="'b' must be a PyOpenCL array"):
        model(cl_array.to_device(queue, a), b)


def test_invalid_arrays(queue, dense_model_path):
    model, x = clmlp.load(dense_model_path), cl_array.to_device(queue, X)
    with pytest.raises(TypeError, match="is float64, but the model computes in float32"):
        model(cl_array.to_device(queue, X.astype(np.float64)))
    for strided in x[::-1], cl_array.empty(queue, (6, 10), np.float32)[:, ::2]:
        with pytest.raises(ValueError, match="expected contiguous rows or contiguous columns"):
            model(strided)
    with pytest.raises(ValueError, match="no input has a queue"):
        model(x.with_queue(None))
    with pytest.raises(TypeError, match="out for 'y'"):
        model(x, out=np.zeros((6, 3), np.float32))
    with pytest.raises(clmlp.ArgumentError, match="overlap"):
        model(x, out=x[:, :3])
    properties = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(clmlp.UnsupportedError, match="out of order"):
        model(x.with_queue(cl.CommandQueue(queue.context, properties=properties)))
