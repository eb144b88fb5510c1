import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reidkit as rk
from reidkit.storage import migrations, model_files
from tests.formats.make import compute_outputs, make_models, write_external_files
from tests.helpers import make_clustered_features

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    "file", sorted(FORMATS_DIRECTORY.glob("v*/*.reid")), ids=lambda f: f"{f.parent.name}/{f.stem}"
)
def test_models_of_every_format_version_give_expected_outputs(file, request, tmp_path, monkeypatch):
    if file.stem == "backbone":
        request.getfixturevalue("backbone_extra")
    monkeypatch.chdir(tmp_path)
    write_external_files(file.stem)
    actual = compute_outputs(rk.load(file), file.stem)
    expected = json.loads(file.with_name("expected.json").read_text())[file.stem]
    assert_allclose(actual["distances"], expected["distances"], rtol=1e-3)
    assert actual["choices"] == expected["choices"]
    assert actual.get("threshold") == pytest.approx(expected.get("threshold"))


def test_current_format_has_a_sample_file_for_every_model_type():
    assert {f.stem for f in FORMATS_DIRECTORY.glob(f"v{migrations.FORMAT_VERSION}/*.reid")} == set(
        make_models()
    )


def test_pipeline_saves_only_with_fitted_reidkit_steps(pedestrians, tmp_path):
    images, ids = pedestrians.images[:20], pedestrians.ids[:20]
    rk.save(model := make_pipeline(rk.ELF6(), rk.KFDA()).fit(images, ids), tmp_path / "m")
    assert_array_equal(rk.load(tmp_path / "m").transform(images), model.transform(images))
    with pytest.raises(ValueError, match="StandardScaler can't be saved"):
        rk.save(
            make_pipeline(StandardScaler(), rk.XQDA()).fit(*make_clustered_features()[:2]),
            tmp_path / "n",
        )
    with pytest.raises(NotFittedError):
        rk.save(rk.KFDA(), tmp_path / "n")


def test_invalid_file_error_names_the_cause(tmp_path, monkeypatch):
    path, model = tmp_path / "m", rk.KFDA().fit(*make_clustered_features())
    rk.save(model, path)
    valid_content = path.read_bytes()
    corrupted_content = (
        valid_content[:9000] + bytes([valid_content[9000] ^ 1]) + valid_content[9001:]
    )
    np.savez(tmp_path / "other.npz", x=[1])
    for content, message in [
        (valid_content[: len(valid_content) // 2], "truncated or damaged"),
        (corrupted_content, "truncated or damaged"),
        (b"", "not a reidkit model"),
        (b"\x80\x04K\x01.", "not a reidkit model"),
        ((tmp_path / "other.npz").read_bytes(), "not a reidkit model"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            rk.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "FORMAT_VERSION", 99)
        rk.save(model, path, overwrite=True)
    with pytest.raises(ValueError, match=r"newer reidkit \(format 99"):
        rk.load(path)


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    path, model = tmp_path / "m", rk.XQDA().fit(*make_clustered_features())
    path.write_text("original content")
    with pytest.raises(FileExistsError):
        rk.save(model, path)
    monkeypatch.setattr(model_files, "write_arrays", lambda file, _: file.write(b"half") / 0)
    with pytest.raises(ZeroDivisionError):
        rk.save(model, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original content"]
