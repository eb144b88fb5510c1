"""The files of gallery format 2. All numbers are little-endian.

A gallery directory holds `model.reid`, the manifest `entries.sqlite`, and the data files of one
generation, each named `<kind>-<generation>.bin`:

vectors, codes
    One row per entry version; see cpp/ranking/stored_rows.hpp.
fields
    One row of `FIELDS_DTYPE` per entry version, for lookups and filters.
records
    Each row's `Record` as a JSON array in UTF-8, followed by its JPEG thumbnail.
log
    int64 values. Each commit appends a random negative one, then the rows that it removed.

Data files only grow, except that a removed row is overwritten with zeros. The manifest has their
committed sizes, so replacing it commits a write. It holds no personal data, because SQLite leaves
copies of deleted values in its pages unless the whole database is rewritten.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reidkit import _core
from reidkit._utils.labels import Label

FORMAT_VERSION = 2

MANIFEST_DDL = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE metadata (name TEXT NOT NULL, value NOT NULL);
"""

GENERATION_FILE_PATTERN = re.compile(
    r"(?:vectors|codes|fields|records|log|model)-(?P<generation>[0-9a-f]{16})\.(?:bin|reid)"
)

FIELDS_DTYPE = np.dtype(
    [
        ("key", "<u8"),  # the first four are hashes of the text, or 0 for a missing value
        ("label", "<u8"),
        ("camera", "<u8"),
        ("track", "<u8"),  # of the pair (camera, track id)
        ("timestamp", "<f8"),  # NaN if missing
        ("order", "<i8"),  # the row at which the embedding was first stored
        ("record_offset", "<i8"),
        ("record_size", "<u4"),
        ("record_crc", "<u4"),
        ("thumbnail_size", "<u4"),
        ("thumbnail_crc", "<u4"),
        ("checksum", "<u4"),
    ]
)
LOG_DTYPE = np.dtype("<i8")


class Record(NamedTuple):
    """The fields of an `Entry`, then two digests in hexadecimal."""

    key: str
    label: Label
    camera: Label
    track: Label
    timestamp: float | None
    source: str | None
    digest: str  # of the image, feature row or embedding that was added
    source_digest: str | None  # of the image, if there was a readable one


@dataclass(frozen=True)
class Manifest:
    """The committed state of a gallery."""

    generation: str
    model_checksum: int  # identifies the model file that produced the embeddings
    model_fingerprint: str = ""
    embedding_dimension: int = 0
    embedding_dtype: str = "<f4"
    row_count: int = 0  # including removed rows
    removed_count: int = 0
    last_removed_count: int = 0  # by the last commit; only these rows may not be erased yet
    record_bytes: int = 0
    log_length: int = 0
    log_crc: int = 0
    version: int = FORMAT_VERSION

    @property
    def entry_count(self) -> int:
        return self.row_count - self.removed_count

    @property
    def row_bytes(self) -> dict[str, int]:
        """The size of one row, for each kind of data file with fixed-size rows."""
        return {
            "vectors": 4 * (self.embedding_dimension + 1),
            "codes": 4 * _core.count_code_words(self.embedding_dimension),
            "fields": FIELDS_DTYPE.itemsize,
        }

    @property
    def file_sizes(self) -> dict[str, int]:
        """The number of committed bytes in each kind of data file."""
        sizes = {kind: self.row_count * size for kind, size in self.row_bytes.items()}
        return sizes | {"records": self.record_bytes, "log": self.log_length * LOG_DTYPE.itemsize}

    @property
    def staged_model_name(self) -> str:
        """The name of a new model until its generation is committed."""
        return f"model-{self.generation}.reid"

    def get_file_name(self, kind: str) -> str:
        return f"{kind}-{self.generation}.bin"


class CorruptionError(ValueError):
    """Stored data is invalid. `Store` adds the gallery's path to the message."""
