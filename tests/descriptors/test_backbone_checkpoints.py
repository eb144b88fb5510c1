"""A Backbone gives the features of the intended weights and preprocessing, or an error."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import reidkit as rk
from reidkit.descriptors.backbone.estimator import _load_pooling
from tests.formats.make import make_inputs, write_vision_transformer

IMAGES = make_inputs("images")


@pytest.fixture
def directory(backbone_extra, tmp_path):
    write_vision_transformer(tmp_path / "vit")
    return tmp_path / "vit"


def make_backbone(directory):
    return rk.Backbone(directory, size=(16, 12), stripes=2)


def edit_weights(directory, edit):
    from safetensors.numpy import load, save

    path = directory / "model.safetensors"
    path.write_bytes(save(edit(load(path.read_bytes())), {"format": "pt"}))


def negate_weights(weights):
    return {key: -value for key, value in weights.items()}


@pytest.mark.parametrize(
    "edit",
    [
        lambda weights: {f"module.{key}_": value for key, value in weights.items()},
        lambda weights: {key: value for key, value in weights.items() if "cls_token" not in key},
        lambda weights: {key: value[:1] for key, value in weights.items()},
    ],
    ids=["renamed", "missing", "reshaped"],
)
def test_mismatched_weights_are_refused(edit, directory):
    edit_weights(directory, edit)
    with pytest.raises(ValueError, match=r"do not match its config\.json"):
        make_backbone(directory).extract(IMAGES)


def test_unused_pooler_may_be_missing(directory):
    expected = make_backbone(directory).extract(IMAGES)
    edit_weights(directory, lambda weights: {k: v for k, v in weights.items() if "pooler" not in k})
    assert_array_equal(make_backbone(directory).extract(IMAGES), expected)


def test_replaced_weights_are_never_used_by_a_fitted_model(directory, tmp_path):
    rk.save(backbone := make_backbone(directory).fit(IMAGES), tmp_path / "model")
    expected = backbone.transform(IMAGES)
    original = shutil.copytree(directory, tmp_path / "original")
    edit_weights(directory, negate_weights)
    assert_array_equal(backbone.transform(IMAGES), expected)
    _load_pooling.cache_clear()  # as in a new process
    with pytest.raises(ValueError, match="have changed since this model was fitted"):
        rk.load(tmp_path / "model").transform(IMAGES)
    relocated = rk.load(tmp_path / "model").set_params(name=original)
    assert_array_equal(relocated.transform(IMAGES), expected)
    assert np.abs(backbone.fit_transform(IMAGES) - expected).max() > 0.1


def test_hub_model_records_its_revision(backbone_extra, tmp_path):
    rk.save(rk.Backbone(size=(28, 14)).fit(IMAGES[:2]), tmp_path / "model")
    backbone = rk.load(tmp_path / "model")
    assert len(backbone._checkpoint.revision) == 40
    assert backbone.uses_imagenet_statistics()


@pytest.mark.parametrize(
    ("preprocessor", "preprocess"),
    [
        ({"image_processor_type": "ViTImageProcessor"}, lambda x: x / 127.5 - 1),
        (
            {"image_mean": [0.1, 0.2, 0.3], "image_std": [1] * 3},
            lambda x: x / 255 - [0.1, 0.2, 0.3],
        ),
        ({"do_normalize": False}, lambda x: x / 255),
        ({"image_processor_type": "MobileViTImageProcessor"}, lambda x: x[..., ::-1] / 255),
    ],
)
def test_input_is_normalized_as_the_preprocessor_specifies(preprocessor, preprocess, directory):
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    backbone, inputs = make_backbone(directory).set_params(mirror=False, n_jobs=1), []
    model = backbone._get_pooling()._runtime._model
    model.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0].numpy()))
    backbone.extract(IMAGES)
    assert_allclose(inputs[0].transpose(0, 2, 3, 1), preprocess(IMAGES), atol=1e-5)


def test_stored_features_must_match_the_weights_and_statistics(directory, pedestrians):
    data = rk.extract_features(pedestrians[:4], str(directory))
    assert rk.extract_features(data, str(directory)).features is data.features
    without_digest = replace(data, descriptors=str(directory))  # used ImageNet's statistics
    with pytest.raises(ValueError, match="extract it again"):
        rk.train(without_digest)
    (directory / "preprocessor_config.json").unlink()
    assert rk.extract_features(without_digest, str(directory)).features is data.features
    with pytest.raises(ValueError, match="have changed since these features were extracted"):
        rk.train(data)


@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("swin", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2}),
        ("vit_mae", {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4}),
        ("deit", {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 4}),
    ],
)
def test_unsupported_architecture_is_named(model_type, options, backbone_extra, tmp_path):
    from transformers import AutoConfig, AutoModel

    AutoModel.from_config(AutoConfig.for_model(model_type, **options)).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=rf"does not support .*\({model_type}\) at size="):
        rk.Backbone(tmp_path).extract(IMAGES)
