"""Replacing a gallery's model, and all its embeddings, in one commit."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from reidkit._utils.chunking import make_batch_slices
from reidkit._utils.progress import iter_with_progress, log_notice, report_progress
from reidkit.datasets.images import ImageFiles
from reidkit.gallery.additions import IMAGES_PER_COMMIT
from reidkit.gallery.encoding import RowBatch
from reidkit.gallery.inputs import compute_digest
from reidkit.gallery.model import embed_samples
from reidkit.gallery.schema import Record
from reidkit.gallery.snapshot import Snapshot
from reidkit.gallery.store import Store
from reidkit.gallery.writing import commit_generation, stage_model
from reidkit.models.adapter import ModelAdapter
from reidkit.ranking.stored_rows import StoredRows

_THUMBNAIL_DIGEST = "thumbnail"  # matches no sample, so that adding the source embeds it again


class MissingSourcesError(ValueError):
    """Raised when `Gallery.reindex` lacks the image of one or more entries.

    Parameters
    ----------
    problems : dict of str to str
        The reason for each such entry, by key. Also available as an attribute.
    """

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        details = "; ".join(f"{key} ({reason})" for key, reason in self.problems.items())
        return (
            f"cannot embed {len(self.problems)} of the entries again, so nothing was changed: "
            f"{details}. Restore the files or remove the entries; --use-thumbnails "
            "(use_thumbnails=True in Python) embeds the stored thumbnails instead"
        )


def reembed_entries(store: Store, model: Any, *, use_thumbnails: bool) -> int:
    """Move the gallery to `model`, and return the checksum of its new model file."""
    with store.write() as (directory, snapshot):
        rows = snapshot.sort_rows(snapshot.live_rows)
        records = snapshot.read_records(rows)
        # Referenced to the end, so that each frame with crops is decoded once.
        source_files = ImageFiles([record.source for record in records if record.source])
        problems = _find_unusable_sources(iter_with_progress(records, "Checking sources"))
        has_thumbnails = snapshot.get_column("thumbnail_size")[rows] > 0
        fatal_problems = {
            record.key: problems[record.key] + ("" if has_thumbnail else ", and has no thumbnail")
            for record, has_thumbnail in zip(records, has_thumbnails, strict=True)
            if record.key in problems and not (use_thumbnails and has_thumbnail)
        }
        if fatal_problems:
            raise MissingSourcesError(fatal_problems)
        if problems:
            log_notice(f"Embedding {len(problems):,} of {len(rows):,} entries from thumbnails")
        manifest = stage_model(directory, model)
        batches = _embed_batches(snapshot, rows, records, set(problems), ModelAdapter(model))
        commit_generation(directory, manifest, batches)
        del source_files
    return manifest.model_checksum


def _find_unusable_sources(records: Iterable[Record]) -> dict[str, str]:
    problems = {}
    for record in records:
        if record.source is None:
            problems[record.key] = "has no source file"
        elif not (digest := compute_digest(record.source)):
            problems[record.key] = "its source file is missing or unreadable"
        elif digest != record.source_digest:
            problems[record.key] = "its source file does not match the stored digest"
    return problems


def _embed_batches(
    snapshot: Snapshot,
    rows: np.ndarray,
    records: list[Record],
    thumbnail_keys: set[str],
    adapter: ModelAdapter,
) -> Iterator[RowBatch]:
    with report_progress("Reindexing", len(rows)) as advance:
        for row_slice in make_batch_slices(len(rows), IMAGES_PER_COMMIT):
            batch, thumbnails = records[row_slice], snapshot.read_thumbnails(rows[row_slice])
            images: list[Any] = [record.source for record in batch]
            for index, (record, thumbnail) in enumerate(zip(batch, thumbnails, strict=True)):
                if thumbnail and record.key in thumbnail_keys:
                    images[index] = Image.open(io.BytesIO(thumbnail), formats=["JPEG"])
                    if record.source_digest is not None:
                        batch[index] = record._replace(digest=_THUMBNAIL_DIGEST)
            embeddings = embed_samples(adapter, images, [record.camera for record in batch])
            # A file may have been overwritten since the first check.
            file_records = (record for record in batch if record.key not in thumbnail_keys)
            if problems := _find_unusable_sources(file_records):
                raise MissingSourcesError(problems)
            yield RowBatch(batch, StoredRows.from_embeddings(embeddings), thumbnails)
            advance(len(batch))
