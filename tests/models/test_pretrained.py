import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import reidkit as rk
from tests.onnx_graphs import write_convolutional_network


@pytest.fixture
def network_path(tmp_path):
    write_convolutional_network(tmp_path / "network.onnx")
    return tmp_path / "network.onnx"


def test_pretrained_model_ranks_by_the_networks_own_cosine(network_path, pedestrians):
    images = pedestrians.images[:6]
    embeddings = rk.Network(network_path, feature_maps=False).extract(images)
    expected = 2 * cdist(embeddings, embeddings, "cosine")
    with_maps = rk.ReIdentifier(f"elf6,{network_path}", "cosine").fit(pedestrians.images[6:9])
    for model in (rk.load_pretrained(network_path), with_maps):
        assert_allclose(model.pairwise_distances(images, images), expected, atol=1e-5)


def test_features_without_a_network_are_refused():
    with pytest.raises(ValueError, match="must include a network"):
        rk.load_pretrained("gog")


@pytest.mark.parametrize("name", ["euclidean", "Cosine", "manhattan"])
def test_metric_names_match_scipy(name):
    rng = np.random.default_rng(0)
    Q, G, ids = rng.normal(size=(30, 4)), rng.normal(size=(30, 4)), np.arange(30)
    expected = rk.evaluate(cdist(Q, G, name.lower().replace("manhattan", "cityblock")), ids, ids)
    assert_array_equal(rk.evaluate_embeddings(Q, G, ids, ids, metric=name).ranks, expected.ranks)
    with pytest.raises(ValueError, match="metric must be"):
        rk.rerank(Q, G, "one-to-one", metric=f"{name}s")


def test_training_the_default_descriptors_points_to_the_network(pedestrians, caplog):
    caplog.set_level("INFO", "reidkit")
    rk.train(pedestrians[:6], rk.ReIdentifier("elf6"))
    assert "--features pretrained" not in caplog.text
    rk.train(pedestrians[:6])
    assert caplog.text.count("--features pretrained") == 1
