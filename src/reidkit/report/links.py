"""The linked identities of a gallery, as a manifest and as an HTML page."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reidkit._utils.atomic import write_atomically
from reidkit.datasets.spreadsheet_text import escape_label
from reidkit.datasets.timestamps import convert_to_datetime
from reidkit.gallery.gallery import Gallery
from reidkit.gallery.linking import TrackIdentities
from reidkit.gallery.results import Entry
from reidkit.report.pages import StrPath, encode_data_uri, render_to_file

_MAX_PAGE_TRACKS = 5000

Track = list[Entry]


def _group_entries(gallery: Gallery, identities: TrackIdentities) -> dict[int, list[Track]]:
    """Return the tracks of each identity, in ascending order of identity."""
    tracks = defaultdict(list)
    for entry in gallery.list_entries():
        tracks[_format_track_key(entry.camera, entry.track)].append(entry)
    groups = defaultdict(list)
    for key, identity in identities.items():
        if entries := tracks.get(_format_track_key(*key)):
            groups[identity].append(entries)
    return dict(sorted(groups.items()))


def _format_track_key(camera: Any, track: Any) -> tuple[str, ...]:
    """The labels 7 and "7" are equal."""
    return tuple("" if label is None else str(label) for label in (camera, track))


def _iter_manifest_rows(groups: dict[int, list[Track]]) -> Iterator[list[Any]]:
    yield ["path", "camera", "track", "identity", "timestamp"]
    for identity, tracks in groups.items():
        for entry in (entry for track in tracks for entry in track):
            path, seconds = entry.source or entry.key, entry.timestamp
            yield [
                path if path.startswith("/") else f"./{path}",  # neither can start a formula
                *map(escape_label, _format_track_key(entry.camera, entry.track)),
                identity,
                "" if seconds is None else convert_to_datetime(seconds).isoformat(),
            ]


def write_link_manifest(
    path: StrPath, gallery: Gallery, identities: TrackIdentities, *, overwrite: bool = False
) -> None:
    """Write a CSV manifest with the identity of each image, to correct and to train on.

    Its columns are path, camera, track, identity and timestamp. An entry without a source file has
    its key as its path. A label that a spreadsheet would evaluate or convert, such as "007", gets
    a leading apostrophe, which `load_dataset` removes.

    Parameters
    ----------
    path : str or path-like
        The output file.
    gallery : Gallery
        The linked gallery.
    identities : dict of (camera, track) to int
        The return value of `gallery.link_tracks`.
    overwrite : bool, default=False
        Whether to replace an existing file at `path`.
    """
    rows = _iter_manifest_rows(_group_entries(gallery, identities))
    with (
        write_atomically(Path(path), overwrite) as temporary_path,
        # Excel needs the byte-order mark to recognize UTF-8.
        temporary_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def _get_start_time(track: Track) -> float:
    return min((e.timestamp for e in track if e.timestamp is not None), default=float("inf"))


def _make_track_context(gallery: Gallery, track: Track) -> dict[str, Any]:
    entry, start_time = track[len(track) // 2], _get_start_time(track)
    return {
        "entry": entry,
        "thumbnail": encode_data_uri(gallery.thumbnail(entry.key), "image/jpeg"),
        "image_count": len(track),
        "start": None if start_time == float("inf") else convert_to_datetime(start_time),
    }


def write_links(
    path: StrPath, gallery: Gallery, identities: TrackIdentities, *, overwrite: bool = False
) -> None:
    """Write an HTML report with one image of each track, grouped by identity.

    The identities with the most tracks come first. At most 5,000 tracks are shown.

    Parameters
    ----------
    path : str or path-like
        The output file.
    gallery : Gallery
        The linked gallery, which provides the thumbnails.
    identities : dict of (camera, track) to int
        The return value of `gallery.link_tracks`.
    overwrite : bool, default=False
        Whether to replace an existing file at `path`.
    """
    groups = _group_entries(gallery, identities)
    linked_groups, single_groups = dict[int, list[Any]](), dict[int, list[Any]]()
    shown_count = 0
    for identity, tracks in sorted(groups.items(), key=lambda item: -len(item[1])):
        if shown_tracks := sorted(tracks, key=_get_start_time)[: _MAX_PAGE_TRACKS - shown_count]:
            contexts = [_make_track_context(gallery, track) for track in shown_tracks]
            (linked_groups if len(tracks) > 1 else single_groups)[identity] = contexts
            shown_count += len(shown_tracks)
    render_to_file(
        "links.html",
        path,
        overwrite,
        gallery_name=gallery.path.name,
        identity_count=len(groups),
        track_count=sum(map(len, groups.values())),
        shown_count=shown_count,
        linked_groups=linked_groups,
        single_groups=single_groups,
    )
