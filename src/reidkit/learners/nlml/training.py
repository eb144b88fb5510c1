"""Gradient descent on NLML's loss, for one training set."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from reidkit._utils.pairwise import compute_squared_distances
from reidkit.learners.labels import TrainingLabels
from reidkit.learners.nlml.loss import Batch, ForwardPass, Objective, compute_pair_loss
from reidkit.learners.nlml.networks import Layer, Regions

FULL_BATCH_SAMPLES = 4096
_BATCH_SAMPLES = 1536
_MAX_BACKTRACKS = 12  # halvings of a step that increases the loss


def initialize_regions(
    inputs: np.ndarray, region_count: int, rng: np.random.RandomState
) -> Regions:
    """Return k-means centres, and a variance that gives log gates a deviation of about 1."""
    distinct_inputs = np.unique(inputs[rng.permutation(len(inputs))[:FULL_BATCH_SAMPLES]], axis=0)
    if region_count == 0 or region_count >= len(distinct_inputs):
        centres = np.resize(distinct_inputs, (region_count, inputs.shape[1]))
    else:
        with threadpool_limits(1, "openmp"):  # OpenMP threads would deadlock a forked child
            centres = (
                KMeans(region_count, n_init=1, random_state=rng)
                .fit(distinct_inputs)
                .cluster_centers_
            )
    distance_deviation = (
        float(compute_squared_distances(distinct_inputs, centres).std(axis=1).mean())
        if region_count
        else 0
    )
    return Regions(centres.astype(inputs.dtype), max(distance_deviation / 2, 1e-6))


def get_parameter_arrays(layers: list[Layer]) -> list[np.ndarray]:
    return [array for layer in layers for array in (layer.weights, layer.biases)]


def pack_parameters(layers: list[Layer]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in get_parameter_arrays(layers)])


def unpack_parameters(parameters: np.ndarray, templates: list[Layer]) -> list[Layer]:
    """Return layers shaped like `templates`, whose arrays are views of `parameters`."""
    layers = []
    for layer in templates:
        weights, biases, parameters = np.split(
            parameters, np.cumsum([layer.weights.size, layer.biases.size])
        )
        weights, biases = weights.reshape(layer.weights.shape), biases.reshape(layer.biases.shape)
        layers.append(Layer(weights, biases, layer.activation))
    return layers


def compute_loss_and_gradient(
    parameters: np.ndarray,
    templates: list[Layer],
    inputs: np.ndarray,
    gates: np.ndarray,
    batch: Batch,
    objective: Objective,
) -> tuple[float, np.ndarray]:
    """Return the loss, including weight decay, and its gradient with respect to `parameters`."""
    forward_pass = ForwardPass(unpack_parameters(parameters, templates), inputs)
    loss, output_gradient = compute_pair_loss(
        forward_pass.outputs, gates, batch, objective, with_respect_to="outputs"
    )
    gradient = objective.weight_decay * parameters
    loss += float(gradient @ parameters) / 2
    forward_pass.accumulate_gradients(
        output_gradient, get_parameter_arrays(unpack_parameters(gradient, templates))
    )
    return loss, gradient


@dataclass(frozen=True)
class Stage:
    """Trains `layers[start:stop]` on the loss at their output. The layers before are frozen."""

    start: int
    stop: int
    learning_rate: float


class Trainer:
    """Momentum descent with backtracking, so that no step increases the loss of its batch.

    A step replaces `layers` and `regions` and never mutates them, so references are snapshots.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        labels: TrainingLabels,
        regions: Regions,
        layers: list[Layer],
        objective: Objective,
        momentum: float,
        rng: np.random.RandomState,
    ) -> None:
        """`inputs` has shape (n_variants, n_samples, n_inputs): originals, then any mirrors."""
        self._inputs, self._labels, self.regions, self.layers = inputs, labels, regions, layers
        self._objective, self._momentum, self._rng = objective, momentum, rng
        self.is_full_batch = len(inputs) * len(labels) <= FULL_BATCH_SAMPLES

    def begin_stage(self, stage: Stage) -> None:
        self._stage, self._learning_rate, self._step_count = stage, stage.learning_rate, 0
        self._parameters = pack_parameters(self._get_trainable_layers())
        self._velocity = np.zeros_like(self._parameters)
        self._draw_batch()

    def _get_trainable_layers(self) -> list[Layer]:
        return self.layers[self._stage.start : self._stage.stop]

    def _draw_batch(self) -> None:
        variant_count = len(self._inputs)
        batch_size = len(self._labels) if self.is_full_batch else _BATCH_SAMPLES // variant_count
        sample_indices = self._labels.draw_subsample(batch_size, self._rng)
        self._batch = batch = Batch.sort_by_view(
            self._inputs[:, sample_indices].reshape(variant_count * len(sample_indices), -1),
            np.tile(self._labels.ids[sample_indices], variant_count),
            np.tile(self._labels.views[sample_indices], variant_count),
        )
        network_count = len(self.regions.centres) + 1
        self._stage_inputs = np.broadcast_to(batch.inputs, (network_count, *batch.inputs.shape))
        if self._stage.start:
            frozen_layers = self.layers[: self._stage.start]
            self._stage_inputs = ForwardPass(frozen_layers, self._stage_inputs).outputs
        self._set_regions(self.regions)

    def _set_regions(self, regions: Regions) -> None:
        self.regions, self._gates = regions, regions.compute_gates(self._batch.inputs)
        self.loss, self._gradient = self._evaluate_objective(self._parameters)

    def _evaluate_objective(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        return compute_loss_and_gradient(
            parameters,
            self._get_trainable_layers(),
            self._stage_inputs,
            self._gates,
            self._batch,
            self._objective,
        )

    def run_step(self) -> float:
        """Update the trainable layers, and return the decrease of the loss."""
        if self._step_count and not self.is_full_batch:
            self._draw_batch()
        self._step_count += 1
        for _ in range(_MAX_BACKTRACKS):
            self._velocity *= self._momentum
            self._velocity -= self._learning_rate * self._gradient
            parameters = self._parameters + self._velocity
            with np.errstate(over="ignore", invalid="ignore"):  # a divergent step is rejected below
                loss, gradient = self._evaluate_objective(parameters)
            if loss <= self.loss:
                loss_decrease = self.loss - loss
                self._parameters, self.loss, self._gradient = parameters, loss, gradient
                layers = list(self.layers)
                layers[self._stage.start : self._stage.stop] = unpack_parameters(
                    parameters, self._get_trainable_layers()
                )
                self.layers = layers
                self._learning_rate = min(1.1 * self._learning_rate, self._stage.learning_rate)
                return loss_decrease
            self._learning_rate /= 2
            self._velocity[:] = 0  # without momentum, the step is a descent direction
        return 0.0

    def update_centres(self) -> None:
        """Take one gradient step on the region centres, with a backtracking line search."""
        regions, inputs = self.regions, self._batch.inputs
        if len(regions.centres) < 2:
            return
        outputs = ForwardPass(self._get_trainable_layers(), self._stage_inputs).outputs
        loss, logit_gradient = compute_pair_loss(
            outputs, self._gates, self._batch, self._objective, with_respect_to="gates"
        )
        gradient = regions.compute_centre_gradient(inputs, logit_gradient)
        step_size = 0.25 * regions.variance**0.5 / (float(np.linalg.norm(gradient)) or 1)
        for backtrack_count in range(4):
            candidate = replace(
                regions, centres=regions.centres - step_size / 2**backtrack_count * gradient
            )
            gates = candidate.compute_gates(inputs)
            if (
                compute_pair_loss(
                    outputs, gates, self._batch, self._objective, with_respect_to=None
                )[0]
                < loss
            ):
                self._set_regions(candidate)
                return
