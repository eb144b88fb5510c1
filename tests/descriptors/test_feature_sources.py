import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import expit
from scipy.stats import zscore

import reidkit as rk
from reidkit.descriptors._numba import elf6
from tests.helpers import write_dataset_images


def test_backbone_pools_the_real_models_tokens(backbone_extra):
    import torch
    from transformers import AutoModel

    image = np.random.default_rng(0).integers(256, size=(1, 224, 84, 3), dtype=np.uint8)
    scaled = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        model = AutoModel.from_pretrained("facebook/dinov2-small")
        states = model(
            torch.tensor(scaled).float().permute(0, 3, 1, 2), output_hidden_states=True
        ).hidden_states
    tokens = np.array([states[layer][0, 1:].numpy() for layer in (3, 6, 9, 12)])
    tokens = (tokens - tokens.mean(axis=2, keepdims=True)) / np.sqrt(
        tokens.var(axis=2, keepdims=True) + 1e-5
    )
    centre_weights = np.tile(np.exp(-8 * (np.arange(-2.5, 3) / 6) ** 2), 16)
    similarity = tokens[-1] @ ((centre_weights - centre_weights.mean()) @ tokens[-1])
    weights = (centre_weights * expit(2 * zscore(similarity))).reshape(8, 12, 1)
    expected = (weights * tokens.reshape(4, 8, 12, 384)).sum(axis=2) / weights.sum(axis=1)
    actual = rk.Backbone(stripes=8, mirror=False).extract(image)[0]
    assert_allclose(actual, expected.ravel(), atol=1e-3)


def test_backbone_is_mirror_invariant_and_covers_every_strip(backbone_extra, pedestrians):
    image, backbone = pedestrians.images[0], rk.Backbone(size=(98, 42))
    assert_allclose(*backbone.extract([image, image[:, ::-1]]), atol=1e-3)
    assert set(np.rint(8 * backbone.get_layout().vertical_positions)) == set(range(1, 8))


def test_backbone_loads_a_local_convolutional_model(backbone_extra, tmp_path, pedestrians):
    from transformers import ResNetConfig, ResNetModel

    ResNetModel(
        ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4)
    ).save_pretrained(tmp_path)
    data = pedestrians[:16]
    model = rk.ReIdentifier(f"elf6,{tmp_path}").fit(data.images, data.ids)
    rk.save(model, tmp_path / "model.reid")
    assert len(model.descriptors_[1].mean_) == 7 * (8 + 8 + 16 + 16)
    assert_array_equal(
        rk.load(tmp_path / "model.reid").transform(data.images), model.transform(data.images)
    )


def test_a_missing_extra_gives_the_install_command(monkeypatch, pedestrians):
    monkeypatch.setattr("reidkit._utils.optional.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"pip install .*\[backbone\]"):
        rk.Backbone("some/model").fit(pedestrians.images)


def test_auto_expands_to_the_default_features_in_a_list(pedestrians):
    features = rk.extract_features(pedestrians[:2], "Auto, lomo, gog").features
    expected = rk.extract_features(pedestrians[:2], "gog,lomo-plain,elf6-centre,lomo").features
    assert_array_equal(features, expected)


def test_precomputed_embeddings_are_joined_by_path(image_directory, tmp_path):
    data, file = rk.load_dataset(image_directory), tmp_path / "embeddings.npz"
    rows = np.random.default_rng(0).normal(size=(len(data), 5)).astype(np.float32)
    relative = [path.removeprefix(f"{image_directory}/").replace("/", "\\") for path in data.paths]
    np.savez(file, features=rows[::-1], paths=relative[::-1])
    assert_array_equal(rk.extract_features(data, f"elf6,{file}").features[:, -5:], rows)
    with pytest.raises(ValueError, match=r"no row for other\.png"):
        rk.Embeddings(file).extract(["other.png"])


def test_interrupted_extraction_resumes_and_recomputes_changed_files(
    tmp_path, monkeypatch, pedestrians
):
    monkeypatch.setattr("reidkit.descriptors.feature_sets.SHARD_IMAGES", 10)
    data, compute_elf6, batch_sizes = (
        rk.load_dataset(write_dataset_images(tmp_path / "in", pedestrians[:40])),
        elf6.compute_elf6,
        [],
    )

    def count_and_interrupt(images, out):
        if sum(batch_sizes) == 30:
            batch_sizes.append(100)
            raise KeyboardInterrupt
        batch_sizes.append(len(images))
        compute_elf6(images, out)

    monkeypatch.setattr(elf6, "compute_elf6", count_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        rk.extract_features(data, "elf6", tmp_path / "out.npz", n_jobs=1)
    assert not (tmp_path / "out.npz").exists()
    Image.new("RGB", (9, 20), "red").save(data.paths[0])
    stored = rk.extract_features(data, "elf6", tmp_path / "out.npz", n_jobs=1)
    assert sum(batch_sizes) == 130 + 20  # the changed shard, and the last
    assert_array_equal(stored.features, rk.descriptors.elf6(data.images))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.npz"]
