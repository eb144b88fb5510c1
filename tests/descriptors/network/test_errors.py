import numpy as np
import pytest
from onnx import TensorProto

import reidkit as rk
from reidkit.descriptors.network.openvino_core import import_openvino
from tests.onnx_graphs import SIZE, GraphBuilder, write_convolutional_network


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"size": (64, 16)}, r"fixed at \(32, 16\), got size=\(64, 16\)"),
        ({"size": 32}, r"size must be \(height, width\)"),
        ({"channel_order": "GBR"}, "channel_order must be 'RGB' or 'BGR', got 'GBR'"),
        ({"mean": (0.5, 0.5)}, "mean must be 1 or 3 finite numbers"),
        ({"mean": (123.7, 116.3, 103.5)}, "divide values for 0 to 255 by 255"),
        ({"std": 0}, r"std in \(0, 1\]"),
        ({"model": "intel-1"}, "model must be one of intel-0277"),
        ({"model": 3}, "model must be a name, a path or a callable, got 3"),
        ({"model": lambda x: x}, r"shape \(2, n_features\) for 2 images, got uint8 of shape"),
        ({"model": lambda x: np.eye(len(x))}, "always return 2 features, got 7"),
        ({"model": lambda x: np.full((len(x), 2), np.nan)}, "NaN or infinite"),
        ({"model": lambda x: x[:, 0, 0], "mean": 0}, "must be None for a callable"),
    ],
)
def test_invalid_parameters_are_named(parameters, message, onnx_path, images):
    with pytest.raises(ValueError, match=message):
        rk.Network(**{"model": onnx_path, "n_jobs": 1} | parameters).extract(images)


@pytest.mark.parametrize("filename", ["network.onnx", "network.xml"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", bytes(range(256))])
def test_file_of_another_kind_is_named(filename, content, tmp_path, images):
    (tmp_path / filename).write_bytes(content)
    (tmp_path / "network.bin").touch()
    with pytest.raises(ValueError, match=f"{filename} is not a readable ONNX or OpenVINO network"):
        rk.Network(tmp_path / filename).extract(images)


def test_missing_or_truncated_weights_are_named(tmp_path, model_directory, images):
    source = model_directory / "person-reidentification-retail-0288.xml"
    (tmp_path / "a.xml").write_bytes(source.read_bytes())
    with pytest.raises(FileNotFoundError, match=r"a\.bin"):
        rk.Network(tmp_path / "a.xml").extract(images)
    (tmp_path / "a.bin").write_bytes(source.with_suffix(".bin").read_bytes()[:1000])
    with pytest.raises(ValueError, match=r"a\.xml is not a readable"):
        rk.Network(tmp_path / "a.xml").extract(images)
    options = {"save_as_external_data": True, "size_threshold": 64, "location": "weights.data"}
    write_convolutional_network(tmp_path / "b.onnx", **options)
    (tmp_path / "weights.data").unlink()
    with pytest.raises(ValueError, match=r"(?s)b\.onnx is not a readable.*weights\.data"):
        rk.Network(tmp_path / "b.onnx").extract(images)


@pytest.mark.parametrize(
    ("operations", "options", "message"),
    [
        (["Relu"], {}, r"exactly 1 output must have shape \(N, n_features\), got tensor1"),
        (["Flatten", "GlobalMaxPool"], {}, "exactly 1 output .* got tensor1 .*, tensor2"),
        (["Flatten"], {"shape": [1, 1, 8, 8]}, r"input must have shape .* got \[1,1,8,8\]"),
        (["Flatten"], {"shape": [1, 8]}, r"input must have shape .* got \[1,8\]"),
        (["Flatten"], {"dtype": TensorProto.INT64}, "input must be float or uint8, got i64"),
        (["Flatten"], {"inputs": ["images", "mask"]}, "must have 1 input, got 2"),
    ],
)
def test_unsuitable_graph_is_named(operations, options, message, tmp_path, images):
    builder = GraphBuilder()
    x = builder.add("Sum", *options.get("inputs", ["images"]), name="sum")
    outputs = [builder.add(operation, x) for operation in operations]
    options = {"shape": [1, 3, *SIZE]} | options
    path = builder.write(tmp_path / "network.onnx", outputs=outputs, **options)
    with pytest.raises(ValueError, match=rf"network\.onnx.*{message}"):
        rk.Network(path).extract(images)


def test_non_finite_output_is_refused(tmp_path, images):
    builder = GraphBuilder()
    output = builder.add("Flatten", builder.add("Sqrt", "images"))
    path = builder.write(tmp_path / "network.onnx", [1, 3, *SIZE], [output])
    with pytest.raises(ValueError, match=r"network\.onnx returned NaN or infinite values"):
        rk.Network(path).extract(images)


def test_missing_extra_gives_the_install_command(monkeypatch, images):
    import_openvino.cache_clear()
    monkeypatch.setattr("reidkit._utils.optional.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"pip install .*\[network\]"):
        rk.Network("intel-0288").extract(images)
