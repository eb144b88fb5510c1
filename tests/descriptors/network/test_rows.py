"""The values and layout of a network's rows, against ONNX's reference evaluator."""

import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import reidkit as rk
from reidkit.descriptors.columns import FeatureLayout
from reidkit.descriptors.network.openvino_core import get_core
from tests.onnx_graphs import SIZE, GraphBuilder, write_convolutional_network, write_transformer

STAGES = ["stage1", "stage2", "stage3"]


def normalize_pixels(images):
    return (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def evaluate_tensors(path, inputs, names):
    batch = inputs.transpose(0, 3, 1, 2).astype(np.float32)
    return ReferenceEvaluator(str(path)).run(names, {"images": batch})


def pool_stripes(feature_map):
    """Pool a map of shape (n_images, channels, height, width) as the documentation specifies."""
    height, width = feature_map.shape[2:]
    weights = np.exp(-0.5 * ((np.arange(width) - (width - 1) / 2) / (width / 4)) ** 2)
    rows = np.average(feature_map, axis=3, weights=weights).repeat(8, axis=2)
    stripes = np.hstack([rows[..., i * height : (i + 2) * height].mean(axis=2) for i in range(7)])
    return np.sign(stripes) * np.sqrt(np.abs(stripes))


def compute_expected_rows(path, inputs):
    embedding, *feature_maps = evaluate_tensors(path, inputs, ["embedding", *STAGES])
    return np.hstack([embedding, *map(pool_stripes, feature_maps)])


def assert_rows_close(actual, expected):
    """Compare signed squares, since a square root amplifies rounding errors near zero."""
    assert_allclose(actual * np.abs(actual), expected * np.abs(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 1},
        {"batch_size": 3},
        {"channels_last": True},
        {"size": ("H", "W")},
        {"save_as_external_data": True, "size_threshold": 64, "location": "weights.data"},
    ],
    ids=str,
)
def test_rows_are_the_embedding_and_stripes_of_the_last_stages(options, onnx_path, images):
    path = write_convolutional_network(onnx_path.with_name("variant.onnx"), **options)
    actual = rk.Network(path, size=SIZE if "size" in options else None).extract(images)
    assert_rows_close(actual, compute_expected_rows(onnx_path, normalize_pixels(images)))


@pytest.mark.parametrize("channels_last", [False, True])
def test_uint8_input_receives_unscaled_pixels(channels_last, onnx_path, images):
    path = write_convolutional_network(
        onnx_path.with_name("uint8.onnx"), dtype=TensorProto.UINT8, channels_last=channels_last
    )
    actual = rk.Network(path, channel_order="BGR", feature_maps=False).extract(images)
    [expected] = evaluate_tensors(onnx_path, images[..., ::-1], ["embedding"])
    assert_allclose(actual, expected, atol=1e-3)
    with pytest.raises(ValueError, match="must be None for a network with a uint8 input"):
        rk.Network(path, mean=0.5).extract(images)


def test_float16_input_is_converted(onnx_path, images):
    path = write_convolutional_network(onnx_path.with_name("half.onnx"), dtype=TensorProto.FLOAT16)
    [expected] = evaluate_tensors(onnx_path, normalize_pixels(images), ["embedding"])
    assert_allclose(rk.Network(path, feature_maps=False).extract(images), expected, atol=5e-3)


def test_statistics_are_in_rgb_order_for_a_bgr_network(onnx_path, images):
    network = rk.Network(onnx_path, channel_order="BGR", mean=(0.1, 0.5, 0.9), std=0.5)
    inputs = ((images / 255 - [0.1, 0.5, 0.9]) / 0.5)[..., ::-1]
    assert_rows_close(network.extract(images), compute_expected_rows(onnx_path, inputs))


def test_transformer_gives_patch_tokens_at_three_depths(tmp_path, images):
    path, image = write_transformer(tmp_path / "vit.onnx"), images[:1]
    names = ["embedding", "block1", "block3", "block5"]
    embedding, *tokens = evaluate_tensors(path, normalize_pixels(image), names)
    feature_maps = [each[:, 1:].transpose(0, 2, 1).reshape(1, 6, 8, 4) for each in tokens]
    expected = np.hstack([embedding, *map(pool_stripes, feature_maps)])
    assert_rows_close(rk.Network(path).extract(image), expected)


def test_wide_maps_are_reduced_by_averaging_adjacent_channels(tmp_path, images):
    path = write_convolutional_network(tmp_path / "wide.onnx", widths=(2, 3, 4, 2840))
    actual = rk.Network(path).extract(images[:1])
    [last_map] = evaluate_tensors(path, normalize_pixels(images[:1]), ["stage3"])
    assert actual.shape == (1, 9 + 7 * (3 + 4 + 1420))
    expected = pool_stripes(last_map.reshape(1, 1420, 2, 4, 2).mean(axis=2))
    assert_rows_close(actual[:, -7 * 1420 :], expected)


