"""A fitted model contains its network, and stored features identify theirs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import reidkit as rk
from reidkit.storage.encoding import compute_fingerprint
from tests.onnx_graphs import write_convolutional_network

IDS = np.arange(7) // 2


@pytest.mark.parametrize("has_external_data", [False, True])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_model_outlives_its_file(has_external_data, is_replaced, tmp_path, images):
    options = {"save_as_external_data": has_external_data, "size_threshold": 64}
    path = write_convolutional_network(tmp_path / "network.onnx", **options)
    model = rk.ReIdentifier(rk.Network(path), "euclidean").fit(images, IDS)
    expected = model.transform(images)
    for file in tmp_path.iterdir():
        file.unlink()
    if is_replaced:
        write_convolutional_network(path, seed=1)
    rk.save(model, tmp_path / "model")
    loaded = rk.load(tmp_path / "model")
    refitted = [clone(each).fit(images, IDS) for each in (model, loaded)]
    for each in (loaded, pickle.loads(pickle.dumps(model)), *refitted):
        assert_array_equal(each.transform(images), expected)
        assert compute_fingerprint(each) == compute_fingerprint(model)


def test_model_file_contains_the_network_once(onnx_path, tmp_path, images):
    model = rk.ReIdentifier(rk.Network(onnx_path), "euclidean").fit(images, IDS)
    rk.save(model, tmp_path / "model")
    assert (tmp_path / "model").read_bytes().count(onnx_path.read_bytes()) == 1


def test_saved_model_keeps_its_selection_of_maps(onnx_path, tmp_path, images, monkeypatch):
    rk.save(network := rk.Network(onnx_path).fit(images), tmp_path / "model")
    expected = network.transform(images)
    monkeypatch.setattr("reidkit.descriptors.network.estimator._select_feature_maps", lambda _: [])
    assert_array_equal(rk.load(tmp_path / "model").transform(images), expected)


def test_gallery_refuses_other_weights_under_the_same_name(onnx_path, tmp_path, images):
    def fit_on_rows():  # the same rows, so that only the weights differ
        return rk.ReIdentifier(str(onnx_path), "euclidean").fit(rows, IDS)

    rows = rk.Network(onnx_path).extract(images)
    keys = rk.Gallery.create(tmp_path / "gallery", fit_on_rows()).add(images)
    write_convolutional_network(onnx_path, seed=1)
    [[match]] = rk.Gallery.open(tmp_path / "gallery").search(images[[4]], 1)
    assert (match.key, match.distance) == (keys[4], pytest.approx(0, abs=1e-4))
    with pytest.raises(ValueError, match="another model"):
        rk.Gallery.create(tmp_path / "gallery", fit_on_rows(), exist_ok=True)


def test_set_params_reads_the_new_network(onnx_path, images):
    other_path = write_convolutional_network(onnx_path.with_name("other.onnx"), seed=1)
    network = rk.Network(onnx_path).fit(images).set_params(model=other_path)
    assert_array_equal(network.extract(images), rk.Network(other_path).extract(images))


def test_callable_cannot_be_saved(tmp_path, images):
    network = rk.Network(lambda batch: batch[:, 0, 0]).fit(images)
    with pytest.raises(ValueError, match=r"callable can't be saved.*\.onnx"):
        rk.save(network, tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_stored_features_are_refused_for_other_weights(onnx_path, tmp_path, pedestrians):
    data = rk.extract_features(pedestrians[:12], f"elf6,{onnx_path}", tmp_path / "features.npz")
    selected = rk.extract_features(data, str(onnx_path))
    assert_array_equal(selected.features, rk.Network(onnx_path).extract(pedestrians.images[:12]))
    model = rk.train(selected, rk.ReIdentifier(learner="euclidean"))
    write_convolutional_network(onnx_path, seed=1)
    assert len(rk.Gallery.create(tmp_path / "gallery", model).add_dataset(selected)) == 12
    with pytest.raises(ValueError, match="have changed since these features were extracted"):
        rk.train(data)
    with pytest.raises(ValueError, match="extract it again"):
        rk.train(data, rk.ReIdentifier(str(onnx_path)))


def test_dask_workers_need_no_file(onnx_path, images):
    from distributed import Client

    network = rk.Network(onnx_path)
    expected = network.extract(images)
    onnx_path.unlink()
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**options) as client, rk.use_cluster(client):
        assert_allclose(network.extract(images), expected, atol=1e-4)
