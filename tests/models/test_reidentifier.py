import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_info, threadpool_limits

import reidkit as rk
from reidkit.descriptors import feature_union
from reidkit.models.registry import METHODS
from tests.helpers import make_clustered_features, run_python, write_images


@pytest.mark.parametrize(
    ("n_cameras", "n_shots", "has_cameras"), [(2, 1, True), (1, 2, True), (3, 2, False)]
)
def test_default_outperforms_published_kfda_with_30_identities(n_cameras, n_shots, has_cameras):
    data = rk.make_pedestrians(100, n_cameras=n_cameras, n_shots=n_shots)
    train, test = data[data.ids < 30], data[data.ids >= 30]
    default_map, kfda_map = (
        rk.map_scorer(
            model.fit(train.images, train.ids, train.cameras if has_cameras else None),
            test.images,
            test.ids,
        )
        for model in (rk.ReIdentifier(), rk.ReIdentifier("gog", "kfda", calibrate=False))
    )
    assert default_map > kfda_map + 0.03


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits_on_images_and_round_trips(method, pedestrians, tmp_path):
    train, test = pedestrians[:16], pedestrians[16:24]
    model = rk.ReIdentifier([rk.ELF6(), rk.LOMO(size=(20, 12))], method).fit(
        train.images, train.ids, train.cameras
    )
    rk.save(model, tmp_path / "m")
    loaded, D = rk.load(tmp_path / "m"), model.pairwise_distances(test.images, test.images)
    assert_array_equal(loaded.pairwise_distances(test.images, test.images), D)
    assert (D.argmin(axis=1) == range(8)).all()
    assert (loaded.threshold(0.1), loaded.choices_) == (model.threshold(0.1), model.choices_)


def test_raw_features_give_same_embeddings_as_images(small_model, pedestrians):
    raw_features = rk.ELF6(centre=True).extract(pedestrians.images)
    refitted = clone(small_model).fit(
        raw_features[:80], pedestrians.ids[:80], pedestrians.cameras[:80]
    )
    assert_array_equal(refitted.transform(raw_features), small_model.transform(pedestrians.images))
    with pytest.raises(ValueError, match="2784 features, but X has 9"):
        small_model.transform(raw_features[:, :9])
    with pytest.raises(ValueError, match="trained on feature rows"):
        rk.ReIdentifier().fit(raw_features[:20], pedestrians.ids[:20]).transform(pedestrians.images)


