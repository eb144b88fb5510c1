"""Making a gallery's files agree with its manifest, after a commit, a failure or a kill."""

import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from reidkit._utils.atomic import PARTIAL_FILE_PATTERN, sync_descriptor
from reidkit.gallery.directory import LockedDirectory
from reidkit.gallery.schema import (
    FIELDS_DTYPE,
    GENERATION_FILE_PATTERN,
    LOG_DTYPE,
    CorruptionError,
    Manifest,
)
from reidkit.gallery.snapshot import view_rows
from reidkit.ranking.stored_rows import find_valid_rows
from reidkit.storage.signatures import GALLERY_MODEL


def is_temporary_file(name: str, manifest: Manifest | None) -> bool:
    """Whether `name` is a partial file, or belongs to a generation other than `manifest`'s."""
    if match := GENERATION_FILE_PATTERN.fullmatch(name):
        return manifest is None or match["generation"] != manifest.generation
    return bool(PARTIAL_FILE_PATTERN.fullmatch(name))


def finish_write(directory: LockedDirectory) -> Manifest | None:
    """Discard uncommitted data, erase removed rows, and return the manifest, if it has format 2.

    It is idempotent and needs no free disk space.
    """
    manifest = directory.read_manifest()
    if manifest is not None:
        _truncate_files(directory, manifest)
        _erase_removed_rows(directory, manifest)
        if manifest.staged_model_name in directory.list_files():
            directory.sync()  # the manifest must be durable before the old model is gone
            directory.rename_file(manifest.staged_model_name, GALLERY_MODEL)
    delete_temporary_files(directory, manifest)
    return manifest


def delete_temporary_files(directory: LockedDirectory, manifest: Manifest | None) -> None:
    if names := [name for name in directory.list_files() if is_temporary_file(name, manifest)]:
        directory.sync()  # the manifest must be durable before the old generation is gone
        for name in names:
            directory.delete_file(name)
        directory.sync()


def _truncate_files(directory: LockedDirectory, manifest: Manifest) -> None:
    for kind, size in manifest.file_sizes.items():
        name = manifest.get_file_name(kind)
        try:
            file = directory.open_file(name)
        except FileNotFoundError:
            raise CorruptionError(f"{name} is missing") from None
        with file:
            if file.seek(0, os.SEEK_END) < size:
                raise CorruptionError(f"{name} is truncated")
            file.truncate(size)
            # A sparse tail lets a reader's mapping cover the next additions as well.
            with suppress(OSError):
                file.truncate(size + size // 64)


def _erase_removed_rows(directory: LockedDirectory, manifest: Manifest) -> None:
    """Overwrite the last commit's removed rows. Their fields go last, which marks completion."""
    if manifest.last_removed_count == 0:
        return
    with _map_file(directory, manifest, "log") as buffer:
        log = np.frombuffer(buffer[: manifest.file_sizes["log"]], LOG_DTYPE)
    if zlib.crc32(log.data) != manifest.log_crc:
        raise CorruptionError(f"{manifest.get_file_name('log')} does not match its checksum")
    rows = log[-manifest.last_removed_count :]
    with _map_file(directory, manifest, "fields") as buffer:
        words = view_rows(buffer, manifest, "fields")[rows]
    if not words.any():
        return

    directory.sync()  # a killed writer may not have made its manifest durable
    fields = words[find_valid_rows(words)].view(FIELDS_DTYPE)[:, 0]
    sizes = fields["record_size"] + fields["thumbnail_size"]
    with _map_file(directory, manifest, "records") as buffer:
        for offset, size in zip(fields["record_offset"].tolist(), sizes.tolist(), strict=True):
            buffer[offset : offset + size] = bytes(size)
    for kind in ("vectors", "codes", "fields"):
        with _map_file(directory, manifest, kind) as buffer:
            view_rows(buffer, manifest, kind)[rows] = 0


@contextmanager
def _map_file(directory: LockedDirectory, manifest: Manifest, kind: str) -> Iterator[mmap.mmap]:
    """Map a data file for writing, and sync it afterwards."""
    with directory.open_file(manifest.get_file_name(kind)) as file:
        buffer = mmap.mmap(file.fileno(), 0)
        buffer.madvise(mmap.MADV_RANDOM)
        yield buffer
        buffer.flush()
        sync_descriptor(file.fileno())
