"""The identity of a Hugging Face model's weights, and its input normalization."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from reidkit._utils.optional import require_extra
from reidkit.datasets.files import get_file_signature

_WEIGHT_PATTERNS = ("model.safetensors", "model-*-of-*.safetensors")
_PREPROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


@dataclass(frozen=True)
class InputNormalization:
    """The input is (pixels / 255 - mean) / std, all in `channel_order`. Defaults to ImageNet's."""

    channel_order: str = "RGB"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        pixels = pixels[..., ::-1] if self.channel_order == "BGR" else pixels
        mean, std = np.array([self.mean, self.std], np.float32)
        return (pixels / np.float32(255) - mean) / std


@dataclass(frozen=True)
class Checkpoint:
    """What determines the features of the model `name`, besides its architecture.

    Attributes
    ----------
    name : str
        A Hugging Face model name or a local directory.
    revision : str or None
        The commit hash on Hugging Face; None for a local directory.
    weights_digest : str
        A SHA-256 digest of the safetensors files.
    normalization : InputNormalization
    """

    name: str
    revision: str | None
    weights_digest: str
    normalization: InputNormalization

    def verify_weights(self) -> None:
        directory = (
            Path(self.name) if self.revision is None else _download(self.name, self.revision)
        )
        if not directory.is_dir():
            raise FileNotFoundError(f"the model's backbone directory {directory} does not exist")
        if _hash_weights(directory) != self.weights_digest:
            raise ValueError(
                f"the weights in {directory} have changed since this model was fitted; "
                "restore them, or fit a new model and index again"
            )


@contextmanager
def silence_transformers() -> Iterator[None]:
    require_extra("backbone", "torch", "transformers")
    from transformers.utils import logging

    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()


def resolve_checkpoint(name: str) -> Checkpoint:
    """Describe the current files of `name`. A Hugging Face name is resolved once per process."""
    require_extra("backbone", "torch", "transformers")
    if not Path(name).is_dir():
        return _resolve_checkpoint(name, None)
    paths = sorted(map(str, Path(name).absolute().iterdir()))
    return _resolve_checkpoint(name, tuple((path, get_file_signature(path)) for path in paths))


@lru_cache(maxsize=8)
def _resolve_checkpoint(name: str, local_signatures: tuple | None) -> Checkpoint:
    is_local = local_signatures is not None
    directory = Path(name) if is_local else _download(name, None)
    revision = None if is_local else directory.name
    return Checkpoint(name, revision, _hash_weights(directory), _measure_normalization(directory))


def _download(name: str, revision: str | None) -> Path:
    """Return the cached snapshot's directory, whose name is its commit hash."""
    with silence_transformers():
        from huggingface_hub import snapshot_download

        patterns = ["config.json", *_PREPROCESSOR_FILES, *_WEIGHT_PATTERNS]
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))


def _hash_weights(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _WEIGHT_PATTERNS for path in directory.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _measure_normalization(directory: Path) -> InputNormalization:
    """Run the model's preprocessor on constant images, since its options vary by class."""
    if not any((directory / filename).exists() for filename in _PREPROCESSOR_FILES):
        return InputNormalization()
    colors = [(0, 0, 0), (255, 255, 255), (255, 0, 0)]
    images = [np.full((32, 32, 3), color, np.uint8) for color in colors]
    with silence_transformers():
        from transformers import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(directory, trust_remote_code=False)
        outputs = np.asarray(processor(images, return_tensors="pt")["pixel_values"].numpy(), float)
    black, white, red = outputs[..., outputs.shape[-2] // 2, outputs.shape[-1] // 2]
    std = 1 / (white - black)
    return InputNormalization(
        "RGB" if np.argmax((red - black) * std) == 0 else "BGR", _round(-black * std), _round(std)
    )


def _round(values: np.ndarray) -> tuple[float, ...]:
    """Remove float32 rounding errors, so that equal settings give equal values."""
    return tuple(float(f"{value:.5g}") + 0.0 for value in values)
