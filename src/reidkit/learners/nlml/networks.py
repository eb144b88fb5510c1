"""The global and local multilayer perceptrons: forward and backward passes, and the gates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from reidkit._utils.pairwise import compute_products, compute_squared_distances, normalize_rows
from reidkit.learners.embedders import LinearEmbedder

ACTIVATIONS = ("sigmoid", "tanh", "relu", "linear")
_MIN_GATE = 1e-15  # keeps sum_k s_k(x) s_k(y) positive for every pair


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer of every network. Network 0 is the global one."""

    weights: np.ndarray  # (n_networks, n_outputs, n_inputs)
    biases: np.ndarray  # (n_networks, n_outputs)
    activation: str

    @classmethod
    def make_identity(
        cls, network_count: int, n_inputs: int, n_outputs: int, activation: str
    ) -> "Layer":
        weights = np.tile(np.eye(n_outputs, n_inputs, dtype=np.float32), (network_count, 1, 1))
        return cls(weights, np.zeros((network_count, n_outputs), np.float32), activation)

    def forward(self, network_index: int, inputs: np.ndarray) -> np.ndarray:
        z, bias = compute_products(inputs, self.weights[network_index]), self.biases[network_index]
        if self.activation == "sigmoid":
            from reidkit.learners.nlml._elementwise import apply_soft_sigmoid

            apply_soft_sigmoid(z, bias.astype(z.dtype))
            return z
        z += bias
        if self.activation == "tanh":
            return np.tanh(z, out=z)
        return np.maximum(z, 0, out=z) if self.activation == "relu" else z

    def backpropagate_activation(self, gradient: np.ndarray, outputs: np.ndarray) -> None:
        """Convert `gradient` in place, from that of the outputs to that of the pre-activations."""
        if self.activation == "sigmoid":
            from reidkit.learners.nlml._elementwise import backpropagate_soft_sigmoid

            backpropagate_soft_sigmoid(gradient, outputs)
        elif self.activation == "tanh":
            gradient *= 1 - outputs**2
        elif self.activation == "relu":
            gradient *= outputs > 0


def forward(layers: list[Layer], network_index: int, inputs: np.ndarray) -> list[np.ndarray]:
    """Return `inputs`, followed by each layer's outputs."""
    activations = [inputs]
    for layer in layers:
        activations.append(layer.forward(network_index, activations[-1]))
    return activations


def backward(
    layers: list[Layer], network_index: int, activations: list[np.ndarray], gradient: np.ndarray
) -> list[np.ndarray]:
    """Return [dW1, db1, dW2, db2, ...]. Overwrites `gradient`, which is that of the outputs."""
    gradients: list[np.ndarray] = []
    for layer_index in reversed(range(len(layers))):
        layers[layer_index].backpropagate_activation(gradient, activations[layer_index + 1])
        gradients[:0] = gradient.T @ activations[layer_index], gradient.sum(axis=0)
        if layer_index > 0:
            gradient = gradient @ layers[layer_index].weights[network_index]
    return gradients


@dataclass(frozen=True, eq=False)
class Regions:
    """Gaussian regions of the input space, one for each local network."""

    centres: np.ndarray  # (n_regions, n_inputs)
    variance: float  # sigma^2

    def compute_gates(self, inputs: np.ndarray) -> np.ndarray:
        """Return s_k(x), of shape (n_samples, n_regions), as a softmax: its denominator cancels."""
        logits = compute_squared_distances(inputs, self.centres) / (-2 * self.variance)
        return softmax(logits, axis=1) + _MIN_GATE if logits.size else logits

    def compute_centre_gradient(self, inputs: np.ndarray, logit_gradient: np.ndarray) -> np.ndarray:
        weighted_offsets = (
            logit_gradient.T @ inputs - logit_gradient.sum(axis=0)[:, None] * self.centres
        )
        return weighted_offsets / self.variance


@dataclass(frozen=True, eq=False)
class InputTransform:
    """Partly whitened principal components, of length `norm`: each if `normalize`, else in RMS."""

    components: LinearEmbedder
    normalize: bool
    norm: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        projected = self.components(X)
        return self.norm * (normalize_rows(projected) if self.normalize else projected).astype(
            np.float32
        )


@dataclass(frozen=True, eq=False)
class GatedMLPEmbedder:
    """Concatenates the gates and each network's output, as `GatedMetric` expects."""

    input_transform: InputTransform
    regions: Regions
    layers: list[Layer]

    def __call__(self, X: np.ndarray, cameras: np.ndarray | None = None) -> np.ndarray:
        return self.embed_inputs(self.input_transform(X))

    def embed_inputs(self, inputs: np.ndarray) -> np.ndarray:
        outputs = [
            forward(self.layers, k, inputs)[-1] for k in range(len(self.regions.centres) + 1)
        ]
        return np.hstack([self.regions.compute_gates(inputs), *outputs])
