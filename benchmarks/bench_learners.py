import numpy as np
import pytest
from numpy.testing import assert_allclose

import reidkit as rk
from benchmarks import baselines
from reidkit._utils.threads import serial_blas
from reidkit.learners.nlml.loss import Batch, Objective
from reidkit.learners.nlml.networks import Layer
from reidkit.learners.nlml.training import compute_loss_and_gradient, pack_parameters
from reidkit.models.registry import make_learner


@pytest.fixture(scope="module")
def training_data(viper):
    return rk.extract_features(viper[rk.make_splits(viper)[0].train])


@pytest.fixture(scope="module")
def gog_features(training_data):
    return rk.GOG().fit_transform(training_data.images), np.unique(
        training_data.ids, return_inverse=True
    )[1]


def test_kfda(compare_timings, gog_features):
    X, y = gog_features
    X_float64, gamma = X.astype(float), 1 / (2 * X.var(axis=0).sum())
    compare_timings(
        "KFDA fit, VIPeR, the paper's setting",
        lambda: make_learner("kfda").fit(X, y),
        "`rbf_kernel` and `eigh`",
        lambda: baselines.kfda(X_float64, y, gamma),
        target=5,
        lower_bound=lambda: X @ X.T,
    )


@pytest.mark.parametrize(("method", "target"), [("np-mfml", 8), ("auto", 1)])
def test_learners_with_hyperparameter_search(
    compare_timings, training_data, gog_features, method, target
):
    X, y = gog_features
    fit_functions = {
        "np-mfml": lambda: rk.MFML().fit(X, y, training_data.cameras),
        "auto": lambda: rk.train(training_data),
    }
    compare_timings(
        "NP-MFML fit, VIPeR" if method == "np-mfml" else "`ReIdentifier` fit, VIPeR",
        fit_functions[method],
        "NP-MFML in NumPy",
        lambda: baselines.np_mfml(X, y, training_data.cameras),
        target=target,
        lower_bound=lambda: X @ X.T,
    )


def run_autograd_step(parameters, inputs, gates, is_genuine):
    """Return NLML's default loss and its gradients. Each half of `inputs` is one camera."""
    import torch

    activations, camera_size = inputs, len(is_genuine)
    for weights, biases in zip(parameters[::2], parameters[1::2], strict=True):
        activations = 2 * torch.sinh(
            torch.asinh(1.5 * (activations @ weights.mT + biases[:, None])) / 3
        )
    norms = activations.square().sum(2)
    network_distances = (
        norms[:, :camera_size, None]
        + norms[:, None, camera_size:]
        - 2 * activations[:, :camera_size] @ activations[:, camera_size:].mT
    )
    pair_gates = gates.T[:, :camera_size, None] * gates.T[:, None, camera_size:]
    distances = network_distances[0] + (pair_gates / pair_gates.sum(0) * network_distances[1:]).sum(
        0
    )
    signs, weights = (
        2.0 * is_genuine - 1,
        316 * torch.where(is_genuine, 1 / is_genuine.sum(), 10 / (~is_genuine).sum()),
    )
    loss = (weights * torch.nn.functional.softplus(1 + signs * (distances - 2), beta=5)).sum()
    loss = loss + 0.005 * sum(p.square().sum() for p in parameters)
    return loss.item(), torch.autograd.grad(loss, parameters)


def test_nlml_step(compare_timings):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    inputs = rng.standard_normal((1264, 500), np.float32) / 19
    gates, ids = rng.random((1264, 4), np.float32), np.arange(1264) % 316
    batch = Batch(inputs, ids, np.arange(1264) // 632)
    layers = [
        Layer.make_identity(5, *pair, "sigmoid") for pair in [(500, 500), (500, 400), (400, 300)]
    ]
    packed_parameters, network_inputs = (
        pack_parameters(layers),
        np.broadcast_to(inputs, (5, *inputs.shape)),
    )
    parameters = [
        torch.tensor(array, requires_grad=True)
        for layer in layers
        for array in (layer.weights, layer.biases)
    ]
    tensors = [torch.tensor(array) for array in (inputs, gates, ids[:632, None] == ids[632:])]

    def run_step():
        with serial_blas:
            return compute_loss_and_gradient(
                packed_parameters, layers, network_inputs, gates, batch, Objective()
            )

    loss, gradients = run_autograd_step(parameters, *tensors)
    assert run_step()[0] == pytest.approx(loss, 1e-4)
    assert_allclose(
        run_step()[1], np.concatenate([g.numpy().ravel() for g in gradients]), atol=2e-3
    )
    # Multiply-adds per sample: forward, the weights' and the inputs' gradients, and the pairs.
    weight_counts = [layer.weights.size for layer in layers]
    multiply_add_count = 2 * sum(weight_counts) + sum(weight_counts[1:]) + 3 * 5 * 316 * 300
    equivalent_weights = np.ones((500, multiply_add_count // 500), np.float32)
    compare_timings(
        "NLML step, 1,264 samples, K = 4",
        run_step,
        "PyTorch autograd",
        lambda: run_autograd_step(parameters, *tensors),
        target=2,
        lower_bound=lambda: inputs @ equivalent_weights,
        threads=[None],
    )
