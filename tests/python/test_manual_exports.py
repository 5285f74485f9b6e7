"""Exports a model with each statement in docs/importing.md, and runs the exported file."""

import os
import re

import numpy as np
import onnx
import pytest
from support import PROJECT_ROOT, assert_close, run_model_on_arrays

pytestmark = pytest.mark.long

EXPORT_TABLE = (PROJECT_ROOT / "docs/importing.md").read_text().split("\n## ")[0]
EXPORT_STATEMENTS = re.findall(r"^\| (.*?) \| `(.*?)`", EXPORT_TABLE, re.M)
X = np.random.default_rng(0).normal(size=(9, 5)).astype(np.float32)


def create_pytorch_model():
    import safetensors.torch
    import torch
    from torch import nn

    model = nn.Sequential(nn.Linear(5, 300), nn.ReLU(), nn.Linear(300, 3))
    namespace = {"torch": torch, "safetensors": safetensors, "model": model}
    return namespace | {"example": torch.zeros(2, 5)}, model(torch.from_numpy(X)).detach()


def create_keras_model():
    os.environ.setdefault("KERAS_BACKEND", "torch")
    import keras

    layers = [keras.Input((5,)), keras.layers.Dense(8, "gelu"), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential(layers)
    return {"model": model}, model.predict(X, verbose=0)


def create_scikit_learn_model():
    import skl2onnx
    from sklearn import neural_network, pipeline, preprocessing

    steps = preprocessing.StandardScaler(), neural_network.MLPRegressor(random_state=0, tol=1)
    fitted_pipeline = pipeline.make_pipeline(*steps).fit(X, X[:, :3])
    return {
        "onnx": onnx,
        "skl2onnx": skl2onnx,
        "pipeline": fitted_pipeline,
        "X": X,
    }, fitted_pipeline.predict(X)


MODEL_FACTORIES = {
    "PyTorch": create_pytorch_model,
    "Keras 3": create_keras_model,
    "scikit-learn": create_scikit_learn_model,
    "A `state_dict`": create_pytorch_model,
}


@pytest.mark.parametrize("framework", sorted({*MODEL_FACTORIES, *dict(EXPORT_STATEMENTS)}))
def test_exported_model_matches_framework_output(framework, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    statement = dict(EXPORT_STATEMENTS)[framework]
    namespace, expected = MODEL_FACTORIES[framework]()
    exec(statement, namespace)
    model = re.search(r'"(model\.\w+)"', statement)[1]
    options = ["--layers", "0:relu,2:none"] if model.endswith("safetensors") else []
    (actual,) = run_model_on_arrays(model, [X], tmp_path, *options)
    assert_close(actual, expected)
