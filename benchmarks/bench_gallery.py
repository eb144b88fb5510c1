"""A gallery of a million entries with 256 values each. It needs 4 GB of temporary disk space."""

import itertools
import shutil
import time
from unittest.mock import patch

import numpy as np
import pytest

import reidkit as rk
from benchmarks.scale import (
    GALLERY_DIMENSION,
    create_empty_gallery,
    fill_gallery,
    generate_batches,
    measure_search_memory,
)
from reidkit.gallery.confidence import Assessment

ENTRY_COUNT = 1_000_000
QUERY = next(generate_batches(1, GALLERY_DIMENSION, 1))[0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    yield (path := tmp_path_factory.mktemp("gallery"))
    shutil.rmtree(path)


@pytest.fixture(scope="module")
def filled_gallery(directory):
    """Return (gallery, seconds spent in `add`)."""
    gallery = create_empty_gallery(directory / "site.gallery")
    return gallery, fill_gallery(gallery, ENTRY_COUNT)


@pytest.fixture
def gallery(filled_gallery):
    return filled_gallery[0]


def test_add_all_entries(filled_gallery, capsys):
    with capsys.disabled():
        print(f"\nAdding {ENTRY_COUNT:,} entries: {filled_gallery[1]:.1f} s (target: 25 s)")
    assert filled_gallery[1] <= 25


def test_open_and_first_search(compare_timings, gallery, directory):
    faiss = pytest.importorskip("faiss")
    index, path = faiss.IndexFlatL2(GALLERY_DIMENSION), str(directory / "flat.index")
    for rows, _ in generate_batches(ENTRY_COUNT, GALLERY_DIMENSION, ENTRY_COUNT // 100):
        index.add(rows)
    faiss.write_index(index, path)
    expected_distances = index.search(QUERY, 10)[0][0]
    del index
    distances = [match.distance for match in gallery.search(QUERY)[0]]
    assert distances == pytest.approx(expected_distances, rel=1e-4)
    compare_timings(
        "Gallery of 1M x 256: open and first search",
        lambda: rk.Gallery.open(gallery.path).search(QUERY),
        "faiss read_index and search",
        lambda: faiss.read_index(path).search(QUERY, 10),
        target=2,
        threads=(None,),
    )


def test_private_memory_of_a_first_search(gallery, directory, capsys):
    # Pages that this process has mapped too would count as shared, so the child gets a copy.
    copy_path = shutil.copytree(gallery.path, directory / "copy.gallery")
    gigabytes = measure_search_memory(copy_path) / 1e9
    shutil.rmtree(copy_path)
    with capsys.disabled():
        print(f"\nPrivate memory after a first search: {gigabytes:.2f} GB (target: 0.5 GB)")
    assert gigabytes < 0.5


@pytest.mark.parametrize(
    ("description", "make_filter"),
    [
        ("1 of 8 cameras", lambda call: {"in_cameras": call % 8}),
        ("4 of 8 cameras", lambda call: {"in_cameras": [(call + i) % 8 for i in range(4)]}),
        ("half of the time", lambda call: {"since": ENTRY_COUNT / 2 + call}),
    ],
)
def test_filtered_search(compare_timings, gallery, description, make_filter):
    calls = itertools.count()  # a different filter each time, so that no selection is cached
    compare_timings(
        f"Gallery of 1M x 256: search {description}",
        lambda: gallery.search(QUERY, **make_filter(next(calls))),
        "unfiltered",
        lambda: gallery.search(QUERY),
        target=1,
        threads=(None,),
    )


class NullAssessor:
    """Replaces `Assessor`, to time a search without probabilities."""

    competitor_row_count = 0

    def __init__(self, *_):
        pass

    def assess_neighbors(self, _queries, _nearest, neighbors):
        return [Assessment(distances, distances < np.inf) for distances, _ in neighbors]


def compare_with_unassessed_search(compare_timings, job, search):
    def search_without_assessment():
        with patch("reidkit.gallery.search.Assessor", NullAssessor):
            search()

    compare_timings(
        job,
        search,
        "without probabilities",
        search_without_assessment,
        target=1 / 1.2,
        threads=(None,),
    )


def test_cost_of_probabilities_in_a_large_gallery(compare_timings, gallery):
    job = "Gallery of 1M x 256: search with probabilities"
    compare_with_unassessed_search(compare_timings, job, lambda: gallery.search(QUERY))


def test_cost_of_probabilities_in_a_small_gallery(compare_timings, tmp_path):
    data = rk.make_pedestrians(600)
    small_gallery = rk.Gallery.create(tmp_path / "small.gallery", rk.train(data[:200]))
    small_gallery.add_dataset(data[200:])
    compare_with_unassessed_search(
        compare_timings,
        "Gallery of 1,000 images: search by image with probabilities",
        lambda: small_gallery.search(data.images[:1], cameras=data.cameras[:1]),
    )


def test_erase_one_identity_then_search(compare_timings, gallery):
    labels = itertools.count()

    def erase_and_search():
        assert gallery.remove(labels=next(labels)) == 100
        gallery.search(QUERY)

    compare_timings(
        "Gallery of 1M x 256: erase an identity, then search",
        erase_and_search,
        "the target",
        0.5,
        target=1,
    )


def test_erasing_many_labels_is_linear(gallery, capsys):
    seconds = []
    for labels in (range(2000, 2500), range(3000, 5000)):
        start_time = time.perf_counter()
        assert gallery.remove(labels=labels) == 100 * len(labels)
        seconds.append(time.perf_counter() - start_time)
    with capsys.disabled():
        print(f"\nErasing 500 and 2,000 identities: {seconds[0]:.2f} s and {seconds[1]:.2f} s")
    assert seconds[1] <= 5 * seconds[0]
