"""Reading galleries of format 1, which kept all entries in one SQLite database in WAL mode.

A reader converts the entries in memory. The first write migrates the files.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from reidkit._utils.chunking import CHUNK_BYTES
from reidkit._utils.labels import normalize_label
from reidkit._utils.npz import read_archive_checksum
from reidkit.gallery.database import BUSY_TIMEOUT, connect
from reidkit.gallery.encoding import RowBatch, encode_batch
from reidkit.gallery.schema import CorruptionError, Manifest, Record
from reidkit.gallery.snapshot import Snapshot
from reidkit.ranking.stored_rows import StoredRows
from reidkit.storage.signatures import GALLERY_ENTRIES, GALLERY_MODEL

_WAL_NAME = f"{GALLERY_ENTRIES}-wal"
_RETRY_INTERVAL = 0.02  # seconds
_ENTRIES_QUERY = """
SELECT key, label, camera, lower(hex(digest)), thumbnails.id NOTNULL, {thumbnail}, vector
FROM entries JOIN embeddings USING (id) LEFT JOIN thumbnails USING (id) ORDER BY id
"""


def make_manifest(directory: Path) -> Manifest:
    """Return a manifest without sizes, whose `generation` changes whenever the database does."""
    signatures = []
    for name in (GALLERY_ENTRIES, _WAL_NAME):
        try:
            status = (directory / name).stat()
        except FileNotFoundError:
            continue
        if status.st_size:  # readers create an empty WAL
            signatures.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return Manifest(repr(signatures), read_archive_checksum(directory / GALLERY_MODEL), version=1)


@contextmanager
def _connect_for_reading(directory: Path) -> Iterator[sqlite3.Connection]:
    # Without write permission SQLite cannot create a WAL. `Store` detects a concurrent write.
    is_immutable = not os.access(directory, os.W_OK) and not (directory / _WAL_NAME).exists()
    options = "immutable=1" if is_immutable else "mode=rw"
    with connect(directory / GALLERY_ENTRIES, options) as connection:
        connection.execute("PRAGMA fullfsync = ON")  # closing the last connection checkpoints
        yield connection


@contextmanager
def lock_database(directory: Path) -> Iterator[sqlite3.Connection]:
    """Merge and delete the WAL, then yield a connection that blocks writers of format 1.

    Leaving WAL mode requires the only connection, so its checkpoint never runs beside a write.
    """
    deadline = time.monotonic() + BUSY_TIMEOUT
    while True:
        with connect(directory / GALLERY_ENTRIES, "mode=rw") as connection:
            connection.executescript("PRAGMA fullfsync = ON; PRAGMA synchronous = FULL")
            try:
                connection.execute("PRAGMA journal_mode = DELETE").fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            else:
                connection.execute("BEGIN IMMEDIATE")
                yield connection
                return
        time.sleep(_RETRY_INTERVAL)


def read_batches(
    connection: sqlite3.Connection, dimension: int, *, with_thumbnails: bool = True
) -> Iterator[RowBatch]:
    """Yield all entries, with normalized labels and cameras."""
    cursor = connection.execute(
        _ENTRIES_QUERY.format(thumbnail="jpeg" if with_thumbnails else "NULL")
    )
    batch_size = max(CHUNK_BYTES // (16 * dimension + 8192), 1)
    while rows := cursor.fetchmany(batch_size):
        records, thumbnails, vectors = [], [], []
        for key, label, camera, digest, has_image, thumbnail, vector in rows:
            if not isinstance(vector, bytes) or len(vector) != 4 * dimension:
                raise CorruptionError(f"the embedding of {key} does not have {dimension} values")
            # The default key of a file was its absolute path; `reindex` verifies the digest.
            source = key if key.startswith(os.sep) else None
            label, camera = normalize_label(label), normalize_label(camera)
            source_digest = digest if has_image else None
            records.append(Record(key, label, camera, None, None, source, digest, source_digest))
            thumbnails.append(thumbnail)
            vectors.append(vector)
        embeddings = np.frombuffer(b"".join(vectors), "<f4").reshape(len(rows), dimension)
        if not (is_finite := np.isfinite(embeddings).all(axis=1)).all():
            raise CorruptionError(
                f"the embedding of {records[is_finite.argmin()].key} is not finite"
            )
        yield RowBatch(records, StoredRows.from_embeddings(embeddings), thumbnails)


class Format1Snapshot(Snapshot):
    """All entries in memory, except for the thumbnails, which are read on demand."""

    def __init__(self, directory: Path, manifest: Manifest, dimension: int) -> None:
        self._directory, row_count = directory, 0
        buffers = {kind: bytearray() for kind in manifest.file_sizes}
        with _connect_for_reading(directory) as connection:
            for batch in read_batches(connection, dimension, with_thumbnails=False):
                for kind, content in encode_batch(
                    batch, row_count, len(buffers["records"])
                ).items():
                    buffers[kind] += content
                row_count += len(batch.records)
        manifest = replace(manifest, embedding_dimension=dimension, row_count=row_count)
        super().__init__(manifest, buffers)

    def read_thumbnails(self, row_indices: np.ndarray) -> list[bytes | None]:
        query = "SELECT jpeg FROM thumbnails JOIN entries USING (id) WHERE key = ?"
        keys = [record.key for record in self.read_records(row_indices)]
        with _connect_for_reading(self._directory) as connection:
            return [(connection.execute(query, (key,)).fetchone() or [None])[0] for key in keys]
