import numpy as np
import pytest

import reidkit as rk
from reidkit.descriptors.network.openvino_core import get_core, import_openvino


@pytest.mark.parametrize("crop_count", [1, 8, 1000])
def test_network_against_openvino(compare_timings, model_directory, crop_count):
    """The baseline computes only the embedding, from inputs that are already preprocessed."""
    path = model_directory / "person-reidentification-retail-0287.xml"
    crops = np.random.default_rng(0).integers(256, size=(crop_count, 256, 128, 3), dtype=np.uint8)
    inputs = np.ascontiguousarray(crops[:, None, ..., ::-1].transpose(0, 1, 4, 2, 3), np.float32)
    hint = "LATENCY" if crop_count == 1 else "THROUGHPUT"
    config = {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
    queue = import_openvino().AsyncInferQueue(get_core().compile_model(path, "CPU", config))

    def run_openvino():
        for batch in inputs:
            queue.start_async(batch, share_inputs=True)
        queue.wait_all()

    network = rk.Network(path)
    network.extract(crops[:8])  # compiles
    compare_timings(
        f"intel-0287 with stripes, an image of {crop_count:,}",
        lambda: network.extract(crops),
        "OpenVINO, embedding only",
        run_openvino,
        target=0.9,
        item_count=crop_count,
        threads=[1],
    )
