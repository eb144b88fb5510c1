"""Features from a pretrained re-identification network."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from reidkit.descriptors.base import Descriptor, validate_size
from reidkit.descriptors.columns import FeatureLayout
from reidkit.descriptors.network.feature_maps import select_feature_maps
from reidkit.descriptors.network.files import NetworkSource
from reidkit.descriptors.network.graph import DEFAULT_SIZE, StaticGraph, make_static_graph
from reidkit.descriptors.network.openvino_core import summarize_error
from reidkit.descriptors.network.preprocessing import resolve_preprocessing
from reidkit.descriptors.network.runtimes import CallableRuntime, OpenVinoRuntime

_select_feature_maps = lru_cache(maxsize=8)(select_feature_maps)
_get_openvino_runtime = lru_cache(maxsize=8)(OpenVinoRuntime)


class Network(Descriptor):
    """A re-identification network's embedding, followed by stripes of its feature maps.

    Names and files require the `network` extra. They are read once, at the first use; from then
    on the descriptor, its clones, its pickles and its model files contain the network.

    Parameters
    ----------
    model : str, path-like or callable
        "intel-0277", "intel-0287" or "intel-0288", which are downloaded unless they are in the
        directory `REIDKIT_MODEL_DIR`; an .onnx file; an OpenVINO .xml file with its .bin file
        beside it; or a callable from RGB uint8 images of shape (n_images, height, width, 3) to
        embeddings of shape (n_images, n_features). A callable cannot be saved.
    size : tuple of (int, int), default=None
        The (height, width) to which images are resized. None is the graph's input size, or
        (256, 128) for a dynamic size and for a callable.
    channel_order : {"RGB", "BGR"}, default=None
        The channel order of the graph's input. None is "BGR" for Intel's networks, else "RGB".
    mean : float or sequence of 3 floats, default=None
        In RGB order. The graph's input is (pixels / 255 - mean) / std. None is ImageNet's mean,
        or 0 for Intel's networks and for a uint8 input.
    std : float or sequence of 3 floats, default=None
        In RGB order. None is ImageNet's standard deviation, or 1 / 255 for Intel's networks and
        for a uint8 input.
    feature_maps : bool, default=True
        Whether to append 7 overlapping stripes of each of up to three feature maps. A callable,
        and a graph without spatial maps, give only the embedding.
    normalize : bool, default=True
        Whether `transform` subtracts the training mean from each map's stripes and scales them
        to unit L2 norm. The embedding is scaled to unit L2 norm, and never centred.
    n_jobs : int, default=None
        The number of threads. None uses all available cores; negative values count back from that.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean raw descriptor of the training images.

    Examples
    --------
    >>> import reidkit as rk
    >>> mean_color = rk.Network(lambda images: images.mean(axis=(1, 2)))
    >>> mean_color.extract(rk.make_pedestrians(3).images).shape
    (6, 3)
    """

    fusion_weight = 1.8  # that of the default descriptors together
    _source: NetworkSource | None = None
    _callable_runtime: CallableRuntime | None = None

    def __init__(
        self,
        model: str | os.PathLike[str] | Callable[[np.ndarray], Any],
        *,
        size: tuple[int, int] | None = None,
        channel_order: str | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        feature_maps: bool = True,
        normalize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.size = size
        self.channel_order = channel_order
        self.mean = mean
        self.std = std
        self.feature_maps = feature_maps
        self.normalize = normalize
        self.n_jobs = n_jobs

    def __sklearn_clone__(self) -> Self:
        """Share the network with the clone; a callable may not support deep copies."""
        parameters = self.get_params(deep=False)
        cloned = type(self)(parameters.pop("model"), **clone(parameters, safe=False))
        if hasattr(self, "_sklearn_output_config"):
            cloned._sklearn_output_config = dict(self._sklearn_output_config)
        if isinstance(self.model, str | os.PathLike):
            cloned._source = self._get_source()
        return cloned

    def get_layout(self) -> FeatureLayout:
        return self._get_runtime().layout

    def get_input_size(self) -> tuple[int, int]:
        return self._get_runtime().size

    def get_weights_digest(self) -> str | None:
        return None if callable(self.model) else self._get_source().get_files().digest

    def _compute_descriptors(self, pixels: np.ndarray, out: np.ndarray) -> None:
        runtime = self._get_runtime()
        if isinstance(runtime, CallableRuntime):
            runtime.compute_rows(pixels, out)
        else:
            with self._translate_errors():
                runtime.compute_rows(pixels, out)
        if not np.isfinite(out).all():
            raise ValueError(f"the network {self.model} returned NaN or infinite values")

    def _get_source(self) -> NetworkSource:
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(f"model must be a name, a path or a callable, got {self.model!r}")
        if self._source is None or self._source.name != os.fspath(self.model):
            self._source = NetworkSource(os.fspath(self.model))
        return self._source

    def _get_runtime(self) -> OpenVinoRuntime | CallableRuntime:
        size = None if self.size is None else validate_size(self.size, min_side=1)
        if callable(self.model):
            return self._get_callable_runtime(self.model, size or DEFAULT_SIZE)
        files = self._get_source().get_files()
        with self._translate_errors():
            graph = make_static_graph(files, size)
            preprocessing = resolve_preprocessing(
                graph, files.is_published, self.channel_order, self.mean, self.std
            )
            return _get_openvino_runtime(graph, preprocessing, self._get_map_names(graph))

    def _get_map_names(self, graph: StaticGraph) -> tuple[str, ...]:
        if not self.feature_maps:
            return ()
        names_by_size, size_key = self._get_source().map_names, "x".join(map(str, graph.size))
        if size_key not in names_by_size:
            names_by_size[size_key] = [each.name for each in _select_feature_maps(graph)]
        return tuple(names_by_size[size_key])

    def _get_callable_runtime(
        self, function: Callable[[np.ndarray], Any], size: tuple[int, int]
    ) -> CallableRuntime:
        if any(value is not None for value in (self.channel_order, self.mean, self.std)):
            raise ValueError(
                "channel_order, mean and std must be None for a callable, "
                "which receives RGB uint8 images"
            )
        runtime = self._callable_runtime
        if runtime is None or runtime.function is not function or runtime.size != size:
            runtime = self._callable_runtime = CallableRuntime(function, size)
        return runtime

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Name the network in errors, and convert OpenVINO's RuntimeError to ValueError."""
        try:
            yield
        except (RuntimeError, ValueError) as error:
            raise ValueError(
                f"can't use the network {self.model}: {summarize_error(error)}"
            ) from error
