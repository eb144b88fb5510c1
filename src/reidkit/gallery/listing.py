"""Listing and counting the entries of a snapshot."""

import numpy as np

from reidkit.gallery.filters import EntryFilter
from reidkit.gallery.schema import Record
from reidkit.gallery.snapshot import Snapshot


def list_records(snapshot: Snapshot, entry_filter: EntryFilter | None = None) -> list[Record]:
    rows = (
        snapshot.live_rows if entry_filter is None else entry_filter.select_entries(snapshot).rows
    )
    return snapshot.read_records(snapshot.sort_rows(rows))


def list_cameras(snapshot: Snapshot) -> list[str]:
    rows = snapshot.live_rows
    hashes, first_positions = np.unique(snapshot.get_column("camera")[rows], return_index=True)
    records = snapshot.read_records(rows[first_positions[hashes != 0]])
    return sorted(str(record.camera) for record in records)


def summarize_entries(snapshot: Snapshot) -> dict[str, int]:
    labels, cameras, tracks = (
        snapshot.get_column(name)[snapshot.live_rows] for name in ("label", "camera", "track")
    )
    summary = {
        "images": len(labels),
        "people": _count_distinct(labels),
        "cameras": _count_distinct(cameras),
        "unlabelled": int((labels == 0).sum()),
    }
    return summary | ({"tracks": _count_distinct(tracks)} if tracks.any() else {})


def _count_distinct(hashes: np.ndarray) -> int:
    return int(np.count_nonzero(np.unique(hashes)))