@pytest.mark.parametrize("method", ["fit", "transform"])
@pytest.mark.parametrize("bad_indices", [[21], [9, 10, 21, 39]])
def test_unreadable_images_of_all_batches_are_reported_after_one_rescan(
    method, bad_indices, small_model, tmp_path, monkeypatch
):
    monkeypatch.setattr("reidkit.learners.matcher.EMBED_BATCH_SIZE", 8)
    monkeypatch.setattr(feature_union, "SHARD_IMAGES", 4)
    monkeypatch.setattr(feature_union, "_BATCH_IMAGES", 2)
    rescan = mock.Mock(side_effect=feature_union.find_bad_images)
    monkeypatch.setattr(feature_union, "find_bad_images", rescan)
    names = [f"{index}.png" for index in range(40)]
    write_images(tmp_path, names)
    paths = [tmp_path / name for name in names]
    for index in bad_indices:
        paths[index].write_bytes(b"not an image")
    calls = {
        "fit": lambda: clone(small_model).fit(paths, np.arange(40) // 2),
        "transform": lambda: small_model.transform(paths),
    }
    with pytest.raises(rk.BadImagesError) as error:
        calls[method]()
    assert list(error.value.problems) == [str(paths[index]) for index in bad_indices]
    assert rescan.call_count == 1


def test_cross_val_score_accepts_image_files(image_directory):
    data = rk.load_dataset(image_directory)
    model = rk.ReIdentifier("elf6-centre")
    assert cross_val_score(model, data.images, data.ids, cv=rk.PersonKFold(2)).min() > 0.5


@pytest.mark.parametrize("selection_sample_count", [100, 2000])
def test_calibration_does_not_change_embeddings(selection_sample_count, monkeypatch):
    monkeypatch.setattr(
        "reidkit.learners.kernel.training_set.SELECTION_SAMPLES", selection_sample_count
    )
    X, y, cameras = make_clustered_features(100, 2)
    learner = rk.FusedKFDA(parts=np.arange(X.shape[1]) % 2, n_landmarks=60)
    models = [
        rk.ReIdentifier(learner=learner, calibrate=calibrate).fit(X, y, cameras)
        for calibrate in (True, False)
    ]
    assert [model.estimated_rank1_ is None for model in models] == [False, True]
    assert_array_equal(*(model.transform(X) for model in models))


@pytest.mark.parametrize(
    ("learner", "is_subsampled"), [("auto", False), ("auto", True), ("xqda", False)]
)
def test_calibration_generalizes_to_unseen_identities(learner, is_subsampled, monkeypatch):
    if is_subsampled:
        monkeypatch.setattr("reidkit.learners.kernel.training_set.SELECTION_SAMPLES", 300)
    X, y, cameras = make_clustered_features(1300, 2, n_features=12)
    model = rk.ReIdentifier(learner=learner).fit(X[:600], y[:600], cameras[:600])
    D = model.pairwise_distances(
        X[600::2], X[601::2], query_cameras=[0] * 1000, gallery_cameras=[1] * 1000
    )
    genuine_distances, impostor_distances = (
        D.diagonal(),
        D[~np.eye(1000, dtype=bool)].reshape(1000, 999),
    )
    for rate, gallery_size in [(0.1, 1), (0.01, 1), (0.2, 37)]:
        nearest = impostor_distances.reshape(-1, gallery_size).min(axis=1)
        assert 0.5 < (nearest <= model.threshold(rate, gallery_size)).mean() / rate < 2
    expected_matches = sum(
        model.match_probability(d).mean() for d in (genuine_distances, impostor_distances)
    )
    assert expected_matches == pytest.approx(1, abs=0.05)
    assert (
        model.match_probability(genuine_distances, prior=0.01).mean()
        < model.match_probability(genuine_distances).mean()
    )
    gallery_size = model.estimated_gallery_size_
    actual_rank1 = np.mean(
        [
            (
                D[i : i + gallery_size, i : i + gallery_size].argmin(axis=1) == range(gallery_size)
            ).mean()
            for i in range(0, 900, gallery_size)
        ]
    )
    assert abs(model.estimated_rank1_ - actual_rank1) < 0.08


def test_threshold_raises_value_error_with_too_few_identities():
    model = rk.ReIdentifier().fit(*make_clustered_features(3))
    assert model.estimated_rank1_ is None
    with pytest.raises(ValueError, match="4 identities"):
        model.threshold(0.1)


def test_concurrent_use_is_deterministic_and_restores_blas_threads(small_model, pedestrians, capfd):
    expected = small_model.transform(pedestrians.images)
    with threadpool_limits(2), ThreadPoolExecutor(6) as pool:
        initial_thread_pools = threadpool_info()
        fits = [pool.submit(rk.KFDA().fit, *make_clustered_features()) for _ in range(3)]
        assert_array_equal(
            list(pool.map(small_model.transform, [pedestrians.images] * 6)), [expected] * 6
        )
        assert len({fit.result().width_ for fit in fits}) == 1
        assert threadpool_info() == initial_thread_pools
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_model_gives_same_embeddings_in_child_processes(
    start_method, small_model, image_directory, tmp_path
):
    images = rk.load_dataset(shutil.make_archive(tmp_path / "site", "zip", image_directory)).images
    expected = small_model.transform(images)
    with ProcessPoolExecutor(2, multiprocessing.get_context(start_method)) as pool:
        assert_array_equal(
            list(pool.map(small_model.transform, [images] * 2, timeout=120)), [expected] * 2
        )


def test_descriptors_run_without_writable_jit_cache():
    code = """
        import pathlib, sys, numpy, reidkit
        def deny_writes(event, args):  # simulates a read-only file system, even for root
            is_write = event == "open" and args[2] & 3 and "cache" in str(args[0])
            if is_write or event == "os.mkdir":
                raise PermissionError
        sys.addaudithook(deny_writes)
        print(reidkit.descriptors.elf6(numpy.zeros((1, 128, 48, 3), "uint8")).sum())
        print(type(sys.modules["reidkit.descriptors._numba.elf6"].compute_elf6._cache).__name__)
    """
    assert run_python(code).split() == ["174.0", "NullCache"]


def test_describe_does_not_import_scikit_learn(image_directory):
    code = "import sys, reidkit; print(reidkit.describe(sys.argv[1])['people'], *sys.modules)"
    identity_count, *modules = run_python(code, image_directory).split()
    assert (identity_count, "sklearn" in modules) == ("24", False)


def test_large_dependencies_are_imported_lazily():
    code = """
        import sys, reidkit as rk, reidkit.cli
        print("numpy" in sys.modules)
        rk.KFDA().fit([[0], [1], [5], [6]], [0, 0, 1, 1])
        rk.ReIdentifier(), rk.Gallery, rk.Backbone()
        print({"numba", "matplotlib", "torch", "dask"} & set(sys.modules))
    """
    assert run_python(code).split() == ["False", "set()"]


@pytest.mark.parametrize("has_cameras", [True, False])
def test_rank1_is_not_estimated_from_near_duplicate_frames(has_cameras, caplog):
    X, _, cameras = make_clustered_features(30, 2)
    frames = X.repeat(4, axis=0) + 0.02 * np.random.default_rng(0).normal(size=(240, 20))
    with caplog.at_level("INFO", "reidkit"):
        model = rk.ReIdentifier(learner="euclidean").fit(
            frames, np.arange(60).repeat(4), cameras.repeat(4) if has_cameras else None
        )
    assert (model.estimated_rank1_, model.estimated_gallery_size_) == (None, None)
    assert "Rank-1 is not estimated" in caplog.text
    assert model.threshold(0.01) < model.threshold(0.1)


def test_near_duplicate_frames_do_not_raise_the_estimate_of_rank1():
    X, y, _ = make_clustered_features(100, 2)
    frames = X.repeat(4, axis=0) + 0.02 * np.random.default_rng(0).normal(size=(800, 20))
    expected, actual = (
        rk.ReIdentifier(learner="euclidean").fit(*data).estimated_rank1_
        for data in [(X, y), (frames, y.repeat(4))]
    )
    assert actual == pytest.approx(expected, abs=0.03)
