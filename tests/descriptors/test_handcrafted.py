import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError

import reidkit as rk
from reidkit.descriptors import elf6, gog, lomo
from reidkit.descriptors._numba.lomo import _compute_color_bins
from reidkit.descriptors._numba.retinex import apply_retinex
from tests import reference_descriptors as reference


def make_test_images(size):
    """Return a synthetic pedestrian, noise, a black image and a white image."""
    person = Image.fromarray(rk.make_pedestrians(1).images[0]).resize(size[::-1])
    noise = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    return np.array([person, noise, 0 * noise, 0 * noise + 255])


def test_gog_matches_the_authors_values(real_data):
    with np.load(real_data / "reference/gog.npz") as reference:
        errors = np.abs(gog(reference["images"]) - reference["features"]).max(axis=1)
    assert errors[:3].max() < 1e-4  # the photographs
    assert errors.max() < 1e-3


def test_lomo_matches_the_authors_values(real_data):
    with np.load(real_data / "reference/lomo.npz") as reference:
        images = reference["images"]
        assert_allclose(lomo(images, retinex=False), reference["features"], atol=1e-6)
        assert_array_equal(apply_retinex(images), reference["images_retinex"])
        assert_allclose(lomo(images), reference["features_retinex"], atol=1e-6)


@pytest.mark.parametrize("size", [(128, 48), (16, 12), (160, 62)])
def test_gog_matches_the_reference_implementation(size):
    images = make_test_images(size)
    errors = np.abs(gog(images, size=size) - [reference.gog(image) for image in images]).max(axis=1)
    assert errors[:2].max() < 1e-4
    assert errors.max() < 2e-3


@pytest.mark.parametrize(
    ("size", "n_features"),
    [((128, 48), 26960), ((131, 53), 28308), ((100, 41), 21244), ((64, 30), 10784)],
)
@pytest.mark.parametrize("with_retinex", [True, False])
def test_lomo_matches_the_reference_implementation(size, n_features, with_retinex):
    images = make_test_images(size)
    actual = lomo(images, with_retinex, size=size)
    assert actual.shape == (4, n_features)
    assert_allclose(actual, [reference.lomo(image, with_retinex) for image in images], atol=1e-6)


def test_lomo_color_codes_of_all_colors_match_the_authors_checksum():
    from numba import njit

    all_colors = (
        np.moveaxis(np.indices((256, 256, 256), np.uint8), 0, 3).reshape(4096, 4096, 3).copy()
    )
    bins = njit(lambda image: _compute_color_bins(image))(all_colors)
    assert bins.sum(axis=(1, 2)) @ [1, 8, 64] == 6_578_742_462


@pytest.mark.parametrize("size", [(128, 48), (61, 35)])
def test_elf6_matches_the_reference_implementation(size):
    images = make_test_images(size)[:2]
    actual = elf6(images, size=size)
    assert_allclose(actual.reshape(-1, 16).sum(axis=1), 1, rtol=1e-6)
    # Rounding can assign a value on a bin edge to either bin.
    assert_allclose(actual, [reference.elf6(image) for image in images], atol=0.012)
    assert np.abs(actual - [reference.elf6(image) for image in images]).mean() < 1e-4


def test_elf6_texture_response_of_a_constant_image_is_zero():
    histograms = elf6(np.full((1, 128, 48, 3), 77, np.uint8)).reshape(6, 29, 16)
    assert (histograms[:, 8:, 8] == 1).all()


def test_elf6_centre_ignores_the_sides():
    images = make_test_images((128, 48))[[0, 0]]
    images[1, :, :12] = images[1, :, 36:] = 0
    descriptors = rk.ELF6(centre=True).extract(images)
    assert_array_equal(*descriptors)
    assert_allclose(descriptors**2, elf6(images[:, :, 12:36], size=(128, 24)), atol=1e-6)


def test_mirroring_an_image_permutes_its_descriptor():
    images = make_test_images((128, 40))[:1]  # at this width LOMO's windows are symmetric
    descriptor = rk.LOMO(retinex=False, size=(128, 40))
    assert_array_equal(
        descriptor.extract(images[:, :, ::-1]),
        descriptor.extract(images)[:, descriptor.get_layout().mirror],
    )

    ramp = np.broadcast_to(np.arange(0, 240, 5, dtype=np.uint8)[:, None], (1, 128, 48, 3))
    original, mirrored = gog(ramp), gog(ramp[:, :, ::-1])  # GOG's patches are not quite symmetric
    assert np.linalg.norm(
        original[:, rk.GOG().get_layout().mirror] - mirrored
    ) < 0.5 * np.linalg.norm(original - mirrored)


def test_normalization_subtracts_the_training_mean_and_scales_each_block(pedestrians):
    raw = gog(pedestrians.images[:8])
    centred = raw[5:] - raw[:5].mean(axis=0)
    blocks = np.split(centred, [7567, 15134, 22701], axis=1)
    expected = np.hstack([b / np.linalg.norm(b, axis=1, keepdims=True) for b in blocks])
    fitted, before = rk.GOG().fit(pedestrians.images[:5]), raw.copy()
    assert_allclose(fitted.transform(pedestrians.images[5:8]), expected, atol=1e-6)
    assert_allclose(fitted.transform(raw[5:]), expected, atol=1e-6)
    assert_array_equal(raw, before)
    assert_array_equal(rk.GOG(normalize=False).fit_transform(pedestrians.images[:8]), raw)
    assert_allclose(
        np.linalg.norm(rk.LOMO().fit_transform(pedestrians.images[:3]), axis=1), 1, rtol=1e-5
    )
    assert not rk.GOG().fit_transform(pedestrians.images[:1]).any()


def test_descriptors_are_independent_of_thread_count_and_batch_size(pedestrians):
    images = pedestrians.images[:37]
    for compute_descriptors in (gog, lomo, elf6):
        assert_array_equal(
            compute_descriptors(images, n_jobs=3),
            [compute_descriptors([image])[0] for image in images],
        )
        assert compute_descriptors([]).shape == (0, compute_descriptors(images[:1]).shape[1])


def test_invalid_arguments_raise_specific_errors(pedestrians):
    with pytest.raises(ValueError, match=r"multiple of 16.*got \(100, 48\)"):
        gog(pedestrians.images, size=(100, 48))
    with pytest.raises(ValueError, match=r"size must be .* from 12 to 1024, got \(4, 4\)"):
        lomo(pedestrians.images, size=(4, 4))
    with pytest.raises(ValueError, match="27622 features, but X has 5"):
        rk.GOG().fit(np.ones((2, 5)))
    with pytest.raises(NotFittedError):
        rk.GOG().transform(pedestrians.images)
