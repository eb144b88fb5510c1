import io
import json
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy

import reidkit as rk
from reidkit.storage.signatures import MODEL_HEADER


def encode_array(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def encode_array_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue()


def write_model(path, header, member, **attributes):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{MODEL_HEADER}.npy", encode_array(np.array(header.encode())))
        archive.writestr("features.npy", member)
        for name, value in attributes.items():
            setattr(archive.infolist()[1], name, value)
    return path


VALID_ARRAY = encode_array(np.eye(2))


@pytest.mark.parametrize(("read", "name"), [(rk.load, "m.reid"), (rk.load_dataset, "f.npz")])
@pytest.mark.parametrize(
    ("member", "attributes"),
    [
        pytest.param(VALID_ARRAY.replace(b"}", b"("), {}, id="unbalanced header"),
        pytest.param(encode_array_header((10**9, 10**6)), {}, id="huge shape"),
        pytest.param(encode_array_header((10**30,)), {}, id="overflowing shape"),
        pytest.param(VALID_ARRAY, {"compress_type": 99}, id="unknown compression"),
        pytest.param(VALID_ARRAY, {"compress_type": zipfile.ZIP_BZIP2}, id="corrupt bzip2"),
        pytest.param(VALID_ARRAY, {"flag_bits": 1}, id="encrypted"),
    ],
)
def test_malformed_array_raises_value_error(tmp_path, read, name, member, attributes):
    with pytest.raises(ValueError, match=r"damaged|corrupt"):
        read(write_model(tmp_path / name, "{}", member, **attributes))


@pytest.mark.parametrize(
    "header",
    [
        pytest.param("[" * 100_000, id="deep nesting"),
        json.dumps({"version": 1, "model": {"class": "KFDA", "parameters": 1, "fitted": []}}),
        json.dumps({"version": 1, "model": {"class": "Backbone", "parameters": 1, "fitted": 1}}),
        json.dumps({"version": -(10**18), "model": {}}),
        json.dumps({"version": 1, "model": 7}),
    ],
)
def test_malformed_header_raises_value_error(tmp_path, header):
    with pytest.raises(ValueError, match="damaged"):
        rk.load(write_model(tmp_path / "m.reid", header, VALID_ARRAY))
