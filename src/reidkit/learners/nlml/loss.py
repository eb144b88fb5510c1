"""NLML's loss over all pairs, and its gradients, with no loop over pairs.

J = sum over pairs across views of weight * g(c - y (tau - D)), with g the generalized logistic.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.threads import map_in_threads
from reidkit.learners.nlml.networks import Layer, backward, forward

_TOTAL_GENUINE_WEIGHT = 316  # the paper's learning rate and weight decay assume this many pairs
_BLOCK_ROWS = 160


@dataclass(frozen=True)
class Objective:
    beta: float = 1.0
    threshold: float = 2.0  # tau
    margin: float = 1.0  # c
    sharpness: float = 5.0  # gamma
    negative_weight: float = 10.0  # the total weight of impostor pairs, relative to genuine pairs
    weight_decay: float = 0.01  # lambda


@dataclass(frozen=True, eq=False)
class Batch:
    """Samples sorted by view, so that the samples of all later views are a contiguous range."""

    inputs: np.ndarray
    ids: np.ndarray
    views: np.ndarray

    @classmethod
    def sort_by_view(cls, inputs: np.ndarray, ids: np.ndarray, views: np.ndarray) -> "Batch":
        order = np.argsort(views, kind="stable")
        return cls(inputs[order], ids[order], views[order])

    @cached_property
    def blocks(self) -> list[tuple[slice, slice, np.ndarray]]:
        """(row slice, column slice, y) for each block; y is 1 (genuine), -1 (impostor) or 0."""
        blocks = []
        for row_slice in make_batch_slices(
            int(np.searchsorted(self.views, self.views[-1])), _BLOCK_ROWS
        ):
            column_slice = slice(
                int(np.searchsorted(self.views, self.views[row_slice.start], "right")), None
            )
            signs = np.where(self.ids[row_slice, None] == self.ids[column_slice], 1, -1).astype(
                np.int8
            )
            blocks.append(
                (
                    row_slice,
                    column_slice,
                    signs * (self.views[row_slice, None] < self.views[column_slice]),
                )
            )
        return blocks

    @cached_property
    def pair_counts(self) -> tuple[int, int]:
        """The numbers of genuine and of impostor pairs, each at least 1."""
        counts = (sum(int((y == sign).sum()) for *_, y in self.blocks) for sign in (1, -1))
        return max(next(counts), 1), max(next(counts), 1)


def _compute_logistic_loss(
    distances: np.ndarray, signs: np.ndarray, pair_counts: tuple[int, int], objective: Objective
) -> tuple[float, np.ndarray]:
    """Return J and dJ/dD for a block of pairs."""
    float_type = distances.dtype.type
    weights = float_type(_TOTAL_GENUINE_WEIGHT / pair_counts[0]) * (signs > 0)
    weights += float_type(_TOTAL_GENUINE_WEIGHT * objective.negative_weight / pair_counts[1]) * (
        signs < 0
    )
    z = objective.sharpness * (objective.margin + signs * (distances - objective.threshold))
    z = np.maximum(z, -40)  # exp of lower values leads to subnormal numbers, which are slow
    softplus = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    loss = float((weights * softplus).sum(dtype=float)) / objective.sharpness
    return loss, weights * signs * np.exp(z - softplus)


class _BlockResult(NamedTuple):
    """A block's loss, and the gradient terms of its row samples and of its column samples."""

    loss: float
    row_terms: tuple[np.ndarray, ...] = ()
    column_terms: tuple[np.ndarray, ...] = ()


