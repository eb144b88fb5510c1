import dataclasses
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reidkit as rk
from reidkit.models.registry import METHODS
from reidkit.storage import migrations
from reidkit.storage.encoding import compute_fingerprint
from reidkit.storage.schema import STORED_TYPES, TYPES_BY_CLASS
from reidkit.storage.signatures import MODEL_HEADER
from tests.formats.make import make_inputs
from tests.helpers import make_clustered_features

FORMATS = Path(__file__).parents[1] / "formats"


def edit_header(source, destination, old, new):
    with np.load(source) as archive:
        arrays = dict(archive)
    header = arrays[MODEL_HEADER].item().decode()
    assert old in header
    arrays[MODEL_HEADER] = np.array(header.replace(old, new).encode())
    with destination.open("wb") as file:
        np.savez(file, **arrays)
    return destination


@pytest.mark.parametrize("stored_type", STORED_TYPES, ids=lambda stored_type: stored_type.tag)
def test_schema_lists_every_constructor_parameter(stored_type):
    expected = set(inspect.signature(stored_type.cls).parameters)
    if dataclasses.is_dataclass(stored_type.cls):  # diagnostic fields are not compared or stored
        expected -= {f.name for f in dataclasses.fields(stored_type.cls) if not f.compare}
    assert set(map(stored_type.get_python_name, stored_type.parameters)) == expected


@pytest.mark.parametrize("method", METHODS)
def test_schema_lists_every_fitted_attribute(method):
    model = rk.ReIdentifier(learner=method).fit(make_inputs("rows"), np.arange(12) // 2)
    for estimator in (model, model.learner_):
        stored_type = TYPES_BY_CLASS[type(estimator)]
        expected = {name for name in vars(estimator) if name.endswith("_")}
        assert set(map(stored_type.get_python_name, stored_type.fitted)) == expected


@pytest.mark.parametrize("field", ["shortcut", "embedder_", "recipe_", "n_landmarks"])
def test_missing_field_is_reported_by_name(field, tmp_path):
    path = edit_header(FORMATS / "v1/auto.reid", tmp_path / "m", f'"{field}"', '"other"')
    with pytest.raises(ValueError, match=f"damaged .* lacks the field '{field}'"):
        rk.load(path)


def test_unknown_tag_is_reported_as_unsupported(tmp_path):
    path = edit_header(FORMATS / "v1/auto.reid", tmp_path / "m", '"Head"', '"Tail"')
    with pytest.raises(ValueError, match="unsupported type 'Tail'; upgrade"):
        rk.load(path)


def test_migrations_run_in_order_on_nested_nodes(tmp_path, monkeypatch):
    def make_migration(old_tag, new_tag):
        def migrate(node):
            if node["class"] == old_tag:
                node["class"] = new_tag

        return migrate

    X, y, _ = make_clustered_features()
    rk.save(model := rk.KFDA().fit(X, y), tmp_path / "m")
    path = edit_header(tmp_path / "m", tmp_path / "old", '"Head"', '"Oldest"')
    version = migrations.FORMAT_VERSION
    monkeypatch.setitem(migrations.MIGRATIONS, version, make_migration("Oldest", "Older"))
    monkeypatch.setitem(migrations.MIGRATIONS, version + 1, make_migration("Older", "Head"))
    monkeypatch.setattr(migrations, "FORMAT_VERSION", version + 2)
    assert_array_equal(rk.load(path).transform(X), model.transform(X))


def test_fingerprint_ignores_what_does_not_determine_embeddings(tmp_path):
    X, y, _ = make_clustered_features()
    model = rk.ReIdentifier().fit(X, y)
    rk.save(model, tmp_path / "m")
    uncalibrated = rk.ReIdentifier(calibrate=False, n_jobs=1).fit(X, y)
    assert len(set(map(compute_fingerprint, [model, uncalibrated, rk.load(tmp_path / "m")]))) == 1
    rk.Gallery.create(tmp_path / "g", model).add(X[:3])
    assert len(rk.Gallery.create(tmp_path / "g", uncalibrated, exist_ok=True)) == 3


def test_fingerprint_changes_with_arrays_metric_and_descriptor_parameters():
    models = [rk.load(FORMATS / "v1/images.reid") for _ in range(5)]
    models[1].descriptors_[0].mean_[7] += 1
    models[2].descriptors_[0].retinex = False
    models[3].learner_.embedder_ = dataclasses.replace(
        models[3].learner_.embedder_, feature_transform=None
    )
    models[4].learner_.metric_ = rk.load(FORMATS / "v1/l1.reid").metric_
    assert len(set(map(compute_fingerprint, models))) == 5


def test_fingerprints_of_stored_models_never_change():
    expected = json.loads((FORMATS / "fingerprints.json").read_text())
    assert {name: compute_fingerprint(rk.load(FORMATS / name)) for name in expected} == expected
