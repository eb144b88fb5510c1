"""Adding and updating entries."""

import os
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidkit._utils.chunking import make_batch_slices, make_chunk_slices
from reidkit._utils.memmap import release_mapped_pages
from reidkit._utils.progress import report_progress
from reidkit._utils.threads import map_in_threads
from reidkit.datasets.files import make_absolute_path
from reidkit.datasets.images import (
    BadImagesError,
    find_bad_images,
    is_path,
    make_thumbnail,
    take_images,
)
from reidkit.gallery.encoding import RowBatch
from reidkit.gallery.inputs import EntryBatch, compute_digest
from reidkit.gallery.model import GalleryModel, convert_to_float32, embed_samples
from reidkit.gallery.results import AddedKeys
from reidkit.gallery.schema import Record
from reidkit.gallery.snapshot import Snapshot
from reidkit.gallery.store import Store
from reidkit.gallery.writing import commit_changes
from reidkit.ranking.stored_rows import StoredRows

IMAGES_PER_COMMIT = 1024
_INHERITED_FIELDS = ("label", "camera", "track", "timestamp")


class _Plan(NamedTuple):
    """The effect of a batch on a snapshot."""

    keys: list[str]  # of each sample
    embedded: dict[int, Record]  # by sample index: the entries that need an embedding
    edited: dict[int, Record]  # by row: the entries that keep their stored embedding
    replaced_rows: list[int]


def add_entries(store: Store, entries: EntryBatch, model: GalleryModel | None = None) -> AddedKeys:
    """Commit `entries` in batches. If they are embeddings, `model` has produced them."""
    if entries.images is not None:
        row_slices = make_batch_slices(len(entries), IMAGES_PER_COMMIT)
    else:
        row_slices = make_chunk_slices(len(entries), 8 * entries.samples[:1].nbytes + 4096)
    keys = AddedKeys()
    with report_progress("Indexing", len(entries)) as advance:
        for row_slice in row_slices:
            try:
                plan = _add_batch(store, entries[row_slice], model)
            except BadImagesError as error:  # list the unreadable images of all batches
                raise BadImagesError(find_bad_images(entries.samples) or error.problems) from None
            keys += plan.keys
            keys.updated_count += len(plan.replaced_rows)
            keys.added_count += len(plan.embedded) + len(plan.edited) - len(plan.replaced_rows)
            release_mapped_pages(entries.samples)
            advance(len(plan.keys))
    return keys


def _add_batch(store: Store, batch: EntryBatch, given_model: GalleryModel | None) -> _Plan:
    """Embed without the lock, and again with it if another writer has invalidated the result."""
    if given_model is not None:
        batch = replace(batch, samples=convert_to_float32(batch.samples))
    records, model = _make_records(batch), given_model or store.load_model()
    manifest, plan = store.read(
        lambda snapshot: (snapshot.manifest, _plan_changes(snapshot, records, batch.has_path_keys))
    )
    new_rows = _make_rows(batch, plan.embedded, model)
    with store.write() as (directory, snapshot):
        embedded = plan.embedded
        if snapshot.manifest != manifest:
            plan = _plan_changes(snapshot, records, batch.has_path_keys)
        current_model = given_model or store.load_model()
        current_model.require_current(snapshot.manifest)
        if plan.embedded != embedded or current_model is not model:
            new_rows = _make_rows(batch, plan.embedded, current_model)
        if plan.embedded or plan.edited:
            copies = snapshot.copy_rows(np.array([*plan.edited], int), [*plan.edited.values()])
            commit_changes(
                directory, snapshot.manifest, chain(copies, new_rows), plan.replaced_rows
            )
    return plan


