"""Selection of feature maps from the structure of a graph.

The rule is the last activation at each of the last three spatial resolutions. Activations on the
trunk, through which all data flows, take precedence over those inside a residual or attention
branch. A transformer with fewer resolutions contributes evenly spaced depths instead.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reidkit.descriptors.network.graph import StaticGraph

_MAP_COUNT = 3
_MAX_PREFIX_TOKENS = 8  # class, distillation and register tokens
_SPATIAL_OPERATIONS = {"Convolution", "GroupConvolution", "AvgPool", "MaxPool"}  # always NCHW
_AXIS_CHANGING_OPERATIONS = {"Transpose", "Reshape", "MatMul"}


@dataclass(frozen=True)
class FeatureMap:
    """A tensor of shape (N, channels, height, width), or (N, tokens, channels) if `is_tokens`."""

    name: str
    channel_count: int
    height: int
    width: int
    is_tokens: bool
    is_on_trunk: bool


def get_tensor_name(node: Any) -> str:
    """Return a name of the first output of `node`; the file's tensor name if it has one."""
    return min(node.output(0).names, default=node.get_friendly_name())


def _list_data_nodes(model: Any) -> tuple[list[Any], list[list[int]]]:
    """Return the nodes that depend on pixel values in topological order, and their inputs."""
    nodes: list[Any] = []
    input_indices = []
    indices_by_id: dict[int, int] = {}
    for node in model.get_ordered_ops():
        input_ids = (value.get_node().get_instance_id() for value in node.input_values())
        indices = [indices_by_id[each] for each in input_ids if each in indices_by_id]
        if node.get_type_name() == "Parameter" or (indices and node.get_type_name() != "ShapeOf"):
            indices_by_id[node.get_instance_id()] = len(nodes)
            nodes.append(node)
            input_indices.append(indices)
    return nodes, input_indices


def _find_trunk(input_indices: list[list[int]]) -> set[int]:
    """Return the indices of the nodes that no edge bypasses: the dominators of the output."""
    trunk, earliest_input = set(), len(input_indices)
    for index in reversed(range(len(input_indices))):
        if earliest_input >= index:
            trunk.add(index)
        earliest_input = min([earliest_input, *input_indices[index]])
    return trunk


def _match_token_grid(token_count: int, patch_grid: tuple[int, int]) -> tuple[int, int] | None:
    """Return the (height, width) of the tokens: the patch grid, or one merged from it."""
    height, width = patch_grid
    if 0 <= token_count - height * width <= _MAX_PREFIX_TOKENS:
        return patch_grid
    while height * width > token_count > 1:
        height, width = math.ceil(height / 2), math.ceil(width / 2)
    return (height, width) if height * width == token_count else None


def iter_feature_maps(graph: StaticGraph) -> Iterator[FeatureMap]:
    """Yield every tensor that is a spatial map, in topological order."""
    nodes, input_indices = _list_data_nodes(graph.model)
    trunk = _find_trunk(input_indices)
    grids: dict[int, tuple[int, ...]] = {}  # the (height, width) of NCHW tensors, by node index
    patch_grid = None
    for index, node in enumerate(nodes):
        if node.get_output_partial_shape(0).is_dynamic:
            continue
        operation, shape = node.get_type_name(), tuple(node.get_output_shape(0))
        name, is_on_trunk = get_tensor_name(node), index in trunk
        preserves_grid = operation not in _AXIS_CHANGING_OPERATIONS and any(
            grids.get(input_index) == shape[2:] for input_index in input_indices[index]
        )
        if len(shape) == 4 and (operation in _SPATIAL_OPERATIONS or preserves_grid):
            grids[index] = shape[2:]
            if shape[0] == graph.batch_size and min(shape[1:]) > 1:
                patch_grid = shape[2], shape[3]
                yield FeatureMap(name, shape[1], *patch_grid, False, is_on_trunk)
        # A transformer's residual stream. With one image, (tokens, 1, channels) is equivalent.
        elif len(shape) == 3 and operation == "Add" and is_on_trunk and patch_grid:
            is_batch_first = shape[0] == graph.batch_size
            if is_batch_first or shape[1] == graph.batch_size == 1:
                grid = _match_token_grid(shape[1 if is_batch_first else 0], patch_grid)
                if grid and min(*grid, shape[2]) > 1:
                    yield FeatureMap(name, shape[2], *grid, True, is_on_trunk)


def select_feature_maps(graph: StaticGraph) -> list[FeatureMap]:
    """Return up to `_MAP_COUNT` maps, from the shallowest to the deepest."""
    # OpenVINO generates the names of the nodes that it inserts, and they vary between processes.
    tensor_names = {name for node in graph.model.get_ops() for name in node.output(0).names}
    candidates = list(iter_feature_maps(graph))
    candidates = [each for each in candidates if each.name in tensor_names] or candidates
    maps_by_level: dict[int, FeatureMap] = {}
    for candidate in sorted(candidates, key=lambda each: each.is_on_trunk):
        maps_by_level[round(math.log2(graph.size[0] / candidate.height))] = candidate
    selected = [maps_by_level[level] for level in sorted(maps_by_level)[-_MAP_COUNT:]]
    token_maps = [candidate for candidate in candidates if candidate.is_tokens]
    if len(selected) < _MAP_COUNT and token_maps:
        depths = {math.ceil(len(token_maps) * (i + 1) / _MAP_COUNT) for i in range(_MAP_COUNT)}
        return [token_maps[depth - 1] for depth in sorted(depths)]
    return selected
