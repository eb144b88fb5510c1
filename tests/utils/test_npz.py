import zipfile

import numpy as np
import pytest

from reidkit._utils.npz import read_arrays


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize(
    ("old", "new"), [(np.float64(777).tobytes(), bytes(8)), (b"(90,", b"(10,")]
)
def test_corrupt_values_and_shapes_are_detected(tmp_path, monkeypatch, mapped, old, new):
    monkeypatch.setattr("reidkit._utils.npz._MAP_BYTES", 100)
    np.savez(path := tmp_path / "a.npz", values=np.arange(9000.0).reshape(90, 100))
    assert isinstance(read_arrays(path, mapped=mapped)["values"], np.memmap) == mapped
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(zipfile.BadZipFile, match="CRC"):
        read_arrays(path, mapped=mapped)
