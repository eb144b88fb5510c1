import numpy as np
import pytest
from numpy.testing import assert_allclose

import reidkit as rk
from reidkit.gallery import sampling
from reidkit.ranking.cohort import Cohort
from tests.gallery.helpers import DIMENSION, make_rows
from tests.helpers import make_clustered_features

NOISE = 0.5
CAMERA_OFFSETS = 0.4 * make_rows(2, seed=9)
CENTROIDS = make_rows(5000, seed=1)
IMPOSTOR_IDS = np.arange(4000, 5000)


def make_samples(ids, cameras=0, seed=0):
    return CENTROIDS[ids] + CAMERA_OFFSETS[cameras] + NOISE * make_rows(len(ids), 100 + seed)


def measure_match_rate(gallery, queries, **options):
    results = gallery.search_embeddings(queries, 1, false_accept_rate=0.1, **options)
    return np.mean(list(map(bool, results)))


def get_probabilities(gallery, queries, k=1, **options):
    results = gallery.search_embeddings(queries, k, **options)
    return np.array([[match.probability for match in matches] for matches in results])


@pytest.mark.parametrize("query_camera", [0, 1])
@pytest.mark.parametrize(
    ("identity_count", "entries_per_identity", "grouping"),
    [(100, 1, "labels"), (60, 8, "labels"), (60, 8, "tracks"), (80, 3, None), (2000, 1, None)],
)
def test_false_accept_rate_holds_without_a_calibration(
    gallery, identity_count, entries_per_identity, grouping, query_camera
):
    ids = np.arange(identity_count).repeat(entries_per_identity)
    cameras = np.arange(len(ids)) % 2
    groups = {grouping: ids} if grouping else {}
    gallery.add(make_samples(ids, cameras), cameras=cameras, **groups)
    impostors = make_samples(IMPOSTOR_IDS, query_camera, seed=1)
    min_rate = 0.04 if grouping == "labels" else 0.003  # hidden genuine pairs make it cautious
    assert min_rate < measure_match_rate(gallery, impostors, cameras=query_camera) < 0.2


def test_false_accept_rate_holds_for_queries_of_several_samples(gallery):
    gallery.add(make_samples(np.arange(100)), range(100), 0)
    impostors, genuine = (
        list(make_samples(ids.repeat(6), 1, seed=1).reshape(-1, 6, DIMENSION))
        for ids in (IMPOSTOR_IDS, np.arange(100))
    )
    assert 0.04 < measure_match_rate(gallery, impostors, cameras=1) < 0.2
    assert measure_match_rate(gallery, genuine, cameras=1) > 0.5


@pytest.mark.parametrize("searched_count", [10, 100, 1500])
def test_false_accept_rate_follows_the_number_of_identities_that_pass_a_filter(
    gallery, searched_count
):
    gallery.add(make_samples(np.arange(3000)), range(3000), timestamps=np.arange(3000))
    impostors = make_samples(IMPOSTOR_IDS, seed=1)
    assert 0.04 < measure_match_rate(gallery, impostors, until=searched_count - 1) < 0.2


def test_probabilities_match_the_observed_shares(gallery):
    ids, cameras = np.arange(200).repeat(2), np.arange(400) % 2
    gallery.add(make_samples(ids, 0), ids, cameras)
    query_ids = np.append(np.arange(1000) % 200, IMPOSTOR_IDS)
    matches = [match for (match,) in gallery.search(make_samples(query_ids, seed=1), 1)]
    stated = np.array([match.probability for match in matches])
    is_correct = query_ids == [match.label for match in matches]
    for mask in (stated < 0.2, (stated >= 0.2) & (stated < 0.8), stated >= 0.8):
        assert stated[mask].mean() == pytest.approx(is_correct[mask].mean(), abs=0.12)


def test_labelled_identities_share_the_probability(gallery):
    gallery.add(make_samples(np.arange(50)), range(50))
    query = make_samples([0]) + 0.2 * make_rows(1)
    assert get_probabilities(gallery, query)[0, 0] > 0.9
    gallery.add(make_samples([0]), "duplicate", keys=["duplicate"])
    assert_allclose(get_probabilities(gallery, query, 2), 0.5, atol=0.05)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("identity_count", [30, 400])
def test_copies_of_entries_change_no_answer(gallery, has_labels, identity_count):
    ids = np.arange(identity_count).repeat(2)
    X, queries = make_samples(ids), make_samples(np.arange(60), seed=1)
    answers = []
    for copy in range(3):
        keys = [f"{copy}-{index}" for index in range(len(X))]
        gallery.add(X, ids if has_labels else None, keys=keys)
        answers.append(
            [*get_probabilities(gallery, queries)[:, 0], measure_match_rate(gallery, queries)]
        )
    assert_allclose(answers[1:], [answers[0]] * 2, rtol=1e-9)


