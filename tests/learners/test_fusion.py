import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist, pdist

import reidkit as rk
from reidkit.learners.cameras import CameraCentring
from reidkit.learners.compression import fit_output_projection
from reidkit.learners.fusion import training
from reidkit.learners.fusion.params import FusionLayout
from reidkit.learners.fusion.preprocessing import FusionPreprocessor, PreprocessingConfig
from reidkit.learners.fusion.whitening import EmbeddingStatistics
from reidkit.learners.kernel.training_set import TrainingSet
from reidkit.learners.labels import TrainingLabels
from tests.helpers import make_clustered_features


def make_embeddings(identity_count, n_features=64, nuisance=0.0, seed=0):
    """Return (X, ids, cameras). Four directions have `nuisance` times the noise of the others."""
    rng = np.random.default_rng(seed)
    ids, cameras = np.arange(identity_count).repeat(2), np.arange(2 * identity_count) % 2
    noise = rng.normal(size=(len(ids), n_features))
    noise[:, :4] *= 1 + nuisance
    X = rng.normal(size=(identity_count, n_features))[ids] + noise
    return (X * rng.uniform(0.5, 2, (len(ids), 1))).astype(np.float32), ids, cameras


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("embeddings", [[], [slice(4, 7)]])
def test_search_distances_match_final_feature_transform(mirror, centre, embeddings):
    X, y, cameras = make_clustered_features(n_features=12)
    data = TrainingSet.from_matrix(X + cameras[:, None], TrainingLabels(y, cameras))
    mirror_indices = np.array([3, 1, 2, 0, 4, 5, 6, 10, 8, 9, 7, 11])
    sources, parts = [slice(0, 5), slice(5, 12)], np.arange(12) % 3
    layout = FusionLayout(sources, [1, 1], parts, mirror_indices, embeddings, bool(embeddings))
    preprocessor, config = (
        FusionPreprocessor(data, layout),
        PreprocessingConfig(mirror, centre, (1.0, 0.3)),
    )
    transformed = preprocessor.transform(data, config)
    features = transformed.read_features()
    features = CameraCentring.estimate(features, cameras if centre else None)(features, cameras)
    distances = preprocessor.compute_distances(config)
    for block, actual in zip(transformed.feature_blocks, distances, strict=True):
        assert_allclose(actual, cdist(*[features[:, block]] * 2, "sqeuclidean"), atol=1e-5)
    transform = transformed.feature_transform
    assert np.allclose(transform(X), transform(X[:, mirror_indices])) == mirror


def test_mirror_invariance_is_selected_only_for_mirrored_data():
    X, y, _ = make_clustered_features(60, n_features=18)
    mirror_indices = np.roll(np.arange(18), 9)
    randomly_mirrored = np.where(
        np.random.default_rng(0).random((len(X), 1)) < 0.5, X, X[:, mirror_indices]
    )
    selections = [
        rk.FusedKFDA(mirror=mirror_indices).fit(features, y).choices_["mirror_invariant"]
        for features in (randomly_mirrored, X)
    ]
    assert selections == [True, False]


def test_camera_centring_is_selected_and_ignores_unknown_cameras():
    X, y, _ = make_clustered_features(200, n_features=6)
    rng = np.random.default_rng(0)
    cameras = rng.integers(8, size=len(X))
    X += rng.normal(size=(8, 6))[cameras]
    model = rk.FusedKFDA().fit(X, y, cameras)
    assert model.choices_["centred_by_camera"]
    assert not np.allclose(model.transform(X[:5], cameras[:5]), model.transform(X[:5]))
    assert_array_equal(model.transform(X[:5], ["new"] * 5), model.transform(X[:5]))
    assert_array_equal(
        model.transform(X[:5], cameras[:5].astype(str)), model.transform(X[:5], cameras[:5])
    )


@pytest.mark.parametrize("identity_count", [5, 60])
def test_whitening_matches_the_inverse_square_root(identity_count):
    X, y, _ = make_clustered_features(identity_count, 3)
    residuals = X - X.reshape(identity_count, 3, -1).mean(axis=1)[y]
    covariance = residuals.T @ residuals
    covariance /= np.trace(covariance) / len(covariance)
    expected = (X - X.mean(axis=0)) @ np.linalg.inv(sqrtm(np.eye(len(covariance)) + covariance / 2))
    statistics = EmbeddingStatistics.estimate(X, TrainingLabels(y), centre_cameras=False)
    assert_allclose(statistics.make_whitener(2.0, normalize=False)(X), expected, atol=1e-9)


