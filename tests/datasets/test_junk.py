import numpy as np
import pytest
from numpy.testing import assert_array_equal

import reidkit as rk
from tests.helpers import make_clustered_features


@pytest.mark.parametrize("junk", [-1, -1.0, "-1"])
def test_junk_is_not_scored(junk):
    scores = rk.evaluate([[0.1, 0.2, 0.9], [0.1, 0.2, 0.9]], [7, junk], [junk, 7, 8])
    assert (scores.map, scores.ranks.tolist(), scores.unmatched) == (1, [1, 0], 1)


def test_numbered_distractors_are_scored():
    assert rk.evaluate([[0.1, 0.2, 0.3]], [7], [-1, -2, 7]).ranks.tolist() == [3]


@pytest.mark.parametrize("model", [rk.XQDA(), rk.ReIdentifier("auto", "xqda", calibrate=False)])
def test_junk_rows_are_not_learned(model):
    X, ids, cameras = make_clustered_features(12)
    expected = model.fit(X[8:], ids[8:], cameras[8:]).transform(X)
    ids[:8] = -1
    assert_array_equal(model.fit(X, ids[None], cameras.tolist()).transform(X), expected)
    data = rk.Dataset(ids, cameras, features=X)
    assert data.identities.tolist() == list(range(2, 12))


def test_junk_images_are_not_read(pedestrians):
    model, data = rk.ReIdentifier("elf6", "euclidean", calibrate=False), pedestrians[:4]
    model.fit([*data.images, "absent.jpg"], np.append(data.ids, -1))
    assert_array_equal(model.descriptors_[0].mean_, rk.ELF6().fit(data.images).mean_)
