from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import reidkit as rk
from reidkit.descriptors.feature_union import FeatureExtractor
from reidkit.evaluation.shared_gram import SharedGram
from tests.helpers import make_clustered_features


# A method that selects no hyperparameter has one correct result, so it also has an upper bound.
@pytest.mark.parametrize(
    ("name", "features", "method", "min_rank1", "max_rank1"),
    [
        ("viper", "gog", "kfda", 48.4, 49.4),
        ("viper", "gog", "euclidean", 21.0, 21.3),
        ("viper", "gog", "np-mfml", 50.3, None),
        ("viper", "gog", "sm-mfml", 50.0, None),
        ("viper", "lomo", "xqda", 39.5, 40.0),
        ("grid", "gog", "kfda", 24.4, 26.4),
        ("grid", "gog", "np-mfml", 25.7, None),
        ("grid", "lomo", "xqda", 16.7, 17.2),
        ("grid", "auto", "auto", 33, None),
    ],
)
def test_rank1_on_the_published_splits(
    request, real_data, name, features, method, min_rank1, max_rank1
):
    splits, model = real_data / f"data/splits/{name}.json", rk.ReIdentifier(features, method)
    rank1 = 100 * rk.run_protocol(request.getfixturevalue(name), model, splits=splits).cmc[0]
    assert rank1 >= min_rank1
    assert max_rank1 is None or rank1 <= max_rank1


# With its embedding branch, the default learner would decline to learn shuffled identities at all.
@pytest.mark.parametrize(
    "method", [rk.FusedKFDA(embeddings=[]), "kfda", "np-mfml", "sm-mfml", "xqda"], ids=str
)
def test_shuffled_identities_give_chance_accuracy_unless_test_labels_leak(method):
    X, y, cameras = make_clustered_features(60, 2, n_features=300)
    y[cameras == 1] = np.random.default_rng(0).permutation(60)
    data, model = (
        rk.Dataset(y, cameras, features=X),
        rk.ReIdentifier(learner=method, calibrate=False),
    )
    assert rk.run_protocol(data, model, 3).cmc[0] < 0.15  # chance is 1 / 30

    # The control: a model that is trained on the test labels memorizes them.
    split = rk.make_splits(data)[0]
    D = model.fit(X, y, cameras).pairwise_distances(X[split.query], X[split.gallery])
    assert rk.evaluate(D, y[split.query], y[split.gallery]).cmc[0] > 0.5


@pytest.mark.parametrize("method", ["kfda", "np-mfml", "xqda"])
def test_shared_descriptors_and_gram_matrix_do_not_change_ranks(method, pedestrians, monkeypatch):
    spies = []
    for cls, name in [(FeatureExtractor, "extract_shards"), (SharedGram, "__init__")]:
        spy = mock.create_autospec(getattr(cls, name), side_effect=getattr(cls, name))
        monkeypatch.setattr(cls, name, spy)
        spies.append(spy)
    model = rk.ReIdentifier("gog,lomo", method, calibrate=False)
    trials = rk.run_protocol(pedestrians, model, 3)
    assert [spy.call_count for spy in spies] == [1, 1]
    for trial, split in zip(trials, rk.make_splits(pedestrians, trials=3), strict=True):
        train, query, gallery = (
            pedestrians[indices] for indices in (split.train, split.query, split.gallery)
        )
        D = model.fit(train.images, train.ids, train.cameras).pairwise_distances(
            query.images, gallery.images
        )
        assert_array_equal(trial.scores.ranks, rk.evaluate(D, query.ids, gallery.ids).ranks)


def test_pipeline_and_reidentifier_give_same_cmc(pedestrians):
    pipeline, model = make_pipeline(rk.ELF6(), rk.XQDA()), rk.ReIdentifier("elf6", rk.XQDA())
    assert_allclose(
        *(rk.run_protocol(pedestrians, estimator, 1).cmc for estimator in (pipeline, model))
    )


def test_gallery_all_ranks_each_image_against_the_others_and_the_distractors():
    X, y, _ = make_clustered_features(20)
    data = rk.Dataset(np.where(y < 17, y.astype(str), ""), features=X)
    split = rk.make_splits(data, gallery="all")[0]
    D = rk.pairwise_distances(X[split.query], X[split.gallery])
    np.fill_diagonal(D, np.inf)
    hits = y[split.gallery][D.argmin(axis=1)] == y[split.query]
    assert rk.run_protocol(data, rk.Euclidean(), 1, gallery="all").cmc[0] == hits.mean()


def test_cuhk01_sums_the_four_distances_between_two_identities():
    X, y, cameras = make_clustered_features(40)
    data = rk.Dataset(
        y, cameras, features=X, layout="CUHK01", roles=np.array(["query", "gallery"])[cameras]
    )
    split = rk.make_splits(data)[0]
    D = (
        rk.pairwise_distances(X[split.query], X[split.gallery])
        .reshape(20, 2, 20, 2)
        .sum(axis=(1, 3))
    )
    assert_allclose(
        rk.run_protocol(data, rk.Euclidean(), 1).cmc, rk.evaluate(D, range(20), range(20)).cmc
    )


def test_reranked_scores_are_reported_separately(pedestrians):
    model = rk.ReIdentifier("elf6", "euclidean")
    plain_summary, reranked_summary = (
        rk.run_protocol(pedestrians, model, 2, rerank=rerank).summary()
        for rerank in (None, "one-to-one")
    )
    assert reranked_summary.pop("reranked")["map"] != plain_summary["map"]
    assert reranked_summary == plain_summary


def test_spilling_to_disk_does_not_change_cmc(pedestrians, monkeypatch):
    expected = rk.run_protocol(pedestrians, rk.ReIdentifier("elf6"), 1).cmc
    monkeypatch.setattr("reidkit._utils.memmap.SPILL_BYTES", 0)
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 100_000)
    assert_array_equal(rk.run_protocol(pedestrians, rk.ReIdentifier("elf6"), 1).cmc, expected)


def test_training_excludes_distractors(pedestrians):
    data = replace(
        pedestrians[:30],
        ids=np.where(pedestrians.ids[:30] < 10, pedestrians.ids[:30].astype(str), ""),
    )
    model = rk.train(data, rk.ReIdentifier("elf6", "kfda"))
    assert len(model.learner_.embedder_.basis.vectors) == 20


def test_pretrained_network_adapts_to_viper(viper, real_data, model_directory):
    data, splits = rk.extract_features(viper, "pretrained"), real_data / "data/splits/viper.json"

    def compute_rank1(method, trials, supervision="identities"):
        model = rk.ReIdentifier(learner=method)
        return (
            100
            * rk.run_protocol(data, model, trials, splits=splits, supervision=supervision).cmc[0]
        )

    assert compute_rank1("cosine", 10) == pytest.approx(77.6, abs=1.5)
    assert compute_rank1("auto", 2) >= 89.5
    assert compute_rank1("auto", 2, "none") >= 86.5