def test_graph_without_maps_gives_the_embedding(tmp_path, images):
    builder = GraphBuilder()
    output = builder.add("GlobalAveragePool", "images")
    path = builder.write(tmp_path / "mean.onnx", ["N", 3, *SIZE], [output])
    expected = normalize_pixels(images).mean(axis=(1, 2))
    assert_allclose(rk.Network(path).extract(images), expected, atol=1e-5)


def test_normalization_centres_the_maps_but_not_the_embedding(onnx_path, images):
    network = rk.Network(onnx_path).fit(images)
    raw, layout = network.extract(images), network.get_layout()
    assert layout.embeddings == [slice(0, 9)]
    assert layout.blocks == [slice(9, 44), slice(44, 86), slice(86, 135)]
    assert_array_equal(layout.vertical_positions[:44], [*[np.nan] * 9, *np.r_[1:8].repeat(5) / 8])
    assert FeatureLayout.join([layout, layout]).embeddings == [slice(0, 9), slice(135, 144)]
    blocks = [raw[:, :9], *((raw - raw.mean(axis=0))[:, block] for block in layout.blocks)]
    expected = [block / np.linalg.norm(block, axis=1, keepdims=True) for block in blocks]
    assert_allclose(network.transform(images), np.hstack(expected), atol=1e-5)


def test_rows_are_independent_of_threads_and_batches(onnx_path, pedestrians):
    images = pedestrians.images[:37]
    expected = [rk.Network(onnx_path, n_jobs=2).extract([image])[0] for image in images]
    assert_rows_close(rk.Network(onnx_path, n_jobs=3).extract(images), np.array(expected))
    assert rk.Network(onnx_path).extract([]).shape == (0, 135)


@pytest.mark.parametrize("number", ["0277", "0287", "0288"])
def test_intel_networks_receive_bgr_pixels_by_name_and_by_path(number, model_directory):
    path = model_directory / f"person-reidentification-retail-{number}.xml"
    image = np.random.default_rng(0).integers(256, size=(1, 256, 128, 3), dtype=np.uint8)
    config = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 0}
    model = get_core().compile_model(path, "CPU", config)
    expected = model(image[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32))[0]
    actual = rk.Network(f"intel-{number}").extract(image)
    assert_allclose(actual[:, :256], expected, atol=1e-4)
    assert_array_equal(rk.Network(path).extract(image), actual)


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("person-reidentification-retail-0277.xml", [256, 384, 512]),
        ("osnet_x0_25_msmt17.onnx", [64, 96, 128]),
    ],
)
def test_pretrained_networks_give_their_three_stages(filename, expected, model_directory):
    blocks = rk.Network(model_directory / filename).get_layout().blocks
    assert [(block.stop - block.start) / 7 for block in blocks] == expected


def test_callable_receives_a_private_rgb_batch_one_call_at_a_time(images):
    active_calls = []

    def embed(batch):
        active_calls.append(batch)
        time.sleep(0.01)
        assert len(active_calls) == 1
        rows = batch[:, 0, 0].tolist()
        active_calls.pop()[:] = 0
        return rows

    functions = embed, lambda batch: batch[:, 1, 1]
    features = [rk.Network(function, size=SIZE, normalize=False) for function in functions]
    model = rk.ReIdentifier(features, "euclidean", n_jobs=3).fit(images, np.arange(7) // 2)
    assert_array_equal(model.transform(images), np.hstack([images[:, 0, 0], images[:, 1, 1]]))


@pytest.mark.parametrize("method", ["auto", "kfda", "np-mfml"])
def test_protocol_uses_the_embedding_columns(method, pedestrians):
    def embed(batch):
        return batch[:, :, 4:12].reshape(len(batch), -1) / 255

    network = rk.Network(embed, size=SIZE)
    [split] = rk.make_splits(pedestrians, trials=1)
    model = rk.ReIdentifier(network, method)
    query, gallery = pedestrians[split.query], pedestrians[split.gallery]
    distances = rk.train(pedestrians[split.train], model).pairwise_distances(
        query.images, gallery.images, query_cameras=query.cameras, gallery_cameras=gallery.cameras
    )
    expected = rk.evaluate(distances, query.ids, gallery.ids, query.cameras, gallery.cameras)
    assert rk.run_protocol(pedestrians, model, 1).map == pytest.approx(expected.map, abs=0.05)
