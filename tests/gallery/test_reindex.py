import shutil

import pytest
from numpy.testing import assert_allclose

import reidkit as rk
from reidkit.storage.encoding import compute_fingerprint
from tests.gallery.helpers import get_keys, read_files


@pytest.fixture
def image_gallery(tmp_path, image_models, image_paths):
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    gallery.add(image_paths, range(6), [0, 1] * 3, tracks=3, timestamps=range(6))
    return gallery


def test_reindex_equals_indexing_with_the_new_model(image_gallery, image_models, image_paths):
    entries, model = image_gallery.list_entries(), image_models[1]
    thumbnail, other_handle = (
        image_gallery.thumbnail(entries[2].key),
        rk.Gallery(image_gallery.path),
    )
    image_gallery.reindex(model)
    expected = sorted(model.pairwise_distances(image_paths[:1], image_paths)[0])
    for gallery in (image_gallery, other_handle, rk.Gallery.open(image_gallery.path)):
        assert (gallery.list_entries(), gallery.thumbnail(entries[2].key)) == (entries, thumbnail)
        (matches,) = gallery.search(image_paths[:1])
        assert_allclose([match.distance for match in matches], expected, atol=1e-4)
        assert compute_fingerprint(gallery.model) == compute_fingerprint(model)
    stored_model = rk.load(image_gallery.path / "model.reid")
    assert compute_fingerprint(stored_model) == compute_fingerprint(model)
    assert image_gallery.add(image_paths).unchanged_count == 6


def test_embeddings_of_the_replaced_model_are_refused(image_gallery, image_models, image_paths):
    other_handle = rk.Gallery.open(image_gallery.path)
    image_gallery.reindex(image_models[1])
    for method in (other_handle.add_embeddings, other_handle.search_embeddings):
        with pytest.raises(ValueError, match="model has changed"):
            method(image_models[0].embed(image_paths))
    results = image_gallery.search_embeddings(image_models[1].embed(image_paths[:1]), 1)
    assert get_keys(results) == [[str(image_paths[0])]]


def test_unusable_sources_are_listed_unless_thumbnails_are_allowed(
    image_gallery, image_models, image_paths, pedestrians
):
    (array_key,) = image_gallery.add(pedestrians.images[:1])
    image_paths[0].rename(backup_path := image_paths[0].with_name("backup.png"))
    shutil.copy(image_paths[2], image_paths[1])
    with pytest.raises(rk.MissingSourcesError, match="--use-thumbnails") as caught:
        image_gallery.reindex(image_models[1])
    assert list(caught.value.problems) == [*map(str, image_paths[:2]), array_key]
    assert compute_fingerprint(image_gallery.model) == compute_fingerprint(image_models[0])

    image_gallery.reindex(image_models[1], use_thumbnails=True)
    results = image_gallery.search(pedestrians.images[[40, 41, 0]], 1)
    assert get_keys(results) == [[key] for key in caught.value.problems]
    backup_path.rename(image_paths[0])
    assert image_gallery.add(image_paths[:1]).updated_count == 1
    assert image_gallery.search(image_paths[:1], 1)[0][0][1:4] == (0, 0, pytest.approx(0, abs=1e-6))


def test_entry_without_an_image_is_never_dropped(image_gallery, image_models, image_paths):
    image_gallery.add_embeddings(image_models[0].embed(image_paths[:1]), keys=["bare"])
    names = set(read_files(image_gallery.path))
    with pytest.raises(
        rk.MissingSourcesError, match=r"bare \(has no source file, and has no thumb"
    ):
        image_gallery.reindex(image_models[1], use_thumbnails=True)
    assert set(read_files(image_gallery.path)) == names


def test_entries_from_stored_features_are_reindexed_from_their_images(
    tmp_path, small_model, image_models, image_paths
):
    data = rk.load_dataset(image_paths[0].parent, layout="unlabelled")
    gallery = rk.Gallery.create(tmp_path / "g", small_model)
    keys = gallery.add_dataset(rk.extract_features(data, "elf6-centre"))
    gallery.reindex(image_models[1])
    assert get_keys(gallery.search(keys, 1)) == [[key] for key in keys]


def test_crops_of_a_frame_are_verified_and_reindexed(tmp_path, image_models, image_paths):
    crops = [f"{image_paths[0]}#xywh=0,{top},20,40" for top in (0, 40)]
    gallery = rk.Gallery.create(tmp_path / "g", image_models[0])
    assert gallery.add(crops) == crops
    gallery.reindex(image_models[1])
    assert get_keys(gallery.search(crops, 1)) == [[crop] for crop in crops]
    shutil.copy(image_paths[1], image_paths[0])
    with pytest.raises(rk.MissingSourcesError, match="does not match the stored digest"):
        gallery.reindex(image_models[0])
