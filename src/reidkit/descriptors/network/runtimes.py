"""The two ways to compute a network's rows: with OpenVINO, or with a user's callable."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.threads import get_thread_count
from reidkit.descriptors.network.feature_maps import get_tensor_name, iter_feature_maps
from reidkit.descriptors.network.graph import StaticGraph
from reidkit.descriptors.network.openvino_core import can_use_thread_pool, get_core, import_openvino
from reidkit.descriptors.network.pooling import (
    add_pooling_nodes,
    flatten_stripes,
    limit_channel_counts,
    make_network_layout,
)
from reidkit.descriptors.network.preprocessing import Preprocessing


class OpenVinoRuntime:
    """Computes the embedding of `graph` and the stripes of the maps named `map_names`."""

    def __init__(
        self, graph: StaticGraph, preprocessing: Preprocessing, map_names: tuple[str, ...]
    ) -> None:
        openvino, model = import_openvino(), graph.model.clone()
        maps_by_name = {feature_map.name: feature_map for feature_map in iter_feature_maps(graph)}
        if missing_names := set(map_names) - set(maps_by_name):
            raise ValueError(
                f"this version of OpenVINO finds no feature map {min(missing_names)!r}"
            )
        feature_maps = [maps_by_name[name] for name in map_names]
        self._channel_counts = limit_channel_counts(
            [feature_map.channel_count for feature_map in feature_maps], graph.embedding_length
        )
        # In reverse, since a result has the name of its input.
        nodes = {get_tensor_name(node): node for node in reversed(model.get_ordered_ops())}
        outputs = [
            add_pooling_nodes(nodes[each.name].output(0), each, graph.batch_size).output(0)
            for each in feature_maps[: len(self._channel_counts)]
        ]
        embedding = openvino.opset13.convert(model.get_result().input_value(0), openvino.Type.f32)
        model = openvino.Model([embedding.output(0), *outputs], model.get_parameters())
        self._model = preprocessing.prepend_to(model, graph.layout)
        self._batch_size = graph.batch_size
        self._idle_requests: dict[int, list[Any]] = defaultdict(list)  # by thread count
        self.size = graph.size
        self.layout = make_network_layout(graph.embedding_length, self._channel_counts)

    def _create_request(self, thread_count: int) -> Any:
        config = {
            "EXECUTION_MODE_HINT": "ACCURACY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": thread_count,
            "NUM_STREAMS": int(thread_count > 1),  # 0 runs on the calling thread, with no pool
            "ENABLE_CPU_PINNING": False,
        }
        # The requests of one compiled model would run one at a time, so each has its own.
        return get_core().compile_model(self._model, "CPU", config).create_infer_request()

    @contextmanager
    def _acquire_request(self) -> Iterator[Any]:
        """Provide an infer request for exclusive use, within the calling thread's budget."""
        # Rounding down to a power of two bounds the number of compiled models.
        thread_count = (
            1 << (int(get_thread_count()).bit_length() - 1) if can_use_thread_pool() else 1
        )
        idle_requests = self._idle_requests[thread_count]
        try:
            request = idle_requests.pop()
        except IndexError:
            request = self._create_request(thread_count)
        yield request
        idle_requests.append(request)

    def compute_rows(self, pixels: np.ndarray, out: np.ndarray) -> None:
        with self._acquire_request() as request:
            batch = request.get_input_tensor().data
            for row_slice in make_batch_slices(len(pixels), self._batch_size):
                image_count = row_slice.stop - row_slice.start
                batch[:image_count], batch[image_count:] = pixels[row_slice], 0
                embeddings, *pooled_maps = request.infer(share_outputs=True).to_tuple()
                blocks = map(flatten_stripes, pooled_maps, self._channel_counts)
                rows = np.hstack([embeddings.reshape(self._batch_size, -1), *blocks])
                out[row_slice] = rows[:image_count]


# A user's callable need not be thread-safe; a compiled OpenVINO model, for example, is not.
_locks_by_callable_id: dict[int, threading.Lock] = {}
os.register_at_fork(after_in_child=_locks_by_callable_id.clear)


class CallableRuntime:
    """Computes embeddings with `function`, which it calls once to measure their length."""

    def __init__(self, function: Callable[[np.ndarray], Any], size: tuple[int, int]) -> None:
        self.function = function
        self.size = size
        probe = np.random.default_rng(0).integers(256, size=(2, *size, 3), dtype=np.uint8)
        self.layout = make_network_layout(self._call(probe).shape[1], [])

    def _call(self, pixels: np.ndarray) -> np.ndarray:
        with _locks_by_callable_id.setdefault(id(self.function), threading.Lock()):
            # Other descriptors read `pixels` too, and `function` may reuse its output buffer.
            rows = np.asarray(self.function(pixels.copy())).copy()
        if (
            rows.dtype.kind not in "biuf"
            or rows.ndim != 2
            or len(rows) != len(pixels)
            or not rows.size
        ):
            raise ValueError(
                f"model must return numbers of shape ({len(pixels)}, n_features) for "
                f"{len(pixels)} images, got {rows.dtype} of shape {rows.shape}"
            )
        return rows

    def compute_rows(self, pixels: np.ndarray, out: np.ndarray) -> None:
        rows = self._call(pixels)
        if rows.shape != out.shape:
            raise ValueError(
                f"model must always return {out.shape[1]} features, got {rows.shape[1]}"
            )
        out[:] = rows
