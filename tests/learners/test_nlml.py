from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import reidkit as rk
from reidkit.learners.nlml import loss, training
from reidkit.learners.nlml.networks import ACTIVATIONS, GatedMLPEmbedder, Layer, Regions
from reidkit.ranking.metrics import GatedMetric
from tests.helpers import make_clustered_features

REFERENCE_ACTIVATIONS = {
    "sigmoid": lambda z: 2 * np.sinh(np.arcsinh(1.5 * z) / 3),
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "linear": lambda z: z,
}
OBJECTIVE = loss.Objective(beta=0.7, weight_decay=0.3)


def make_problem(n_regions, activation, view_count):
    rng = np.random.default_rng(0)
    layers = [
        Layer(
            rng.normal(0, 0.5, (n_regions + 1, n_outputs, n_inputs)),
            rng.normal(0, 0.2, (n_regions + 1, n_outputs)),
            activation,
        )
        for n_inputs, n_outputs in [(4, 5), (5, 3)]
    ]
    batch = loss.Batch.sort_by_view(
        rng.normal(size=(14, 4)), np.arange(14) // 3, np.arange(14) % view_count
    )
    return layers, Regions(rng.normal(size=(n_regions, 4)), 1.5), batch


def compute_reference_distances(layers, regions, X):
    """Equations 1 to 5, with the local weights normalized to sum to 1."""
    network_distances = []
    for k in range(len(regions.centres) + 1):
        h = X
        for layer in layers:
            h = REFERENCE_ACTIVATIONS[layer.activation](h @ layer.weights[k].T + layer.biases[k])
        network_distances.append(cdist(h, h, "sqeuclidean"))
    s = np.exp(-cdist(regions.centres, X, "sqeuclidean") / (2 * regions.variance))
    w = s[:, :, None] * s[:, None]
    return OBJECTIVE.beta * network_distances[0] + sum(
        w_k / w.sum(axis=0) * d_k for w_k, d_k in zip(w, network_distances[1:], strict=True)
    )


def compute_reference_loss(layers, regions, batch):
    D, objective = compute_reference_distances(layers, regions, batch.inputs), OBJECTIVE
    is_genuine, is_cross_view = batch.ids[:, None] == batch.ids, batch.views[:, None] != batch.views
    g = (
        np.logaddexp(
            0,
            objective.sharpness
            * (objective.margin - np.where(is_genuine, 1, -1) * (objective.threshold - D)),
        )
        / objective.sharpness
    )
    decay = objective.weight_decay / 2 * np.square(training.pack_parameters(layers)).sum()
    return (
        316
        * (
            g[is_cross_view & is_genuine].mean()
            + objective.negative_weight * g[is_cross_view & ~is_genuine].mean()
        )
        + decay
    )


