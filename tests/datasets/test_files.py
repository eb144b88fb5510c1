import os
import unicodedata
import zipfile

import pytest

import reidkit as rk
from reidkit.datasets.images import convert_to_rgb
from tests.datasets.trees import write_empty_zip
from tests.helpers import write_images


def test_invalid_sources_raise_with_the_cause(tmp_path):
    with pytest.raises(ValueError, match="contains no image files"):
        rk.load_dataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        rk.load_dataset(tmp_path / "absent")
    (tmp_path / "truncated.zip").write_bytes(b"PK\3\4")
    with pytest.raises(ValueError, match=r"truncated\.zip is not a zip file or is truncated"):
        rk.load_dataset(tmp_path / "truncated.zip")
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        archive.writestr("a/1.jpg", b"")
        archive.infolist()[0].file_size = 3 << 30
    with pytest.raises(ValueError, match=r"too large: the uncompressed size is 3\.2 GB"):
        rk.load_dataset(tmp_path / "big.zip")


def test_zip_names_are_utf8_even_without_the_flag(tmp_path):
    name = unicodedata.normalize("NFD", "José/a.jpg").encode()
    path = write_empty_zip(tmp_path / "d.zip", ["X" * len(name), "/bob/a.jpg", "./cy\\a.jpg"])
    path.write_bytes(path.read_bytes().replace(b"X" * len(name), name))
    assert rk.load_dataset(path).ids.tolist() == ["José", "bob", "cy"]


def test_parent_of_a_symlink_is_that_of_its_target(tmp_path):
    write_images(tmp_path, ["store/data/ann/0.png", "store/v2/0.png", "data/bob/0.png"])
    (tmp_path / "current").symlink_to("store/v2")
    assert rk.load_dataset(tmp_path / "current/../data").ids.tolist() == ["ann"]
    (tmp_path / "current/m.csv").write_text("path,id\n../data/ann/0.png,ann\n")
    assert rk.load_dataset(tmp_path / "current/m.csv").images[0].shape == (16, 8, 3)


def test_names_that_are_not_utf8_are_bad_images(tmp_path):
    data = rk.load_dataset(write_images(tmp_path, ["ann/0.png", os.fsdecode(b"Jos\xe9/0.png")]))
    with pytest.raises(rk.BadImagesError, match=r"Jos\\udce9/0\.png \(the name is not valid UTF-8"):
        rk.descriptors.elf6(data.images)
    assert data.without_bad_images()[0].ids.tolist() == ["ann"]


def test_file_whose_name_looks_like_a_fragment_is_read_whole(tmp_path):
    write_images(tmp_path, ["a.png", "a.png#xywh=0,0,2,3", "b#1.png"])
    names = ["a.png#xywh=0,0,2,3", "a.png#xywh=0,0,2,4", "b#1.png", "b#1.png#xywh=6,0,9,4"]
    sizes = [convert_to_rgb(tmp_path / name).size for name in names]
    assert sizes == [(8, 16), (2, 4), (8, 16), (2, 4)]
