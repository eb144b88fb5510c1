"""Validation of a network's input and output, and their conversion to static shapes."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from reidkit.descriptors.network.files import NetworkFiles, parse_network
from reidkit.descriptors.network.openvino_core import import_openvino

DEFAULT_SIZE = (256, 128)


@dataclass(frozen=True, eq=False)
class StaticGraph:
    """An `openvino.Model` with static shapes, one image input and the embedding as its output."""

    model: Any
    batch_size: int
    size: tuple[int, int]
    layout: str  # "NCHW" or "NHWC"
    has_uint8_input: bool

    @property
    def embedding_length(self) -> int:
        return math.prod(self.model.output().shape) // self.batch_size


@lru_cache(maxsize=8)
def make_static_graph(files: NetworkFiles, size: tuple[int, int] | None) -> StaticGraph:
    """Fix the dynamic dimensions: the batch size to 1, which is fastest, and the rest to `size`."""
    openvino, model = import_openvino(), parse_network(files).clone()
    if len(model.inputs) != 1:
        raise ValueError(f"it must have 1 input, got {len(model.inputs)}")
    element_type = model.input().element_type
    if not element_type.is_real() and element_type != openvino.Type.u8:
        raise ValueError(f"its input must be float or uint8, got {element_type.get_type_name()}")
    layout, dimensions = _get_input_dimensions(model.input().partial_shape)
    height, width = _resolve_size((dimensions["H"], dimensions["W"]), size)
    batch_size = dimensions["N"] or 1
    static_dimensions = {"N": batch_size, "C": 3, "H": height, "W": width}
    model.reshape([static_dimensions[axis] for axis in layout])
    model = openvino.Model([_find_embedding(model, batch_size)], model.get_parameters())
    return StaticGraph(model, batch_size, (height, width), layout, not element_type.is_real())


def _get_input_dimensions(shape: Any) -> tuple[str, dict[str, int | None]]:
    """Return the input's layout, and the length of each axis or None if it is dynamic."""
    if shape.rank.is_static and len(shape) == 4:
        lengths = [dimension.get_length() if dimension.is_static else None for dimension in shape]
        for channel_count in (3, None):
            for layout in ("NCHW", "NHWC"):
                if lengths[layout.index("C")] == channel_count:
                    return layout, dict(zip(layout, lengths, strict=True))
    raise ValueError(f"its input must have shape (N, 3, H, W) or (N, H, W, 3), got {shape}")


def _resolve_size(
    graph_size: tuple[int | None, int | None], size: tuple[int, int] | None
) -> tuple[int, int]:
    height, width = size or DEFAULT_SIZE
    resolved_size = graph_size[0] or height, graph_size[1] or width
    if size not in (None, resolved_size):
        raise ValueError(f"its input size is fixed at {graph_size}, got size={size}")
    return resolved_size


def _is_embedding(shape: Any, batch_size: int) -> bool:
    if shape.is_dynamic:
        return False
    lengths = [length for length in shape.to_shape() if length != 1]
    return len(lengths) > 0 and lengths[:-1] == ([batch_size] if batch_size > 1 else [])


def _find_embedding(model: Any, batch_size: int) -> Any:
    """Return the only result that has one vector per image."""
    results = [
        result
        for result in model.get_results()
        if _is_embedding(result.get_output_partial_shape(0), batch_size)
    ]
    if len(results) != 1:
        outputs = ", ".join(
            f"{min(output.names, default='unnamed')} {output.partial_shape}"
            for output in model.outputs
        )
        raise ValueError(f"exactly 1 output must have shape (N, n_features), got {outputs}")
    return results[0]
