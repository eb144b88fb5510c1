"""Dispatch from a path to the reader for its format."""

import os
from pathlib import Path

from reidkit._utils.labels import get_junk_mask
from reidkit._utils.progress import log_notice
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.decoding import IMAGE_SUFFIXES
from reidkit.datasets.directory_layouts import read_directory_layout
from reidkit.datasets.feature_files import FEATURE_SUFFIXES, read_features
from reidkit.datasets.files import RelativePaths, list_files, make_absolute_path
from reidkit.datasets.layout_detection import detect_layout
from reidkit.datasets.manifest import MANIFEST_SUFFIXES, read_manifest
from reidkit.datasets.market_layouts import read_market_layout
from reidkit.datasets.mot import is_track_file
from reidkit.datasets.patterns import UNLABELLED
from reidkit.datasets.public_layouts import read_public_layout
from reidkit.datasets.sequence_discovery import (
    find_recordings,
    find_track_file_recording,
    find_video_recording,
)
from reidkit.datasets.sequences import read_recordings
from reidkit.datasets.video import VIDEO_SUFFIXES

DEFAULT_MAX_TRACK_SAMPLES = 8


def _split_archive_path(path: Path) -> tuple[Path, tuple[str, ...]]:
    """Split the path of a directory inside a zip into the archive and the components below it."""
    archive_path = next((parent for parent in path.parents if parent.is_file()), path)
    return archive_path, path.relative_to(archive_path).parts


def _read_tree(
    root: Path,
    files: RelativePaths,
    layout: str | None,
    max_track_samples: int | None,
    encoding: str | None,
) -> Dataset:
    if layout in (None, UNLABELLED) and (recordings := find_recordings(root, files)):
        return read_recordings(recordings, max_track_samples, encoding)
    images = [parts for parts in files if parts[-1].lower().endswith(IMAGE_SUFFIXES)]
    if not images:
        raise ValueError(f"{root} contains no image files")
    if layout is None:
        data = read_public_layout(root, images, max_track_samples)
        if data := data or read_market_layout(root, images):
            return data
    return read_directory_layout(root, images, layout or detect_layout(root, images))


def _read_source(
    path: Path, layout: str | None, max_track_samples: int | None, encoding: str | None
) -> Dataset:
    suffix, unlabelled = path.suffix.lower() if path.is_file() else ".zip", layout == UNLABELLED
    if suffix in FEATURE_SUFFIXES:
        return read_features(path, unlabelled=unlabelled, encoding=encoding)
    if suffix in VIDEO_SUFFIXES:
        return read_recordings(find_video_recording(path), max_track_samples, encoding)
    if suffix in MANIFEST_SUFFIXES and is_track_file(path):
        return read_recordings(find_track_file_recording(path), max_track_samples, encoding)
    if suffix in MANIFEST_SUFFIXES:
        return read_manifest(path, unlabelled=unlabelled, encoding=encoding)
    if suffix != ".zip":
        raise ValueError(
            f"{path} is not a directory, a zip archive, a video, a manifest (.csv, .tsv, .txt or "
            ".xlsx) or a feature file (.npz, .npy or .mat)"
        )
    root, prefix = _split_archive_path(path)
    files = [parts for parts in list_files(root) if parts[: len(prefix)] == prefix]
    if prefix and not files:
        raise FileNotFoundError(f"{path} does not exist")
    return _read_tree(root, files, layout, max_track_samples, encoding)


def _describe_contents(data: Dataset) -> str:
    summary = data.summary() | {"rows": len(data)}
    keys = ["images" if data.features is None else "rows", "people", "distractors"]
    counts = [f"{key}: {summary[key]:,}" for key in (*keys, "cameras", "tracks") if key in summary]
    if summary["people"] == 0:
        counts[1:3] = ["no ids"]
    return ", ".join(counts)


def load_dataset(
    path: str | os.PathLike[str],
    *,
    layout: str | None = None,
    encoding: str | None = None,
    max_track_samples: int | None = DEFAULT_MAX_TRACK_SAMPLES,
) -> Dataset:
    """Load a data set. Its images are decoded on access.

    Parameters
    ----------
    path : str or path-like
        A directory or zip archive of images, MOTChallenge sequences or videos; one video or its
        track file; a manifest; or an .npz, .mat or .npy file of features.
    layout : str, default=None
        How the paths of images encode the labels: "person/image", "camera/person/image",
        "person/camera/image", "person_image", "camera/person_image", "camera/track/image",
        "camera/image", or a pattern such as "{camera}_{id}_*". None detects the layout from the
        names. "unlabelled" loads any source without ids.
    encoding : str, default=None
        The text encoding of a manifest or a track file. None is UTF-8.
    max_track_samples : int or None, default=8
        The number of evenly spaced frames to take from each track of a video or a sequence,
        including its first and last. None takes every frame.

    Returns
    -------
    data : Dataset
        One sample per image, crop or feature row, except those with the junk id -1.

    Raises
    ------
    FileNotFoundError
        If `path` does not exist.
    ValueError
        If the source is malformed, or if `layout` is None and the layout is ambiguous.
    """
    source = make_absolute_path(path)
    if not (source.exists() or _split_archive_path(source)[0].suffix.lower() == ".zip"):
        raise FileNotFoundError(f"{path} does not exist")
    data = _read_source(source, layout, max_track_samples, encoding)
    junk_note = ""
    if (is_junk := get_junk_mask(data.ids)).any():
        if is_junk.all():
            raise ValueError(f"every sample in {path} has the junk id -1; specify --unlabelled")
        data, junk_note = data[~is_junk], f"; ignored {is_junk.sum():,} with the junk id -1"
    log_notice(f"Read {source.name!r} as {data.layout!r} ({_describe_contents(data)}){junk_note}")
    return data
