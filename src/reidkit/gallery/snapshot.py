"""Read access to one committed state of a gallery."""

import mmap
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidkit._utils.caching import cached_property
from reidkit._utils.chunking import make_batch_slices, make_chunk_slices
from reidkit.gallery.encoding import (
    RowBatch,
    decode_records,
    decode_thumbnails,
    hash_labels,
    view_as_words,
)
from reidkit.gallery.schema import FIELDS_DTYPE, LOG_DTYPE, CorruptionError, Manifest, Record
from reidkit.ranking.stored_rows import StoredRows, find_valid_rows, verify_checksums

_FIELD_BATCH_ROWS = 1 << 14
_RECORD_BYTES = 16 << 10  # generous for a record with its thumbnail, as Python objects
_MAX_DIRECT_COMPARISONS = 8


class Selection(NamedTuple):
    """Some of a snapshot's rows, as a mask and as ascending indices."""

    mask: np.ndarray
    rows: np.ndarray


def view_rows(buffer: Any, manifest: Manifest, kind: str) -> np.ndarray:
    """View the committed rows of a data file as a uint32 matrix."""
    word_count = manifest.row_bytes[kind] // 4
    words = np.frombuffer(buffer, np.uint32, manifest.row_count * word_count)
    return words.reshape(manifest.row_count, word_count)


