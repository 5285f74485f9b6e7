import os

import pytest
from support import write_identity_model

# Most kernels are compiled only once per test run, so the disk cache would only add time.
os.environ.setdefault("CLMLP_CACHE", "off")


@pytest.fixture
def make_identity_model(tmp_path):
    """A factory for a model whose output equals its input, which exposes the parsed values."""
    return lambda *shape, **options: write_identity_model(
        tmp_path / "identity.onnx", *shape, **options
    )
