import numpy as np
import pytest

import reidkit as rk
from tests import reference_descriptors


@pytest.fixture(scope="module")
def images(viper):
    return np.array(list(viper.images[::20]))


@pytest.mark.parametrize(("name", "target"), [("gog", 20), ("lomo", 5), ("elf6", 2)])
def test_one_core(compare_timings, images, name, target):
    candidate, reference = getattr(rk.descriptors, name), getattr(reference_descriptors, name)
    rows = candidate(images)
    compare_timings(
        f"{name.upper()}, an image, one core",
        lambda: candidate(images, n_jobs=1),
        "vectorised NumPy",
        lambda: [reference(image) for image in images],
        target=target,
        lower_bound=lambda: (images.max(), rows.copy()),
        item_count=len(images),
        threads=[1],
    )


def test_two_cores(compare_timings, viper):
    compare_timings(
        "Default descriptors from a zip, an image, two cores",
        lambda: rk.extract_features(viper, n_jobs=2),
        "one core",
        lambda: rk.extract_features(viper, n_jobs=1),
        target=1.8,
        item_count=len(viper),
        threads=[1],
    )