def estimate_gradient(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape(
        [(function(point + s) - function(point - s)) / 2e-6 for s in steps], point.shape
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("n_regions", "view_count"), [(0, 2), (3, 3), (2, 14)])
def test_loss_and_gradients_match_reference(activation, n_regions, view_count, monkeypatch):
    monkeypatch.setattr(loss, "_BLOCK_ROWS", 4)
    layers, regions, batch = make_problem(n_regions, activation, view_count)
    inputs, gates = np.array([batch.inputs] * (n_regions + 1)), regions.compute_gates(batch.inputs)
    parameters = training.pack_parameters(layers)
    actual_loss, gradient = training.compute_loss_and_gradient(
        parameters, layers, inputs, gates, batch, OBJECTIVE
    )
    assert_allclose(actual_loss, compute_reference_loss(layers, regions, batch), rtol=1e-9)
    expected = estimate_gradient(
        lambda f: compute_reference_loss(training.unpack_parameters(f, layers), regions, batch),
        parameters,
    )
    assert_allclose(gradient, expected, rtol=1e-5, atol=1e-5)

    if n_regions:
        outputs = loss.ForwardPass(layers, inputs).outputs
        logit_gradient = loss.compute_pair_loss(
            outputs, gates, batch, OBJECTIVE, with_respect_to="gates"
        )[1]
        expected = estimate_gradient(
            lambda c: compute_reference_loss(layers, replace(regions, centres=c), batch),
            regions.centres,
        )
        assert_allclose(
            regions.compute_centre_gradient(batch.inputs, logit_gradient),
            expected,
            rtol=1e-5,
            atol=1e-5,
        )


@pytest.mark.parametrize("n_regions", [0, 1, 3])
def test_batched_distances_match_reference(n_regions):
    layers, regions, batch = make_problem(n_regions, "sigmoid", 2)
    embeddings = GatedMLPEmbedder(None, regions, layers).embed_inputs(batch.inputs)
    actual = GatedMetric(n_regions, OBJECTIVE.beta).distances(embeddings, embeddings)
    assert_allclose(actual, compute_reference_distances(layers, regions, batch.inputs), atol=1e-9)


def test_sigmoid_inverts_its_cubic_at_every_scale():
    z = np.outer([1, -1], np.geomspace(1e-12, 1e12, 200)).reshape(-1, 1)
    y = Layer(np.ones((1, 1, 1)), np.zeros((1, 1)), "sigmoid").forward(0, z)
    assert_allclose(y**3 / 3 + y, z, rtol=1e-11)


@pytest.mark.parametrize(
    "params", [{"learning_rate": 100.0}, {"learning_rate": 0.004, "momentum": 0}]
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_loss_never_increases(params, activation):
    curve = (
        rk.NLML(2, activation=activation, early_stopping=False, max_iter=30, **params)
        .fit(*make_clustered_features())
        .loss_curve_
    )
    assert (np.diff(curve) <= 0).all()
    assert curve[-1] < curve[0]


def test_early_stopping_keeps_the_step_with_the_best_validation_score():
    X, y, cameras = make_clustered_features(40, n_features=9)
    model = rk.NLML(2, tol=0).fit(X, y, cameras)
    assert 0 < model.n_steps_ < model.n_iter_
    assert model.validation_curve_[model.n_steps_ // 5] == max(model.validation_curve_)
    assert len(model.loss_curve_) == model.n_iter_ + 1
    truncated_model = rk.NLML(2, tol=0, max_iter=model.n_steps_).fit(X, y, cameras)
    assert_array_equal(model.embed(X), truncated_model.embed(X))


def test_mirrored_samples_of_another_shape_raise_value_error():
    X, y, _ = make_clustered_features()
    with pytest.raises(ValueError, match=r"X_mirror .* \(120, 20\), got \(119, 20\)"):
        rk.NLML().fit(X, y, X_mirror=X[1:])


def test_large_training_set_uses_mini_batches(monkeypatch):
    monkeypatch.setattr(training, "FULL_BATCH_SAMPLES", 200)
    monkeypatch.setattr(training, "_BATCH_SAMPLES", 120)
    batch_sizes, sort_by_view = [], loss.Batch.sort_by_view
    monkeypatch.setattr(
        loss.Batch, "sort_by_view", lambda *a: batch_sizes.append(len(a[0])) or sort_by_view(*a)
    )
    X, y, _ = make_clustered_features(160)
    model = rk.NLML(2).fit(X[:480], y[:480], X_mirror=X[:480] + 0.1)
    assert max(batch_sizes) <= 120
    assert model.score(X[480:], y[480:]) > 0.85


def test_transform_returns_global_network_output():
    X, y, _ = make_clustered_features()
    model = rk.NLML(0, beta=2, layers=(9, 7), max_iter=5).fit(X, y)
    assert model.transform(X).shape == (len(X), 7)
    assert_allclose(
        2 * cdist(*[model.transform(X)] * 2, "sqeuclidean"),
        model.pairwise_distances(X, X),
        rtol=1e-9,
    )