def find_members(column: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return `numpy.isin(column, hashes)` in linear time, for uniformly distributed values."""
    if len(hashes) <= _MAX_DIRECT_COMPARISONS:
        return np.isin(column, hashes, kind="sort")
    table = np.zeros(1 << (64 * len(hashes)).bit_length(), bool)
    table[hashes & (len(table) - 1)] = True
    is_member = table.take(column.view(np.int64) & (len(table) - 1))
    is_member[is_member] = np.isin(column[is_member], hashes)
    return is_member


def _identify_file(path: str, min_size: int) -> tuple[int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116  (every search calls this, and pathlib is slower)
    except FileNotFoundError:
        raise CorruptionError(f"{Path(path).name} is missing") from None
    if status.st_size < min_size:
        raise CorruptionError(f"{Path(path).name} is truncated")
    return status.st_dev, status.st_ino


def _map_file(path: str, min_size: int) -> Any:
    with Path(path).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if min_size else b""


class Snapshot:
    """The entries of `manifest`, in `buffers`, which has the content of each data file.

    Every read verifies checksums. State is only ever replaced, so threads need no lock.
    """

    def __init__(
        self, manifest: Manifest, buffers: Mapping[str, Any], previous: "Snapshot | None" = None
    ) -> None:
        self.manifest, self._buffers = manifest, buffers
        self._file_ids: dict[str, tuple[int, int]] = {}
        self.rows = StoredRows(
            *(view_rows(buffers[kind], manifest, kind) for kind in ("vectors", "codes"))
        )
        self._fields = np.frombuffer(buffers["fields"], FIELDS_DTYPE, manifest.row_count)
        self.is_live = np.ones(manifest.row_count, bool)
        self._columns: dict[str, np.ndarray] = {}
        self.last_selection: tuple[object, Selection] | None = None  # a filter and its result
        self.last_sample: Any = None  # the `EntrySample` of this snapshot or of a predecessor

        log = np.frombuffer(buffers["log"], LOG_DTYPE, manifest.log_length)
        if previous is not None and self._is_successor(previous.manifest, log):
            log = log[previous.manifest.log_length :]
            self.is_live[: len(previous.is_live)] = previous.is_live
            self._columns = dict(previous._columns)
            self.last_sample = previous.last_sample
        elif zlib.crc32(log.data) != manifest.log_crc:
            raise CorruptionError(f"{manifest.get_file_name('log')} does not match its checksum")
        self.is_live[log[log >= 0]] = False

    def _is_successor(self, earlier: Manifest, log: np.ndarray) -> bool:
        """Whether `earlier` is in this history. A restored copy may have had other commits."""
        return (
            earlier.generation == self.manifest.generation
            and zlib.crc32(log[earlier.log_length :].data, earlier.log_crc) == self.manifest.log_crc
        )

    @staticmethod
    def map_files(directory: Path, manifest: Manifest, previous: "Snapshot | None") -> "Snapshot":
        """Map the data files. The mappings and the cached columns of `previous` are reused."""
        sizes = manifest.file_sizes
        paths = {kind: f"{directory}/{manifest.get_file_name(kind)}" for kind in sizes}
        file_ids = {kind: _identify_file(paths[kind], size) for kind, size in sizes.items()}
        if previous is not None and (previous.manifest, previous._file_ids) == (manifest, file_ids):
            return previous
        buffers = {
            kind: previous._buffers[kind]
            if previous is not None and previous._has_mapped(kind, file_ids[kind], size)
            else _map_file(paths[kind], size)
            for kind, size in sizes.items()
        }
        snapshot = Snapshot(manifest, buffers, previous)
        snapshot._file_ids = file_ids
        return snapshot

    def _has_mapped(self, kind: str, file_id: tuple[int, int], size: int) -> bool:
        return self._file_ids.get(kind) == file_id and len(self._buffers[kind]) >= size

    @cached_property
    def live_rows(self) -> np.ndarray:
        return np.flatnonzero(self.is_live)

    def get_column(self, name: str) -> np.ndarray:
        """Return one of `FIELDS_DTYPE` for every row. Values of removed rows are arbitrary."""
        cached = self._columns.get(name, np.empty(0, FIELDS_DTYPE[name]))
        if len(cached) == len(self._fields):
            return cached
        column = np.empty(len(self._fields), cached.dtype)
        column[: len(cached)] = cached
        for start in range(len(cached), len(column), _FIELD_BATCH_ROWS):
            batch = slice(start, start + _FIELD_BATCH_ROWS)
            words = view_as_words(self._fields[batch]).copy()  # a writer may erase the original
            if (is_corrupt := self.is_live[batch] & ~find_valid_rows(words)).any():
                raise CorruptionError(
                    f"the fields of row {start + is_corrupt.argmax()} are corrupt"
                )
            column[batch] = words.view(FIELDS_DTYPE)[name][:, 0]
        self._columns[name] = column
        return column

    def read_fields(self, row_indices: np.ndarray) -> np.ndarray:
        words = view_as_words(self._fields)[row_indices]
        verify_checksums(words, row_indices)
        return words.view(FIELDS_DTYPE)[:, 0]

    def read_records(self, row_indices: np.ndarray) -> list[Record]:
        records = []
        for batch in make_batch_slices(len(row_indices), _FIELD_BATCH_ROWS):
            records += decode_records(
                self._buffers["records"], self.read_fields(row_indices[batch])
            )
        return records

    def read_thumbnails(self, row_indices: np.ndarray) -> list[bytes | None]:
        return decode_thumbnails(self._buffers["records"], self.read_fields(row_indices))

    def copy_rows(
        self, row_indices: np.ndarray, records: list[Record] | None = None
    ) -> Iterator[RowBatch]:
        """Yield copies of rows, to append to this generation, with new `records` if given."""
        row_bytes = 2 * self.manifest.row_bytes["vectors"] + _RECORD_BYTES
        for chunk in make_chunk_slices(len(row_indices), row_bytes):
            rows = row_indices[chunk]
            yield RowBatch(
                self.read_records(rows) if records is None else records[chunk],
                self.rows.take(rows),
                self.read_thumbnails(rows),
                self.read_fields(rows)["order"],
            )

    def sort_rows(self, row_indices: np.ndarray) -> np.ndarray:
        """Sort rows into the order in which their embeddings were added."""
        return row_indices[np.argsort(self.get_column("order")[row_indices], kind="stable")]

    def find_keys(self, keys: Sequence[str]) -> dict[str, tuple[int, Record]]:
        """Return the row and the record of each of `keys` that the gallery holds."""
        rows = np.flatnonzero(
            find_members(self.get_column("key"), hash_labels(keys)) & self.is_live
        )
        pairs = zip(rows.tolist(), self.read_records(rows), strict=True)
        return {record.key: (row, record) for row, record in pairs}
