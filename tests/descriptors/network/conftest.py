import numpy as np
import pytest

from tests.onnx_graphs import SIZE, write_convolutional_network


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(256, size=(7, *SIZE, 3), dtype=np.uint8)


@pytest.fixture
def onnx_path(tmp_path):
    return write_convolutional_network(tmp_path / "network.onnx")