def _make_records(batch: EntryBatch) -> list[Record]:
    digests = list(map(compute_digest, batch.samples))
    sources: list[str | None] = [None] * len(batch)
    source_digests: list[str | None] = [None] * len(batch)
    for index, image in enumerate(() if batch.images is None else batch.images):
        if is_path(image):
            # A relative path in a feature file may name an unrelated file in the working directory.
            if batch.has_path_keys and not batch.has_images and not Path(image).is_absolute():
                continue
            sources[index] = image = str(make_absolute_path(image))
        source_digest = digests[index] if batch.has_images else compute_digest(image)
        source_digests[index] = source_digest or None
    keys = [
        key or source or digest
        for key, source, digest in zip(batch.keys, sources, digests, strict=True)
    ]
    columns = batch.labels, batch.cameras, batch.tracks, batch.timestamps
    return list(
        map(Record._make, zip(keys, *columns, sources, digests, source_digests, strict=True))
    )


def _plan_changes(snapshot: Snapshot, records: list[Record], has_path_keys: bool) -> _Plan:
    lookup_keys = [record.key for record in records]
    if has_path_keys:
        lookup_keys += map(_qualify_key, records)
    stored = snapshot.find_keys(lookup_keys)
    latest = {key: record for key, (_, record) in stored.items()}
    keys, sample_indices = [], {}
    for index, record in enumerate(records):
        if has_path_keys and not record.key.startswith(os.sep):
            record = record._replace(key=_resolve_relative_key(record, latest))
        previous = latest.get(record.key)
        latest[record.key] = record if previous is None else _merge_records(previous, record)
        keys.append(record.key)
        sample_indices[record.key] = index

    plan = _Plan(keys, {}, {}, [])
    for key, index in sample_indices.items():
        record = latest[key]
        if key not in stored:
            plan.embedded[index] = record
            continue
        row, old = stored[key]
        if _get_content(record) != _get_content(old):
            plan.embedded[index] = record
        elif record != old:
            plan.edited[row] = record
        if record != old:
            plan.replaced_rows.append(row)
    return plan


def _get_content(record: Record) -> tuple[object, ...]:
    """Return the fields that determine the embedding and the thumbnail."""
    return record.digest, record.source_digest, record.camera


def _qualify_key(record: Record) -> str:
    return f"{record.key}#{record.digest}"


def _resolve_relative_key(record: Record, latest: dict[str, Record]) -> str:
    """Qualify a relative path that another sample has taken, since it does not identify a file."""
    previous, qualified_key = latest.get(record.key), _qualify_key(record)
    is_free = (
        previous is None
        or previous.digest == record.digest
        or (record.source is not None and previous.source == record.source)
    )
    return record.key if is_free and qualified_key not in latest else qualified_key


def _merge_records(old: Record, new: Record) -> Record:
    """Fill the fields that `new` lacks from `old`, unless a new image has replaced its file."""
    if old.digest != new.digest:
        is_same_image = new.source_digest is not None and new.source_digest == old.source_digest
        if new.source is not None and new.source == old.source and not is_same_image:
            return new
    elif new.source_digest is None or (
        # The file may have changed since the features were computed, so its first digest stays.
        new.source == old.source and old.source_digest not in (None, old.digest)
    ):
        new = new._replace(source=old.source, source_digest=old.source_digest)
    missing_names = [name for name in _INHERITED_FIELDS if getattr(new, name) is None]
    return new._replace(**{name: getattr(old, name) for name in missing_names})


def _make_rows(
    batch: EntryBatch, records: dict[int, Record], model: GalleryModel
) -> list[RowBatch]:
    if not records:
        return []
    indices, cameras = list(records), [record.camera for record in records.values()]
    samples = take_images(batch.samples, indices)
    embeddings = samples if batch.has_embeddings else embed_samples(model.adapter, samples, cameras)
    thumbnails: list[bytes | None] = [None] * len(indices)
    if batch.images is not None:
        thumbnails = map_in_threads(make_thumbnail, take_images(batch.images, indices))
    return [RowBatch(list(records.values()), StoredRows.from_embeddings(embeddings), thumbnails)]
