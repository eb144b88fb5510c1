"""Reading and writing the manifest, an SQLite file that is replaced and never modified.

It is opened without locks or a journal, so a reader needs no write permission and never waits.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from reidkit.gallery.locking import fork_mutex
from reidkit.gallery.schema import FORMAT_VERSION, MANIFEST_DDL, CorruptionError, Manifest
from reidkit.storage.signatures import GALLERY_ENTRIES

BUSY_TIMEOUT = 600  # seconds; only format 1 databases have locks
_MAX_MANIFEST_BYTES = 16 << 10


@contextmanager
def connect(path: Path, options: str) -> Iterator[sqlite3.Connection]:
    """Open a database with the URI parameters `options`, and translate SQLite's errors."""
    uri = f"{path.as_uri()}?{options}"
    try:
        with (
            fork_mutex,
            closing(
                sqlite3.connect(uri, BUSY_TIMEOUT, isolation_level=None, uri=True)
            ) as connection,
        ):
            yield connection
    except sqlite3.DatabaseError as error:
        is_schema_error = getattr(error, "sqlite_errorcode", 1) == sqlite3.SQLITE_ERROR
        if isinstance(error, sqlite3.OperationalError) and not is_schema_error:
            raise OSError(f"cannot use the gallery {path.parent}: {error}") from error
        raise CorruptionError(str(error)) from error


def _compute_crc(values: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(list(values.items()), default=repr).encode())


def read_manifest(directory: Path) -> Manifest | None:
    """Return the manifest of the gallery in `directory`, or None if it has format 1."""
    with connect(directory / GALLERY_ENTRIES, "mode=ro&immutable=1") as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{directory} is from a newer reidkit (format {version}; this one reads up to "
                f"{FORMAT_VERSION}); upgrade to open it"
            )
        if version < 1:
            raise CorruptionError(f"{GALLERY_ENTRIES} is empty")
        if version == 1:
            return None
        values = dict(connection.execute("SELECT name, value FROM metadata ORDER BY rowid"))
    if values.pop("crc", None) != _compute_crc(values):
        raise CorruptionError(f"{GALLERY_ENTRIES} does not match its checksum")
    return Manifest(**values)


class ManifestCache:
    """Calls `read_manifest` only if the file's content has changed."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._path = directory, directory / GALLERY_ENTRIES
        self._state: tuple[bytes | None, Manifest | None] = None, None

    def read(self) -> Manifest | None:
        cached_content, manifest = self._state
        if (content := self._read_content()) != cached_content:
            manifest = read_manifest(self._directory)
            if self._read_content() == content:
                self._state = content, manifest
        return manifest

    def _read_content(self) -> bytes:
        # Closing any descriptor of a format 1 database would release this process's locks on it.
        with fork_mutex, self._path.open("rb") as file:
            return file.read(_MAX_MANIFEST_BYTES)


def write_manifest(path: Path, manifest: Manifest) -> None:
    """Write `manifest` to the empty file `path`, which the caller then syncs and renames."""
    values = asdict(manifest)
    values["crc"] = _compute_crc(values)
    with connect(path, "mode=rw&nolock=1") as connection:
        connection.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {MANIFEST_DDL}"
        )
        connection.executemany("INSERT INTO metadata VALUES (?, ?)", values.items())
        connection.execute("COMMIT")
