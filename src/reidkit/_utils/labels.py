"""The one normalization of identities, cameras and tracks, and their integer codes."""

import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Label = int | str | None

_INTEGRAL_FLOAT_PATTERN = re.compile(r"(0|-?[1-9][0-9]*)\.0")


def normalize_label(value: Any) -> Label:
    """Return the canonical form of one label: an int64, a string in NFC, or None if missing.

    None, "", NaN and pandas' NA are missing, and bytes are UTF-8. 7.0 becomes 7, and "7.0", which
    pandas writes for an integer column with a gap, becomes "7". Two labels are the same if their
    canonical forms have the same `str`: 7 is "7", but not "007".
    """
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar or a tensor
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        if _INTEGRAL_FLOAT_PATTERN.fullmatch(value):
            return value.removesuffix(".0")
        return unicodedata.normalize("NFC", value) or None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value) if -(2**63) <= value < 2**63 else str(int(value))
    if isinstance(value, list | np.ndarray):
        raise ValueError(f"a label must be an integer or a string, got {value!r}")
    # NaN and NaT differ from themselves, and a comparison with NA returns NA.
    if value is None or (value == value) is not True:
        return None
    return normalize_label(str(value))


def as_vector(values: ArrayLike, count: int, name: str) -> np.ndarray:
    """Return `values` with shape (count,), given that shape, (count, 1) or (1, count)."""
    array = np.asarray(values)
    if array.shape not in ((count,), (count, 1), (1, count)):
        raise ValueError(f"{name} must have shape ({count},), got {array.shape}")
    return array.reshape(count)


def normalize_labels(values: ArrayLike, count: int, name: str) -> list[Label]:
    """Return `normalize_label` of each of `count` values."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "i":
        return as_vector(values, count, name).tolist()
    # With the object dtype, NumPy converts neither NaN to "nan" nor a large integer to a float.
    items = as_vector(np.asarray(values, object), count, name).tolist()
    return list(map(normalize_label, items))


def as_labels(values: ArrayLike, count: int, name: str) -> np.ndarray:
    """Return normalized labels as a vector of integers or of strings, with "" for a missing one."""
    array = as_vector(values, count, name)
    if array.dtype.kind in "biu" or count == 0:
        return array.astype(int) if array.dtype.kind in "fO" else array
    labels = normalize_labels(values, count, name)
    return np.array(["" if label is None else label for label in labels])


def get_junk_mask(ids: np.ndarray) -> np.ndarray:
    """Return a mask of the id -1, which marks samples that are neither learned nor scored.

    A single -1 among other negative integers is not junk: `load_dataset` numbers the distractors of
    GRID and Market-1501 -1, -2, and so on.
    """
    if ids.dtype.kind not in "if":
        return ids.astype(str, copy=False) == "-1"
    is_junk = ids == -1
    return is_junk & (is_junk.sum() > 1 or ids.min(initial=0) == -1)


def encode_labels(labels: np.ndarray) -> np.ndarray:
    """Return consecutive codes from 0. Each empty string is unknown, and gets a unique code.

    Codes are ordered by first occurrence, so that renaming identities changes no result.
    """
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    first_indices = first[codes]
    if labels.dtype.kind == "U":
        first_indices = np.where(labels == "", np.arange(len(labels)), first_indices)
    return np.unique(first_indices, return_inverse=True)[1]


def encode_label_pair(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if first.dtype != second.dtype and np.result_type(first, second).kind == "f":
        first, second = first.astype(str), second.astype(str)  # floats would merge large ids
    codes = encode_labels(np.concatenate([first, second]))
    return codes[: len(first)], codes[len(first) :]


def get_known_cameras(cameras: ArrayLike | None, count: int) -> np.ndarray | None:
    """Return the cameras as labels, or None if fewer than 2 distinct cameras are known."""
    if cameras is None:
        return None
    labels = as_labels(cameras, count, "cameras")
    return labels if len(set(np.unique(labels).tolist()) - {""}) > 1 else None
