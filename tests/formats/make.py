"""Write the sample files of the current format version: python -m tests.formats.make

It writes only the samples that the version lacks. A sample that has been released never changes.
"""

import contextlib
import json
import tempfile
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import reidkit as rk
from reidkit.models.registry import METHODS
from reidkit.storage.migrations import FORMAT_VERSION
from tests.onnx_graphs import write_convolutional_network

IMAGE_MODELS = ("images", "gog", "backbone", "network", "pipeline")


def make_inputs(name):
    """Return two samples of each identity. A formula, unlike a generator, never changes."""
    if name == "embeddings":
        return [f"{index}.png" for index in range(12)]
    shape = (12, 16, 12, 3) if name in IMAGE_MODELS else (80 if name == "fused" else 12, 5)
    sample, *others = np.indices(shape)
    phase = sum((axis + 1) * index for axis, index in enumerate(others))
    waves = np.sin(phase * (1 + sample // 2) / 7 + sample // 2) + 0.2 * np.cos(phase * sample)
    return (125 + 100 * waves).astype(np.uint8) if name in IMAGE_MODELS else waves


def write_vision_transformer(directory):
    import torch
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 4}
    model = ViTModel(ViTConfig(num_hidden_layers=4, num_attention_heads=2, **sizes))
    for parameter in model.parameters():  # by shape, since the names vary with the release
        values = torch.arange(parameter.numel()).reshape(parameter.shape)
        parameter.data = 0.5 * torch.sin(0.37 * values.double() ** 2 + parameter.ndim).float()
    model.save_pretrained(directory)
    statistics = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    preprocessor = {"image_processor_type": "ViTImageProcessor", "do_normalize": True, **statistics}
    Path(directory, "preprocessor_config.json").write_text(json.dumps(preprocessor))


def write_external_files(name):
    """Write the files that the sample refers to into the working directory."""
    if name == "embeddings":
        np.savez("embeddings.npz", features=make_inputs("rows"), paths=make_inputs(name))
    elif name == "backbone":
        write_vision_transformer("vit")


def make_models():
    size = 16, 12
    return {
        **{name: make_learner() for name, make_learner in METHODS.items()},
        "rows": rk.ReIdentifier(),
        "fused": rk.FusedKFDA(parts=[0, 0, 1, 1, 1], n_components=4),
        "images": rk.ReIdentifier([rk.LOMO(size=size), rk.ELF6(centre=True, size=size)]),
        "gog": rk.ReIdentifier(rk.GOG(size=size), "euclidean"),
        "backbone": rk.ReIdentifier(rk.Backbone("vit", size=size, stripes=2), "euclidean"),
        "network": rk.ReIdentifier(rk.Network("network.onnx"), "euclidean"),
        "embeddings": rk.ReIdentifier(rk.Embeddings("embeddings.npz"), "xqda"),
        "pipeline": make_pipeline(rk.ELF6(size=size), rk.KFDA()),
    }


def compute_outputs(model, name):
    """Return what a sample model must reproduce in every later release."""
    samples = make_inputs(name)
    if name == "pipeline":
        model, samples = model[-1], model[0].transform(samples)
    outputs = {
        "distances": model.pairwise_distances(samples[:2], samples[2:5]).tolist(),
        "choices": model.choices_,
    }
    if isinstance(model, rk.ReIdentifier):
        outputs["threshold"] = model.threshold(0.1)
    return outputs


def write_model(model, name, path):
    count = 8 if name in IMAGE_MODELS else len(make_inputs(name))
    cameras = {} if name == "pipeline" else {"cameras": np.arange(count) % 2}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_external_files(name)
        if name == "network":  # only for fitting, since the sample contains it
            write_convolutional_network("network.onnx")
        rk.save(model.fit(make_inputs(name)[:count], np.arange(count) // 2, **cameras), path)
        return compute_outputs(model, name)


def main():
    directory = Path(__file__).absolute().with_name(f"v{FORMAT_VERSION}")
    directory.mkdir(exist_ok=True)
    expected_path = directory / "expected.json"
    expected = json.loads(expected_path.read_text()) if expected_path.exists() else {}
    for name, model in make_models().items():
        if name not in expected:
            expected[name] = write_model(model, name, directory / f"{name}.reid")
    expected_path.write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
