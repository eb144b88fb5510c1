"""Atomic changes to a gallery's files. `recovery.finish_write` must follow each of them."""

import os
import secrets
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from reidkit._utils.atomic import sync_descriptor
from reidkit._utils.npz import read_archive_checksum
from reidkit.gallery.directory import LockedDirectory
from reidkit.gallery.encoding import RowBatch, encode_batch
from reidkit.gallery.schema import LOG_DTYPE, Manifest
from reidkit.models.adapter import ModelAdapter
from reidkit.storage.encoding import compute_fingerprint
from reidkit.storage.model_files import save


def commit_changes(
    directory: LockedDirectory,
    manifest: Manifest,
    batches: Iterable[RowBatch] = (),
    removed_rows: Any = (),
) -> None:
    """Append `batches` and mark the distinct live `removed_rows` as removed, in one commit."""
    with ExitStack() as stack:
        files = {}
        for kind, size in manifest.file_sizes.items():
            files[kind] = stack.enter_context(directory.open_file(manifest.get_file_name(kind)))
            files[kind].seek(size)
        row_count = manifest.row_count
        for batch in batches:
            if batch.records:
                for kind, content in encode_batch(
                    batch, row_count, files["records"].tell()
                ).items():
                    files[kind].write(content)
                row_count += len(batch.records)
        commit_id = -1 - secrets.randbits(63)
        log = np.concatenate([[commit_id], np.asarray(removed_rows, int)], dtype=LOG_DTYPE)
        files["log"].write(log.data)
        for file in files.values():
            file.flush()
        for file in files.values():
            sync_descriptor(file.fileno())
        record_bytes = files["records"].tell()
    directory.replace_manifest(
        replace(
            manifest,
            row_count=row_count,
            removed_count=manifest.removed_count + len(removed_rows),
            last_removed_count=len(removed_rows),
            record_bytes=record_bytes,
            log_length=manifest.log_length + len(log),
            log_crc=zlib.crc32(log.data, manifest.log_crc),
        )
    )


def make_empty_manifest(checksum: int, fingerprint: str, dimension: int) -> Manifest:
    """Return the manifest of a new generation for the model file with this `checksum`."""
    return Manifest(os.urandom(8).hex(), checksum, fingerprint, dimension)


def stage_model(directory: LockedDirectory, model: Any) -> Manifest:
    """Save `model` for a new generation, and return that generation's empty manifest."""
    dimension = ModelAdapter(model).matcher.count_embedding_dimensions()
    manifest = make_empty_manifest(0, compute_fingerprint(model), dimension)
    path = directory.path / manifest.staged_model_name
    save(model, path)
    directory.set_permissions(path.name)
    return replace(manifest, model_checksum=read_archive_checksum(path))


def commit_generation(
    directory: LockedDirectory, manifest: Manifest, batches: Iterable[RowBatch] = ()
) -> None:
    """Replace all entries by `batches`, which are written to the files of the empty `manifest`."""
    for name in map(manifest.get_file_name, manifest.file_sizes):
        directory.open_file(name, "xb").close()
        directory.set_permissions(name)
    directory.sync()
    commit_changes(directory, manifest, (replace(batch, order=None) for batch in batches))
