import numpy as np
import pytest

import reidkit as rk
from tests.helpers import make_track_features


def test_gallery_links_as_its_model_does(tmp_path):
    X, ids, cameras = make_track_features(30, 2, 4, noise=1)
    tracks, timestamps = np.arange(len(X)) // 8 * 2 + np.arange(len(X)) // 2 % 2, ids % 7
    model = rk.ReIdentifier(learner="cosine").fit(X)
    gallery = rk.Gallery.create(tmp_path / "g", model)
    assert gallery.link_tracks() == {}
    removed_keys = gallery.add(-X[:5], cameras=0, tracks=99)
    gallery.add(2 * X[:5], cameras=0)
    gallery.add(X, cameras=cameras, tracks=tracks, timestamps=timestamps)
    gallery.remove(removed_keys)

    expected = model.link_tracks(X, tracks, cameras, timestamps)
    assert 30 < len(set(expected)) < 120
    keys = zip(cameras.tolist(), tracks.tolist(), strict=True)
    assert gallery.link_tracks() == dict(zip(keys, expected.tolist(), strict=True))
    assert gallery.summary()["people"] == 0


@pytest.mark.parametrize("crops", [[], np.empty((0, 128, 48, 3), np.uint8)])
def test_a_frame_without_crops_passes_through(tmp_path, image_models, crops):
    model = image_models[0]
    gallery = rk.Gallery.create(tmp_path / "g", model)
    embeddings = model.transform(crops, cameras=[])
    assert (embeddings.shape, embeddings.dtype) == ((0, 5), np.float32)
    assert gallery.add_embeddings(embeddings, [], "east", tracks=[], images=crops) == []
    assert gallery.add(crops, cameras="east", tracks=[], timestamps=3) == []
    assert gallery.search_embeddings(embeddings, cameras=[], group_by="track") == []
    assert gallery.search(crops) == []


@pytest.mark.parametrize("method", ["euclidean", "l1", "auto", "kfda", "xqda", "nlml"])
def test_no_rows_give_empty_results_of_the_usual_width(method):
    X, ids, cameras = make_track_features(6, 2, 1, n_features=8)
    model = rk.ReIdentifier(learner=method, calibrate=False).fit(X, ids, cameras)
    for matcher in (model, model.learner_):
        for no_rows in (X[:0], []):
            for embed in (matcher.embed, matcher.transform):
                assert embed(no_rows).shape == (0, embed(X).shape[1])
            assert matcher.pairwise_distances(no_rows, X).shape == (0, 12)
            assert matcher.top_k(no_rows, X, 3)[1].shape == (0, 3)
