"""The per-sample columns that data sets, feature files and galleries share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reidkit._utils.labels import as_labels, as_vector
from reidkit.datasets.timestamps import as_timestamps

Converter = Callable[[Any, int, str], np.ndarray]  # (values, sample count, name in messages)


def _as_strings(values: Any, count: int, name: str) -> np.ndarray:
    """Convert without Unicode normalization, which would change the file that a path names."""
    array = as_vector(values, count, name)
    return np.strings.decode(array) if array.dtype.kind == "S" else array.astype(str)


# What is known about a sample: attribute of `Dataset` -> converter to its array type.
METADATA_COLUMNS: dict[str, Converter] = {
    "ids": as_labels,
    "cameras": as_labels,
    "tracks": as_labels,
    "timestamps": as_timestamps,
}
SAMPLE_COLUMNS = METADATA_COLUMNS | {"paths": _as_strings, "roles": _as_strings}
