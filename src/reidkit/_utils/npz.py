""".npz archives whose large arrays are memory-mapped instead of read."""

import errno
import math
import os
import struct
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, BinaryIO

import numpy as np
from numpy.lib import format as npy

from reidkit._utils.chunking import iter_row_chunks

_MAP_BYTES = 16 << 20
_READ_BYTES = 1 << 20
_ALIGNMENT = 64
_LOCAL_HEADER_BYTES = 30  # bytes before a zip member's name
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD_ID = 0xD935  # the extra field that zipalign uses


def write_arrays(file: BinaryIO, arrays: dict[str, np.ndarray]) -> None:
    """Write the format of `numpy.savez` in bounded memory, aligning each array for mapping."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            start = file.tell() + _LOCAL_HEADER_BYTES + len(info.filename) + 4 + _ZIP64_FIELD_BYTES
            padding = -start % _ALIGNMENT
            info.extra = struct.pack("<HH", _PADDING_FIELD_ID, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                if array.ndim != 2 or not array.flags.c_contiguous or array.size == 0:
                    npy.write_array(member, array, allow_pickle=False)
                    continue
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(array))
                for row_slice in iter_row_chunks(array):
                    member.write(array[row_slice].data.cast("B"))


def read_arrays(path: Path, *, mapped: bool) -> dict[str, np.ndarray]:
    """Read every array without unpickling, and verify its checksum, even if it is mapped."""
    try:
        return _read_members(path, mapped)
    except (RuntimeError, OverflowError, TokenError) as error:
        raise zipfile.BadZipFile(str(error)) from error
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # those of a corrupt stream or offset
            raise
        raise zipfile.BadZipFile(str(error)) from error


def _read_members(path: Path, mapped: bool) -> dict[str, np.ndarray]:
    arrays = {}
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            if not info.filename.endswith(".npy"):
                continue
            name = info.filename.removesuffix(".npy")
            _verify_member(archive, info)
            if mapped and info.compress_type == zipfile.ZIP_STORED and info.file_size > _MAP_BYTES:
                arrays[name] = _map_member(file, info)
            else:
                with archive.open(info) as member:
                    arrays[name] = npy.read_array(member, allow_pickle=False)
    return arrays


def _verify_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
    """Read to the end, where zipfile checks the CRC, and check that the data fills the shape."""
    with archive.open(info) as member:
        shape, _, dtype = _read_header(member)
        data_bytes = sum(map(len, iter(lambda: member.read(_READ_BYTES), b"")))
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > data_bytes:
        raise zipfile.BadZipFile(f"{info.filename} is too short for its shape {shape}")


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_version_1 = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0)(file)


def _map_member(file: BinaryIO, info: zipfile.ZipInfo) -> np.ndarray:
    file.seek(info.header_offset + _LOCAL_HEADER_BYTES - 4)
    name_length, extra_length = struct.unpack("<HH", file.read(4))
    file.seek(name_length + extra_length, os.SEEK_CUR)
    shape, fortran, dtype = _read_header(file)
    if dtype.hasobject:
        raise ValueError("object arrays are never loaded")
    return np.memmap(file, dtype, "r", file.tell(), shape, "F" if fortran else "C")


def read_archive_checksum(path: Path) -> int:
    """Return a CRC-32 of the members' recorded CRCs, which identifies the archive's content."""
    with zipfile.ZipFile(path) as archive:
        return zlib.crc32(b"".join(struct.pack("<I", info.CRC) for info in archive.infolist()))
