import shutil

import numpy as np
import pytest

import reidkit as rk
from tests.gallery.helpers import DIMENSION, get_keys, make_rows
from tests.helpers import make_clustered_features


def get_counts(keys):
    return keys.added_count, keys.updated_count, keys.unchanged_count


def test_image_is_stored_once_and_outlives_its_file(
    tmp_path, image_models, image_paths, pedestrians, monkeypatch
):
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    keys = gallery.add(image_paths, range(6), "east")
    monkeypatch.chdir(image_paths[0].parent)
    assert gallery.add(["0.png", "../images/0.png"]) == keys[:1] * 2 == [str(image_paths[0])] * 2
    key, _ = gallery.add(pedestrians.images[[0, 0]], "ann")
    assert gallery.add(pedestrians.images[:1], "bea") == [key]
    assert gallery.keys() == [*keys, key]
    image_paths[0].unlink()
    results = rk.Gallery.open(gallery.path).search(pedestrians.images[[40, 0]], 1, ["east", None])
    assert [matches[0][1:3] for matches in results] == [(0, "east"), ("bea", None)]
    assert gallery.thumbnail(keys[0]).startswith(b"\xff\xd8")
    assert gallery.thumbnail(key).startswith(b"\xff\xd8")
    assert gallery.remove("0.png") == 1


@pytest.mark.parametrize("keys", [None, ["chosen"]])
def test_new_image_under_an_old_file_name_inherits_no_field(
    tmp_path, image_models, image_paths, keys
):
    gallery, path = rk.Gallery.create(tmp_path / "g", image_models[0]), image_paths[0]
    (key,) = gallery.add([path], "ann", "east", keys=keys, tracks=1, timestamps=2)
    assert get_counts(gallery.add([path], keys=keys)) == (0, 0, 1)
    assert gallery.list_entries() == [(key, "ann", "east", 1, 2, str(path))]
    shutil.copy(image_paths[1], path)
    assert get_counts(gallery.add([path], keys=keys)) == (0, 1, 0)
    assert gallery.list_entries() == [(key, None, None, None, None, str(path))]


def test_update_under_a_chosen_key_keeps_the_fields_that_are_not_given(gallery):
    gallery.add(make_rows(2), ["ann", "bea"], "east", keys=["a", "b"])
    keys = gallery.add(make_rows(3)[::-1], [None, "bea", "cy"], keys=["a", "b", "c"], tracks=None)
    assert get_counts(keys) == (1, 1, 1)
    assert gallery.search(make_rows(3)[2:], 1) == [[("a", "ann", "east", 0, None)]]


def test_feature_files_with_the_same_relative_paths_do_not_replace_each_other(gallery):
    paths = np.array(["0.jpg", "1.jpg"])
    days = [rk.Dataset(np.arange(2) + 2 * i, paths=paths, features=make_rows(2, i)) for i in (0, 1)]
    first_keys, second_keys = map(gallery.add_dataset, days)
    assert (first_keys, get_counts(second_keys)) == (paths.tolist(), (2, 0, 0))
    gallery.remove(first_keys)
    assert gallery.add_dataset(days[1]) == second_keys
    assert [entry.label for entry in gallery.list_entries()] == [2, 3]


def test_add_dataset_stores_tracks_and_timestamps(gallery):
    columns = {"tracks": np.array(["1", ""]), "timestamps": np.array([np.nan, 4])}
    gallery.add_dataset(rk.Dataset(np.array(["a", ""]), features=make_rows(2), **columns))
    fields = [entry[1:5] for entry in gallery.list_entries()]
    assert fields == [("a", None, "1", None), (None, None, None, 4)]


def test_add_embeddings_equals_add(tmp_path, image_models, image_paths):
    model = image_models[0]
    by_image, by_embedding = (rk.Gallery.create(tmp_path / name, model) for name in "ab")
    keys = by_image.add(image_paths, range(6))
    assert (
        by_embedding.add_embeddings(model.embed(image_paths), range(6), images=image_paths) == keys
    )
    assert by_embedding.list_entries() == by_image.list_entries()
    assert by_embedding.search(image_paths) == by_image.search(image_paths)
    assert by_embedding.thumbnail(keys[3]) == by_image.thumbnail(keys[3]) is not None


def test_empty_gallery_refuses_embeddings_of_another_dimension(tmp_path):
    X, y, _ = make_clustered_features()
    model = rk.XQDA(n_components=20).fit(X, y)
    gallery = rk.Gallery.create(tmp_path / "g", model)
    with pytest.raises(ValueError, match="columns that the `embed` method"):
        gallery.add_embeddings(model.embed(X)[:, :-1])
    assert len(gallery.add_embeddings(model.embed(X))) == len(X)


def test_keys_and_labels_with_special_characters_round_trip(gallery):
    texts = ["]\n[", "\0", '"],["', "\udcff", "x'; DROP TABLE metadata; --", "~nobody/\U0001f600"]
    gallery.add(make_rows(len(texts)), texts, keys=texts)
    assert [entry[:2] for entry in gallery.list_entries()] == [(text, text) for text in texts]
    assert get_keys(gallery.search(make_rows(len(texts)), 1)) == [[text] for text in texts]
    assert "~nobody/absent" not in gallery


def test_unreadable_images_of_all_batches_are_listed(
    tmp_path, image_models, image_paths, monkeypatch
):
    monkeypatch.setattr("reidkit.gallery.additions.IMAGES_PER_COMMIT", 4)
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    with pytest.raises(rk.BadImagesError, match=r"2 images: .*a\.jpg.*b\.jpg"):
        gallery.add([tmp_path / "a.jpg", *image_paths, tmp_path / "b.jpg"])
    assert len(gallery) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.eye(3)}, f"expecting {DIMENSION} features"),
        ({"labels": [1]}, r"labels must have shape \(2,\)"),
        ({"keys": ["a"]}, "keys must have length 2"),
        ({"tracks": [1, 2, 3]}, r"tracks must have shape \(2,\)"),
        ({"timestamps": ["soon", 1]}, "timestamps must be"),
        ({"X": np.full((1, DIMENSION), 1e300)}, "NaN or infinity"),
    ],
)
def test_invalid_additions_raise_value_error_and_store_nothing(gallery, arguments, message):
    with pytest.raises(ValueError, match=message):
        gallery.add(**{"X": make_rows(2)} | arguments)
    assert len(gallery) == 0