def test_unlabelled_near_duplicates_count_as_one_identity(gallery):
    X, queries = make_samples(np.arange(40)), make_samples(np.arange(40), seed=1)
    gallery.add(X)
    expected = get_probabilities(gallery, queries).mean()
    gallery.add(X.repeat(5, axis=0) + 0.01 * make_rows(200))
    assert get_probabilities(gallery, queries).mean() == pytest.approx(expected, abs=0.05)


def test_probabilities_do_not_depend_on_k_grouping_or_other_queries(gallery):
    ids = np.arange(40).repeat(3)
    gallery.add(make_samples(ids), ids, np.arange(120) % 2)
    queries = make_samples(np.arange(300), seed=1)
    expected = get_probabilities(gallery, queries, cameras=0)
    for options in ({"k": 50}, {"k": 3, "group_by": "label"}, {"group_by": "track"}):
        assert_allclose(get_probabilities(gallery, queries, cameras=0, **options)[:, :1], expected)
    assert_allclose(get_probabilities(gallery, queries[-1:], cameras=0), expected[-1:], rtol=1e-4)


def test_answers_do_not_depend_on_the_history_of_writes(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_GROUP_SIZE", 2)
    monkeypatch.setattr(sampling, "_SCAN_BATCH_ROWS", 100)
    rng, queries = np.random.default_rng(0), make_samples(np.arange(20), seed=1)
    ids = rng.integers(400, size=1200)
    X, labels, cameras = make_samples(ids), np.where(ids % 3, ids, None), rng.integers(2, size=1200)
    for indices in np.array_split(rng.permutation(1200), 12):
        gallery.add(X[indices], labels[indices], cameras[indices], keys=indices)
        gallery.search(queries[:1])
        if indices[0] % 2:
            gallery.remove(indices[:5])
            gallery.search(queries[:1])
    indices = np.sort(np.array(gallery.keys(), int))
    rebuilt = rk.Gallery.create(tmp_path / "rebuilt", gallery.model)
    rebuilt.add(X[indices], labels[indices], cameras[indices], keys=indices)
    for options in ({}, {"in_cameras": 1}):
        expected = get_probabilities(rebuilt, queries, 5, **options)
        assert get_probabilities(gallery, queries, 5, **options).tolist() == expected.tolist()


def test_few_additions_to_a_large_gallery_refit_the_cohort(gallery, monkeypatch):
    gallery.add(make_rows(20_000))
    gallery.search(make_rows(1))
    fits, fit_cohort = [], Cohort.from_entries
    monkeypatch.setattr(Cohort, "from_entries", lambda *args: fits.append(1) or fit_cohort(*args))
    for row in make_rows(20, seed=1):
        gallery.add([row])
        assert gallery.search([row])[0][0].probability > 0.5
    assert len(fits) <= 2


@pytest.mark.parametrize("X", [make_rows(9), np.eye(DIMENSION), np.ones((20, DIMENSION))])
def test_uninformative_gallery_has_no_probability_and_refuses_a_rate(gallery, X):
    gallery.add(X, range(len(X)), keys=range(len(X)))
    assert gallery.search(X[:1])[0][0].probability is None
    with pytest.raises(ValueError, match=r"at least 10 identities.*the model is not calibrated"):
        gallery.search(X[:1], false_accept_rate=0.1)


def test_small_gallery_uses_the_calibration_only_on_the_training_site(tmp_path):
    X, y, cameras = make_clustered_features(46, 2)
    model = rk.ReIdentifier(learner="xqda").fit(X[:80], y[:80], cameras[:80])
    gallery, Q, G = rk.Gallery.create(tmp_path / "g", model), X[80::2], X[81::2]
    gallery.add(G, range(6), 1, keys=range(6))
    D = np.sort(model.pairwise_distances(Q, G))
    probabilities = [[match.probability for match in each] for each in gallery.search(Q, cameras=0)]
    assert_allclose(probabilities, model.match_probability(D, 1 / 7), atol=1e-4)
    accepted_counts = (model.threshold(0.3, 6) >= D).sum(axis=1).tolist()
    assert list(map(len, gallery.search(Q, false_accept_rate=0.3))) == accepted_counts

    known, unknown = gallery.search(Q[:2], cameras=[0, "gate"])
    assert (known[0].probability is None, unknown[0].probability is None) == (False, True)
    with pytest.raises(ValueError, match="not trained on the cameras"):
        gallery.search(Q, cameras="gate", false_accept_rate=0.1)
    gallery.add(0.1 * G, range(6), 1, keys=range(6))
    with pytest.raises(ValueError, match="closer together"):
        gallery.search(Q, false_accept_rate=0.1)
