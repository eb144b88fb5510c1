"""Feature maps of a Hugging Face vision model, computed by PyTorch."""

import threading
from typing import Any

import numpy as np

from reidkit.descriptors.backbone.checkpoint import (
    Checkpoint,
    InputNormalization,
    silence_transformers,
)

_RELATIVE_DEPTHS = (0.25, 0.5, 0.75, 1.0)  # early layers retain color, which the last discards
_UNUSED_PARAMETERS = {"pooler", "mask_token", "num_batches_tracked"}  # by the hidden states
_MAX_PREFIX_TOKENS = 16  # class, distillation and register tokens

_forward_lock = threading.Lock()  # PyTorch parallelizes each batch over all cores


def _load_model(name: str, revision: str | None) -> Any:
    """Load a model, unless transformers would initialize some of its weights at random."""
    with silence_transformers():
        from safetensors import SafetensorError
        from transformers import AutoModel

        try:
            model, report = AutoModel.from_pretrained(
                name,
                revision=revision or "main",
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # reported below
            )
        except (RuntimeError, SafetensorError) as error:
            raise ValueError(f"can't load the weights of {name}: {error}") from error
    if model.main_input_name != "pixel_values":
        raise ValueError(f"{name} is not a vision model")
    mismatched_keys = [key if isinstance(key, str) else key[0] for key in report["mismatched_keys"]]
    invalid_keys = sorted(
        key
        for key in (*report["missing_keys"], *mismatched_keys)
        if _UNUSED_PARAMETERS.isdisjoint(key.split("."))
    )
    if invalid_keys:
        raise ValueError(
            f"the weights of {name} do not match its config.json: {len(invalid_keys)} tensors are "
            f"missing or have the wrong shape, such as {invalid_keys[0]!r}"
        )
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data = tensor.data.clone()  # it may be mapped from a file that is later overwritten
    return model.eval()


class TorchRuntime:
    """A `FeatureMapRuntime` for the Hugging Face model or local directory `name`.

    Without a `checkpoint`, it loads the current weights and uses ImageNet's statistics.
    """

    def __init__(self, name: str, checkpoint: Checkpoint | None) -> None:
        if checkpoint is not None:
            checkpoint.verify_weights()
        self._name = name
        self._model = _load_model(name, checkpoint.revision if checkpoint else None)
        self._normalization = checkpoint.normalization if checkpoint else InputNormalization()

    def compute_feature_maps(self, pixels: np.ndarray) -> list[np.ndarray]:
        size = pixels.shape[1], pixels.shape[2]
        try:
            states = self._compute_hidden_states(pixels)
            selected = (states[round(depth * (len(states) - 1))] for depth in _RELATIVE_DEPTHS)
            return [self._convert_to_map(state.float().numpy(), size) for state in selected]
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(
                f"Backbone does not support {self._name} ({self._model.config.model_type}) at "
                f"size={size}; it supports DINOv2, ViT and convolutional networks: {error}"
            ) from error

    def _compute_hidden_states(self, pixels: np.ndarray) -> Any:
        import torch

        batch = torch.from_numpy(self._normalization.apply(pixels)).permute(0, 3, 1, 2)
        is_vit = self._model.config.model_type == "vit"
        options = {"interpolate_pos_encoding": True} if is_vit else {}
        with _forward_lock, torch.inference_mode():
            outputs = self._model(batch.to(self._model.dtype), output_hidden_states=True, **options)
        return outputs.hidden_states

    def _convert_to_map(self, state: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a hidden state with shape (n_images, height, width, channels)."""
        config = self._model.config
        if state.ndim == 4:
            # One stride must explain both sides, up to padding; otherwise the channels are last.
            if abs(state.shape[2] * size[1] - state.shape[3] * size[0]) <= 2 * sum(size):
                return state.transpose(0, 2, 3, 1)
        elif state.ndim == 3 and not hasattr(config, "mask_ratio"):  # masking shuffles the tokens
            height, width = (side // config.patch_size for side in size)
            prefix_count = state.shape[1] - height * width
            if 0 <= prefix_count <= _MAX_PREFIX_TOKENS:
                return state[:, prefix_count:].reshape(len(state), height, width, -1)
        raise ValueError(f"a hidden state of shape {state.shape} is not a map of the image")
