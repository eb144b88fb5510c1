"""Linking the tracks of a snapshot."""

import numpy as np

from reidkit._utils.labels import Label
from reidkit.gallery.model import GalleryModel
from reidkit.gallery.snapshot import Snapshot
from reidkit.models.linking import link_samples

TrackIdentities = dict[tuple[Label, Label], int]


def link_snapshot(snapshot: Snapshot, model: GalleryModel) -> TrackIdentities:
    model.require_current(snapshot.manifest)
    rows = snapshot.sort_rows(snapshot.live_rows)
    rows = rows[snapshot.get_column("track")[rows] != 0]
    tracks, cameras, timestamps = (
        snapshot.get_column(name)[rows] for name in ("track", "camera", "timestamp")
    )
    identities = link_samples(
        lambda indices, _: snapshot.rows.read_embeddings(rows[indices]),
        *(model.adapter.metric, len(rows), tracks, cameras, timestamps),
    )
    first_indices = np.sort(np.unique(tracks, return_index=True)[1])
    records = snapshot.read_records(rows[first_indices])
    keys = ((record.camera, record.track) for record in records)
    return dict(zip(keys, identities[first_indices].tolist(), strict=True))
