import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from reidkit.datasets.images import ImageFiles
from reidkit.datasets.samples import as_samples

FEATURES = np.arange(30.0).reshape(10, 3)
PATHS = [f"missing/{index}.png" for index in range(10)]


@pytest.mark.parametrize(
    "X",
    [FEATURES, FEATURES.astype(np.uint8), FEATURES > 9, FEATURES.tolist(), tuple(FEATURES)],
    ids=["float", "uint8", "bool", "nested lists", "tuple of rows"],
)
def test_numeric_matrix_becomes_float_features(X):
    samples = as_samples(X)
    assert not samples.has_images
    assert samples.values.dtype.kind == "f"
    assert_array_equal(samples.values, X)
    assert as_samples(samples) is samples


@pytest.mark.parametrize(
    "X",
    [
        np.zeros((2, 8, 4, 3), np.uint8),
        [np.zeros((8, 4), np.uint8)] * 2,
        [Image.new("RGB", (4, 8))] * 2,
        PATHS[:2],
        np.array(PATHS[:2]),
        ImageFiles(PATHS[:2]),
    ],
    ids=["array", "greyscale arrays", "PIL", "paths", "array of paths", "ImageFiles"],
)
def test_other_sequences_become_images_without_decoding(X):
    samples = as_samples(X)
    assert (samples.has_images, len(samples), len(samples.values)) == (True, 2, 2)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0.0, 1.0], [2.0, np.nan]], "queries .*NaN.* row 1"),
        (PATHS[0], "got a single str"),
        (np.zeros((8, 4, 3), np.uint8), r"N x H x W x 3, got \(8, 4, 3\)"),
    ],
)
def test_invalid_input_raises_value_error(X, message):
    with pytest.raises(ValueError, match=message):
        as_samples(X, "queries")


@pytest.mark.parametrize("source", [FEATURES, PATHS], ids=["features", "images"])
@pytest.mark.parametrize(
    "outer", [slice(2, 8), slice(None, None, -2), np.array([7, 1, 1, 4]), np.arange(10) % 3 == 0]
)
@pytest.mark.parametrize("inner", [slice(1, None), slice(3, 1), np.array([2, 0])])
def test_repeated_indexing_matches_numpy(source, outer, inner):
    subset, expected = as_samples(source)[outer][inner], np.array(source)[outer][inner]
    assert len(subset) == len(expected)
    assert np.array(subset.values).tolist() == expected.tolist()


def test_batches_are_consecutive_views_of_the_source():
    row_slices, batches = zip(*as_samples(FEATURES)[1:].iter_batches(4), strict=True)
    assert row_slices == (slice(0, 4), slice(4, 8), slice(8, 9))
    assert_array_equal(np.vstack([batch.values for batch in batches]), FEATURES[1:])
    assert all(np.shares_memory(batch.values, FEATURES) for batch in batches)
