"""The conversion of RGB uint8 images to a network's input."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reidkit.descriptors.network.graph import StaticGraph
from reidkit.descriptors.network.openvino_core import import_openvino


@dataclass(frozen=True)
class Preprocessing:
    """The input is (pixels / 255 - mean) / std, with `mean` and `std` in RGB order."""

    channel_order: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def prepend_to(self, model: Any, layout: str) -> Any:
        """Return `model` with an input of RGB uint8 images in NHWC layout."""
        openvino = import_openvino()
        processor = openvino.preprocess.PrePostProcessor(model)
        model_input = processor.input()
        model_input.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
        model_input.model().set_layout(openvino.Layout(layout))
        steps = model_input.preprocess().convert_layout(openvino.Layout(layout))
        if (self.mean, self.std) != (_RAW.mean, _RAW.std):
            steps.convert_element_type(openvino.Type.f32)
            steps.mean([255 * value for value in self.mean])
            steps.scale([255 * value for value in self.std])
        if self.channel_order == "BGR":
            steps.reverse_channels()
        return processor.build()


_TORCHREID = Preprocessing("RGB", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_RAW = Preprocessing("RGB", (0.0,) * 3, (1 / 255,) * 3)
_INTEL = Preprocessing("BGR", _RAW.mean, _RAW.std)


def _validate_statistic(value: Any, name: str) -> tuple[float, ...]:
    values = np.asarray(value)
    if (
        values.dtype.kind not in "iuf"
        or values.shape not in ((), (3,))
        or not np.isfinite(values).all()
    ):
        raise ValueError(f"{name} must be 1 or 3 finite numbers, got {value!r}")
    return tuple(np.broadcast_to(values, 3).astype(float).tolist())


def resolve_preprocessing(
    graph: StaticGraph, is_published: bool, channel_order: Any, mean: Any, std: Any
) -> Preprocessing:
    """Validate the parameters, and replace those that are None by the network's defaults."""
    default = _INTEL if is_published else _RAW if graph.has_uint8_input else _TORCHREID
    if channel_order not in (None, "RGB", "BGR"):
        raise ValueError(f"channel_order must be 'RGB' or 'BGR', got {channel_order!r}")
    resolved = Preprocessing(
        channel_order or default.channel_order,
        default.mean if mean is None else _validate_statistic(mean, "mean"),
        default.std if std is None else _validate_statistic(std, "std"),
    )
    if max(resolved.mean) > 1 or min(resolved.std) <= 0 or max(resolved.std) > 1:
        raise ValueError(
            "mean and std apply to pixel values from 0 to 1, so mean must be at most 1 and std in "
            f"(0, 1], got mean={mean!r} and std={std!r}; divide values for 0 to 255 by 255"
        )
    if graph.has_uint8_input and (resolved.mean, resolved.std) != (_RAW.mean, _RAW.std):
        raise ValueError("mean and std must be None for a network with a uint8 input")
    return resolved
