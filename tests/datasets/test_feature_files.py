import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

import reidkit as rk


def test_feature_files_are_loaded_and_validated(tmp_path, monkeypatch):
    monkeypatch.setattr("reidkit._utils.npz._MAP_BYTES", 100)
    file, features = tmp_path / "features.npz", np.arange(40.0).reshape(4, 10)
    for save in (np.savez, np.savez_compressed):
        save(file, Features=features, ids=[1.0, 1.0, 2.0, 2.0], cameras=np.array([b"a", b"b"] * 2))
        data = rk.load_dataset(file)[1:]
        assert_array_equal(data.features, features[1:])
        assert (data.ids.tolist(), data.cameras.tolist()) == ([1, 2, 2], ["b", "a", "b"])
    for arrays, message in [
        ({"features": features}, "the array 'ids' is missing"),
        ({"features": features, "ids": [1]}, r"ids must have shape \(4,\)"),
        (
            {"features": features, "ids": np.array([1, "a", 2, 3], object)},
            "save ids and paths with dtype=str",
        ),
        (
            {"features": [[0.0], [np.nan]], "ids": [1, 2]},
            "features contains NaN or infinity in row 1",
        ),
    ]:
        np.savez(file, **arrays)
        with pytest.raises(ValueError, match=message):
            rk.load_dataset(file)


FEATURES = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_query_and_gallery_arrays_give_roles_without_junk(tmp_path, suffix):
    arrays = {"query_f": FEATURES[:2], "query_label": [[1, 2]], "query_cam": [1, 1]}
    arrays |= {"gallery_f": FEATURES, "gallery_label": [-1.0, 1, 2, -1], "gallery_cam": [2] * 4}
    path = tmp_path / f"result{suffix}"
    savemat(path, arrays) if suffix == ".mat" else np.savez(path, **arrays)
    data = rk.load_dataset(path)
    assert_array_equal(data.features, FEATURES[[0, 1, 1, 2]])
    assert (data.ids.tolist(), data.cameras.tolist()) == ([1, 2, 1, 2], [1, 1, 2, 2])
    assert data.roles.tolist() == ["query", "query", "gallery", "gallery"]


@pytest.mark.parametrize("dtype", [str, object])
def test_matlab_columns_and_strings_are_converted(tmp_path, dtype):
    savemat(
        tmp_path / "f.mat", {"X": FEATURES.T, "labels": np.array(["al", "bob", "al", "NaN"], dtype)}
    )
    data = rk.load_dataset(tmp_path / "f.mat")
    assert_array_equal(data.features, FEATURES)
    assert data.ids.tolist() == ["al", "bob", "al", ""]


@pytest.mark.parametrize(
    "text", ["a\na\nb\nb\n", "id,cam\na,1\na,1\nb,2\nb,2\n", "0.jpg a\n0.jpg a\n1.jpg b\n2.jpg b"]
)
def test_npy_takes_its_labels_from_the_manifest_beside_it(tmp_path, text):
    np.save(path := tmp_path / "f.npy", FEATURES)
    with pytest.raises(ValueError, match=r"such as f\.csv, found 0"):
        rk.load_dataset(path)
    (tmp_path / "labels.csv").write_text(text)
    data = rk.load_dataset(path)
    assert_array_equal(data.features, FEATURES)
    assert data.ids.tolist() == [*"aabb"]
    np.save(path, FEATURES[:3])
    with pytest.raises(ValueError, match=r"3 rows, but labels\.csv has 4"):
        rk.load_dataset(path)


def test_numbered_distractors_are_not_junk(tmp_path):
    np.savez(
        tmp_path / "f.npz", features=FEATURES, ids=[-1, -2, 5, 5], roles=["gallery"] * 3 + ["query"]
    )
    assert rk.load_dataset(tmp_path / "f.npz").distractors.tolist() == [True, True, False, False]
