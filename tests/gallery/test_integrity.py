import shutil

import pytest

import reidkit as rk
from tests.gallery.helpers import get_keys, make_row_model, make_rows, read_files
from tests.helpers import make_clustered_features

DATA_FILE_KINDS = ["vectors", "codes", "fields", "records", "log"]


@pytest.mark.parametrize("kind", DATA_FILE_KINDS)
@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_damaged_data_file_raises_value_error(gallery, kind, damage):
    X = make_rows(500)
    gallery.add(X)
    (path,) = gallery.path.glob(f"{kind}-*")
    content = bytearray(path.read_bytes())
    if kind == "codes" and damage == "flip" and rk.vector_path() == "baseline":
        pytest.skip("this vector path does not read the codes")
    content[len(content) // 2] ^= 1
    path.unlink()
    if damage != "delete":
        path.write_bytes(content if damage == "flip" else content[: len(content) // 2])
    with pytest.raises(ValueError, match="is a damaged gallery"):
        rk.Gallery.open(gallery.path).search(X, 1)


def test_entry_with_a_corrupt_embedding_can_be_removed(gallery):
    X = make_rows(3)
    gallery.add(X, keys=list("abc"))
    (path,) = gallery.path.glob("vectors-*")
    path.write_bytes(path.read_bytes().replace(bytes(X[1]), bytes(X[2])))
    with pytest.raises(ValueError, match="row 1 does not match"):
        gallery.search(X)
    gallery.remove("b")
    assert get_keys(gallery.search(X[:1])) == [["a", "c"]]


def test_corrupt_manifest_raises_value_error(gallery):
    path = gallery.path / "entries.sqlite"
    path.write_bytes(path.read_bytes().replace(b"<f4", b"<f8"))
    with pytest.raises(ValueError, match="is a damaged gallery"):
        len(gallery)


def test_write_without_a_manifest_deletes_nothing(gallery):
    gallery.add(make_rows(3), "ann")
    (gallery.path / "entries.sqlite").unlink()
    files = read_files(gallery.path)
    with pytest.raises(OSError, match="cannot use the gallery"):
        gallery.remove(labels="ann")
    with pytest.raises(FileExistsError, match="is not a gallery"):
        rk.Gallery.create(gallery.path, make_row_model())
    assert read_files(gallery.path) == files


def test_replaced_model_file_raises_value_error(gallery):
    rk.save(
        rk.Manhattan().fit(make_rows(3), [0, 0, 1]), gallery.path / "model.reid", overwrite=True
    )
    with pytest.raises(ValueError, match="not the model that produced the embeddings"):
        rk.Gallery.open(gallery.path)


@pytest.mark.parametrize("replacement", ["new gallery", "diverged copy", "copy in place"])
def test_open_gallery_follows_a_replaced_directory(gallery, tmp_path, replacement):
    X = make_rows(80)
    if replacement == "new gallery":
        other = rk.Gallery.create(tmp_path / "other", gallery.model)
    else:
        other = rk.Gallery.open(shutil.copytree(gallery.path, tmp_path / "other"))
    gallery.add(X, range(80), "east")
    other.add(X[::-1], range(79, -1, -1), "west")
    assert gallery.search(X[:1], in_cameras="west") == [[]]
    if replacement != "copy in place":
        gallery.path.rename(tmp_path / "old")
    shutil.copytree(other.path, gallery.path, dirs_exist_ok=True)
    results = gallery.search(X, 1, in_cameras="west")
    assert [matches[0].label for matches in results] == list(range(80))


def test_directory_replaced_during_a_write_is_left_intact(gallery, tmp_path, monkeypatch):
    other = rk.Gallery.open(shutil.copytree(gallery.path, tmp_path / "other"))
    other.add(make_rows(1), keys=["other"])

    def replace_directory(_):
        if other.path.exists():
            gallery.path.rename(tmp_path / "old")
            other.path.rename(gallery.path)

    monkeypatch.setattr("os.fsync", replace_directory)
    with pytest.raises(OSError, match="replaced during a write"):
        gallery.add(make_rows(5, seed=1))
    assert gallery.search(make_rows(1)) == [[("other", None, None, 0, None)]]


def test_create_refuses_an_existing_gallery_and_another_model(gallery, tmp_path):
    with pytest.raises(FileExistsError, match="open it"):
        rk.Gallery.create(gallery.path, gallery.model)
    with pytest.raises(ValueError, match="another model"):
        rk.Gallery.create(gallery.path, rk.XQDA().fit(*make_clustered_features()), exist_ok=True)
    with pytest.raises(ValueError, match="must be a fitted"):
        rk.Gallery.create(tmp_path / "unfitted", rk.XQDA())
    with pytest.raises(ValueError, match="not a reidkit gallery"):
        rk.Gallery.open(tmp_path)


@pytest.mark.parametrize(
    ("prepared_mode", "expected"), [(None, (0o700, 0o600)), (0o750, (0o750, 0o640))]
)
def test_new_gallery_is_private_and_a_prepared_directory_keeps_its_mode(
    tmp_path, image_models, image_paths, prepared_mode, expected
):
    path = tmp_path / "g"
    if prepared_mode:
        path.mkdir()
        path.chmod(prepared_mode)
    gallery = rk.Gallery.create(path, image_models[0])
    gallery.add(image_paths)
    gallery.reindex(image_models[1])
    file_modes = {file.stat().st_mode & 0o777 for file in path.iterdir()}
    assert (path.stat().st_mode & 0o777, *file_modes) == expected