def compute_pair_loss(
    outputs: np.ndarray,
    gates: np.ndarray,
    batch: Batch,
    objective: Objective,
    with_respect_to: Literal["outputs", "gates"] | None,
) -> tuple[float, np.ndarray]:
    """Return J and its gradient, which is 0 if `with_respect_to` is None.

    `outputs` has shape (n_networks, n_samples, n_outputs), and `gates` (n_samples, n_regions). The
    gradient for "gates" is with respect to their logarithms.
    """
    from reidkit.learners.nlml._elementwise import (
        compute_gated_distances,
        compute_network_distance_gradients,
    )

    norms = np.vecdot(outputs, outputs)

    def evaluate_block(block: tuple[slice, slice, np.ndarray]) -> _BlockResult:
        row_slice, column_slice, signs = block
        left, right = outputs[:, row_slice], outputs[:, column_slice]
        pairwise = left @ right.swapaxes(1, 2)  # overwritten with d_k, and then with dJ/dd_k
        local_distances, normalizers = np.empty_like(pairwise[0]), np.empty_like(pairwise[0])
        block_gates = gates[row_slice].T.copy(), gates[column_slice].T.copy()
        block_norms = norms[:, row_slice].copy(), norms[:, column_slice].copy()
        distances = compute_gated_distances(
            pairwise, block_norms, block_gates, objective.beta, local_distances, normalizers
        )
        loss, distance_gradients = _compute_logistic_loss(
            distances, signs, batch.pair_counts, objective
        )
        if with_respect_to is None:
            return _BlockResult(loss)
        deviations = pairwise[1:] - local_distances if with_respect_to == "gates" else None
        compute_network_distance_gradients(
            distance_gradients, block_gates, objective.beta, normalizers, pairwise
        )
        if deviations is not None:  # dD/dlog s_k = w_k (d_k - sum_l w_l d_l)
            deviations *= pairwise[1:]
            return _BlockResult(loss, (deviations.sum(axis=2).T,), (deviations.sum(axis=1).T,))
        return _BlockResult(
            loss,
            (pairwise @ right, pairwise.sum(axis=2)),
            (pairwise.swapaxes(1, 2) @ left, pairwise.sum(axis=1)),
        )

    results = map_in_threads(evaluate_block, batch.blocks)
    loss = sum(result.loss for result in results)
    slices_and_terms = [
        (sample_slice, terms)
        for (row_slice, column_slice, _), result in zip(batch.blocks, results, strict=True)
        for sample_slice, terms in [
            (row_slice, result.row_terms),
            (column_slice, result.column_terms),
        ]
        if terms
    ]
    if with_respect_to == "outputs":
        return loss, _sum_output_gradient(outputs, slices_and_terms)
    gradient = np.zeros_like(gates)
    for sample_slice, (gate_gradient,) in slices_and_terms:
        gradient[sample_slice] += gate_gradient
    return loss, gradient


def _sum_output_gradient(
    outputs: np.ndarray, slices_and_terms: list[tuple[slice, tuple[np.ndarray, ...]]]
) -> np.ndarray:
    """Return 2 (diag(C 1) - C) F from the blocks of (C F, C 1); C is dJ/dd_k and F `outputs`."""
    gradient, degrees = np.empty_like(outputs), np.zeros(outputs.shape[:2], outputs.dtype)

    def accumulate_network(k: int) -> None:
        for sample_slice, (_, row_sums) in slices_and_terms:
            degrees[k, sample_slice] += row_sums[k]
        np.multiply(outputs[k], degrees[k, :, None], out=gradient[k])
        for sample_slice, (products, _) in slices_and_terms:
            gradient[k, sample_slice] -= products[k]
        gradient[k] *= 2

    map_in_threads(accumulate_network, range(len(outputs)))
    return gradient


class ForwardPass:
    """Every network's activations for `inputs`, of shape (n_networks, n_samples, n_inputs)."""

    def __init__(self, layers: list[Layer], inputs: np.ndarray) -> None:
        self.layers = layers
        network_count, sample_count = inputs.shape[:2]
        # Two tasks per network balance the threads' load when `network_count` is odd.
        self._tasks = [
            (network_index, row_slice)
            for network_index in range(network_count)
            for row_slice in make_batch_slices(sample_count, -(-sample_count // 2))
        ]
        n_outputs = layers[-1].biases.shape[1]
        self.outputs = np.empty((network_count, sample_count, n_outputs), inputs.dtype)

        def run_forward(task: tuple[int, slice]) -> list[np.ndarray]:
            activations = forward(layers, task[0], inputs[task])
            self.outputs[task] = activations[-1]
            return activations

        self._activations = map_in_threads(run_forward, self._tasks)

    def accumulate_gradients(self, output_gradient: np.ndarray, out: list[np.ndarray]) -> None:
        """Add the gradient of each layer's weights and biases to `out`."""

        def run_backward(task_index: int) -> list[np.ndarray]:
            task, activations = self._tasks[task_index], self._activations[task_index]
            return backward(self.layers, task[0], activations, output_gradient[task])

        def accumulate_array(array_index: int) -> None:
            for (network_index, _), gradients in zip(self._tasks, task_gradients, strict=True):
                out[array_index][network_index] += gradients[array_index]

        task_gradients = map_in_threads(run_backward, range(len(self._tasks)))
        map_in_threads(accumulate_array, range(len(out)))
