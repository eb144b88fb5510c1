"""The contract that every learner satisfies."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import reidkit as rk
from tests.helpers import make_clustered_features

SUPERVISED_LEARNERS = [
    rk.KFDA(), rk.MFML(), rk.MFML("sm"), rk.FusedKFDA(), rk.NLML(2, max_iter=40), rk.XQDA(),
    rk.KISSME(), rk.Mahalanobis(), rk.LFDA(), rk.KLFDA(), rk.MFA(), rk.KNFST(), rk.LMNN(),
    rk.ITML(),
]  # fmt: skip
LEARNERS = [*SUPERVISED_LEARNERS, rk.Euclidean(), rk.Manhattan(), rk.Cosine()]
parametrize_learners = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


def limit_iterations(learner):
    """Return a copy with 3 iterations: the estimator checks fit often and need no convergence."""
    iteration_limits = {name: 3 for name in ("max_iter", "n_steps") if name in learner.get_params()}
    return clone(learner).set_params(**iteration_limits)


@parametrize_with_checks([*map(limit_iterations, LEARNERS), rk.KFDA("chi2")])
def test_scikit_learn_estimator_checks_pass(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # otherwise the array API check is skipped
    check(estimator)


@pytest.mark.parametrize("learner", SUPERVISED_LEARNERS, ids=repr)
def test_learner_outperforms_euclidean_on_unseen_identities(learner):
    X, y, cameras = make_clustered_features(100)
    learned_score, euclidean_score = (
        clone(model).fit(X[:240], y[:240], cameras[:240]).score(X[240:], y[240:], cameras[240:])
        for model in (learner, rk.Euclidean())
    )
    assert learned_score > euclidean_score + 0.2


def make_degenerate_inputs():
    X, y, _ = make_clustered_features(14, 2, n_features=6)
    return {
        "more features than samples": (np.tile(X, 20).astype(np.float32), y),
        "one feature": (X[:, :1], y),
        "duplicates": (X[::2].repeat(2, axis=0), y),
        "duplicate identities": (np.vstack([X[:14]] * 2), y),
        "constant features": (np.ones_like(X), y),
        "mostly singleton identities": (X, np.maximum(np.arange(len(X)), 1)),
        "two identities": (X[:3], y[:3]),
        "large values": (X * 1e9 + 1e12, y),
        "small values": (X * 1e-9, y),
    }


@parametrize_learners
@pytest.mark.parametrize("case", make_degenerate_inputs())
def test_degenerate_inputs_give_finite_distances(learner, case):
    X, y = make_degenerate_inputs()[case]
    assert np.isfinite(clone(learner).fit(X, y).pairwise_distances(X, X * 1.01)).all()


@parametrize_learners
def test_fit_is_deterministic_and_model_round_trips(learner, tmp_path):
    X, y, cameras = make_clustered_features(20, dtype=np.float32)
    model = clone(learner).fit(X, y, cameras)
    D = model.pairwise_distances(X[:9] + 1, X)
    relabeled_model = (
        clone(learner)
        .set_params(n_jobs=1)
        .fit(X, [f"p{-i}" for i in y], np.array(["b", "a"])[cameras])
    )
    assert_array_equal(relabeled_model.pairwise_distances(X[:9] + 1, X), D)
    rk.save(model, tmp_path / "model.reid")
    loaded = rk.load(tmp_path / "model.reid")
    assert_array_equal(loaded.pairwise_distances(X[:9] + 1, X), D)
    assert loaded.get_params() == model.get_params()
    assert loaded.choices_ == model.choices_


@parametrize_learners
def test_top_k_matches_sorted_pairwise_distances(learner, monkeypatch):
    monkeypatch.setattr("reidkit.ranking.metrics._GALLERY_BLOCK", 17)
    X, y, _ = make_clustered_features(15)
    model, queries = clone(learner).fit(X, y), make_clustered_features(3, seed=1)[0]
    gallery = make_clustered_features(12, seed=2)[0]
    D, (distances, indices) = (
        model.pairwise_distances(queries, gallery),
        model.top_k(queries, gallery, 20),
    )
    assert_allclose(distances, np.sort(D)[:, :20], rtol=1e-6)
    assert_allclose(np.take_along_axis(D, indices, 1), distances, rtol=1e-6)


@pytest.mark.parametrize("learner", SUPERVISED_LEARNERS, ids=repr)
def test_invalid_training_data_raises_value_error(learner):
    X, y, _ = make_clustered_features(4)
    for ids, message in [
        (0 * y, "at least 2 identities, got 1 class in 16 samples"),
        (np.arange(16), "at least 2 samples, got 16 distinct ids"),
        (y[1:], r"y must have shape \(16,\), got \(15,\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(learner).fit(X, ids)
    with pytest.raises(ValueError, match="requires y to be passed"):
        clone(learner).fit(X)
    X[5, 3] = np.inf
    with pytest.raises(ValueError, match="infinity in row 5"):
        clone(learner).fit(X, y)


def test_invalid_parameter_error_names_parameter_and_value():
    with pytest.raises(ValueError, match='width must be a positive number or "auto", got -1'):
        rk.KFDA(width=-1).fit(*make_clustered_features())


def test_cameras_are_routed_through_pipeline_and_grid_search():
    X, y, cameras = make_clustered_features(30)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), rk.XQDA()),
            {"xqda__reg": [0.01, 1000.0]},
            scoring={"map": rk.map_scorer, "rank1": rk.rank1_scorer},
            refit="map",
            cv=rk.PersonKFold(3),
        ).fit(X, y, cameras=cameras)
        default_scores = cross_val_score(
            search.best_estimator_, X, y, cv=rk.PersonKFold(3), params={"cameras": cameras}
        )
    expected_scores = []
    for train, test in rk.PersonKFold(3).split(X, y):
        assert not set(y[train]) & set(y[test])
        Z = StandardScaler().fit(X[train]).transform(X)
        D = (
            rk.XQDA(search.best_params_["xqda__reg"])
            .fit(Z[train], y[train], cameras[train])
            .pairwise_distances(Z[test], Z[test])
        )
        expected_scores.append(rk.evaluate(D, y[test], y[test], cameras[test], cameras[test]))
    assert_allclose(search.best_score_, np.mean([scores.map for scores in expected_scores]))
    assert_allclose(default_scores, [scores.cmc[0] for scores in expected_scores])