@pytest.mark.parametrize("identity_count", [3, 14, 40, 200])
def test_learning_does_not_lose_to_an_embedding_that_is_already_optimal(identity_count):
    X, y, cameras = make_embeddings(identity_count + 500)
    train, test = slice(2 * identity_count), slice(2 * identity_count, None)
    model = rk.FusedKFDA(embeddings=[(0, 64)]).fit(X[train], y[train], cameras[train])
    cosine_score = rk.Cosine().fit(X).score(X[test], y[test])
    assert model.score(X[test], y[test]) > cosine_score - 0.01


@pytest.mark.parametrize("embeddings", [None, [(0, 64)]])
def test_many_samples_of_few_identities_do_not_overrule_the_embedding(embeddings):
    rng, y = np.random.default_rng(0), np.arange(8).repeat(40)
    X = rng.normal(size=(8, 64))[y] + 1.8 * rng.normal(size=(len(y), 64))
    model, (X_test, y_test, _) = rk.FusedKFDA(embeddings=embeddings).fit(X, y), make_embeddings(500)
    assert model.score(X_test, y_test) > rk.Euclidean().fit(X).score(X_test, y_test) - 0.01
    assert model.choices_["fisher_weight"] < 0.05


def test_whitening_gains_with_few_identities_in_own_rows():
    X, y, cameras = make_embeddings(530, nuisance=4)
    model = rk.ReIdentifier().fit(X[:60], y[:60], cameras[:60])
    assert model.choices_["fisher_weight"] < 1
    assert model.score(X[60:], y[60:]) > rk.Cosine().fit(X).score(X[60:], y[60:]) + 0.3


def test_own_rows_are_unchanged_without_enough_identities_to_validate():
    X, y, _ = make_embeddings(5)
    assert_array_equal(rk.FusedKFDA().fit(X, y).transform(X), X)


@pytest.mark.parametrize(("n_components", "expected"), [("auto", 512), (40, 40), (None, 5 * 149)])
def test_n_components_bounds_the_embedding(n_components, expected, monkeypatch):
    monkeypatch.setattr("reidkit.learners.fusion.estimator.make_folds", lambda *_, **__: [])
    X, y, _ = make_clustered_features(150, 2, 800, dtype=np.float32)
    learner = rk.FusedKFDA(parts=np.arange(800) % 4, embeddings=[])
    model = rk.ReIdentifier(learner=learner, n_components=n_components, calibrate=False).fit(X, y)
    assert model.transform(X[:2]).shape == (2, expected)


def test_n_components_is_refused_for_a_learner_without_it():
    with pytest.raises(ValueError, match='n_components must be "auto" with Euclidean'):
        rk.ReIdentifier(learner="euclidean", n_components=8).fit(np.eye(3))


def test_wide_own_rows_are_reduced_without_changing_low_rank_distances():
    X, y, _ = make_embeddings(5)
    wide = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(2048, 64))).Q.T
    embeddings = rk.FusedKFDA().fit(wide, y).transform(wide)
    assert embeddings.shape == (10, 512)
    assert_allclose(pdist(embeddings), pdist(X), rtol=1e-5)


def test_output_projection_is_orthogonal_and_keeps_the_leading_directions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3)) @ rng.normal(size=(3, 100)) + 0.01 * rng.normal(size=(20, 100))
    embedder = fit_output_projection(X, 40)
    assert_allclose(embedder.projection @ embedder.projection.T, np.eye(40), atol=1e-8)
    assert_allclose(pdist(embedder(X)), pdist(X), rtol=0.01)


def test_model_size_does_not_follow_the_width_of_the_training_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_MAX_BASIS_FEATURES", 40)
    X, y, _ = make_clustered_features(40, 15, 4000, dtype=np.float32)
    model = rk.FusedKFDA(parts=np.arange(4000) % 2, embeddings=[], calibrate=False).fit(X, y)
    rk.save(model, tmp_path / "model.reid")
    assert (tmp_path / "model.reid").stat().st_size < X.nbytes / 10
