"""Pooling of a network's feature maps into overlapping horizontal stripes."""

from dataclasses import replace
from typing import Any

import numpy as np

from reidkit.descriptors.columns import BANDS, STRIPS, FeatureLayout
from reidkit.descriptors.network.feature_maps import FeatureMap
from reidkit.descriptors.network.openvino_core import import_openvino
from reidkit.descriptors.stripes import make_column_weights, make_overlapping_stripe_matrix

MAX_FEATURES = 10_000


def add_pooling_nodes(tensor: Any, feature_map: FeatureMap, batch_size: int) -> Any:
    """Return a node of shape (batch_size, STRIPS, channels) with the weighted means of `tensor`.

    Pooling inside the graph avoids copying the maps out, and uses no BLAS threads.
    """
    openvino = import_openvino()
    ops, column_weights = openvino.opset13, make_column_weights(feature_map.width)
    weights = np.kron(
        make_overlapping_stripe_matrix(feature_map.height), column_weights / column_weights.sum()
    )
    if not feature_map.is_tokens:  # free, since OpenVINO keeps channels last in memory
        tensor = ops.transpose(tensor, ops.constant(np.array([0, 2, 3, 1])))
    shape = [batch_size, -1, feature_map.channel_count]
    cells = ops.reshape(ops.convert(tensor, openvino.Type.f32), shape, False)
    prefix_count = cells.get_output_shape(0)[1] - weights.shape[1]
    weights = np.pad(weights, [(0, 0), (prefix_count, 0)])  # ignore class and register tokens
    return ops.matmul(ops.constant(weights), cells, False, False)


def limit_channel_counts(channel_counts: list[int], embedding_length: int) -> list[int]:
    """Reduce the largest counts until a row fits `MAX_FEATURES`. Return [] if no map fits."""
    available = (MAX_FEATURES - embedding_length) // STRIPS
    for limit in range(min(max(channel_counts, default=0), available), 0, -1):
        limited_counts = [min(count, limit) for count in channel_counts]
        if sum(limited_counts) <= available:
            return limited_counts
    return []


def flatten_stripes(stripes: np.ndarray, channel_count: int) -> np.ndarray:
    """Average adjacent channels down to `channel_count`, and return signed square roots as rows."""
    if channel_count < stripes.shape[2]:
        edges = np.arange(channel_count + 1) * stripes.shape[2] // channel_count
        stripes = np.add.reduceat(stripes, edges[:-1], axis=2) / np.diff(edges)
    return np.copysign(np.sqrt(np.abs(stripes)), stripes).reshape(len(stripes), -1)


def make_network_layout(embedding_length: int, channel_counts: list[int]) -> FeatureLayout:
    """Return the layout of an embedding followed by one block of stripes for each map."""
    unlocated = FeatureLayout.from_positions(np.full(embedding_length, np.nan))
    embedding = replace(unlocated, blocks=[], embeddings=unlocated.blocks)
    centres = np.arange(1, BANDS) / BANDS
    maps = [FeatureLayout.from_positions(centres.repeat(count)) for count in channel_counts]
    return FeatureLayout.join([embedding, *maps])
