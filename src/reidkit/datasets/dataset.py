"""The container for labelled images or their feature vectors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reidkit._utils.chunking import take_rows
from reidkit._utils.labels import get_junk_mask
from reidkit.datasets.images import BadImagesError, ImageFiles, find_bad_images
from reidkit.datasets.metadata import SAMPLE_COLUMNS
from reidkit.datasets.timestamps import as_timestamps, convert_to_datetime
from reidkit.datasets.tracks import count_tracks

TRAIN, VALIDATION, TEST, QUERY, GALLERY = "train", "val", "test", "query", "gallery"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled images or feature vectors, with one entry per sample in each array.

    `data[index]` returns a subset for a slice, a boolean mask or an array of indices. Each
    parameter is also an attribute.

    Parameters
    ----------
    ids : ndarray of shape (n_samples,)
        Identity of each sample: integers in the public data sets, strings in directory layouts
        and manifests. An empty string marks a distractor.
    cameras : ndarray of shape (n_samples,), default=None
        Camera of each sample, as integers or strings.
    images : ndarray of shape (n_samples, height, width, 3) or sequence, default=None
        RGB images. Those of `load_dataset` are decoded on access.
    paths : ndarray of str of shape (n_samples,), default=None
        Path of each image file, which may be a member of a zip archive. That of a crop ends in a
        fragment, as in "east.mp4#frame=7&xywh=10,20,30,80".
    features : ndarray of shape (n_samples, n_features), default=None
        Feature vectors, from a feature file or from `extract_features`.
    descriptors : str, default=None
        Comma-separated names of the descriptors in `features`, set by `extract_features`.
    layout : str, default="arrays"
        Name of the layout or public data set, such as "person/image" or "VIPeR".
    roles : ndarray of str of shape (n_samples,), default=None
        "train", "query" or "gallery" for each sample, if the data set's protocol defines them.
        "test" samples are divided into queries and a gallery by `make_splits`; "val" is unused.
    tracks : ndarray of shape (n_samples,), default=None
        Track id of each sample, as integers or strings. A track is a pair (camera, track id).
        An empty string marks a sample that is in no track.
    timestamps : ndarray of float64 of shape (n_samples,), default=None
        Time of each sample in POSIX seconds, or NaN if unknown. For a video or an image sequence,
        it is the time since the first frame.
    """

    ids: np.ndarray
    cameras: np.ndarray | None = None
    images: Any = None
    paths: np.ndarray | None = None
    features: np.ndarray | None = None
    descriptors: str | None = None
    layout: str = "arrays"
    roles: np.ndarray | None = None
    tracks: np.ndarray | None = None
    timestamps: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> "Dataset":
        indices = np.atleast_1d(np.arange(len(self))[index])
        subset_fields: dict[str, Any] = {
            name: values[indices]
            for name in ("images", *SAMPLE_COLUMNS)
            if (values := getattr(self, name)) is not None
        }
        if self.features is not None:
            subset_fields["features"] = take_rows(self.features, indices)
        return replace(self, **subset_fields)

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in self.summary().items())
        return f"Dataset({fields})"

    @property
    def samples(self) -> Any:
        """The model input: `features` if it is not None, otherwise `images`."""
        return self.images if self.features is None else self.features

    @property
    def distractors(self) -> np.ndarray:
        """Boolean mask of shape (n_samples,) that selects the samples of unknown identity.

        Their id is the empty string or, in GRID and Market-1501, a unique negative integer.
        The junk id -1, which `load_dataset` drops, is selected too.
        """
        if self.ids.dtype.kind == "U":
            return (self.ids == "") | get_junk_mask(self.ids)
        return get_junk_mask(self.ids) if self.roles is None else self.ids < 0

    @property
    def identities(self) -> np.ndarray:
        """Sorted unique ids, excluding distractors, of shape (n_identities,)."""
        return np.unique(self.ids[~self.distractors])

    def summary(self) -> dict[str, Any]:
        """Return the layout and the sample, identity, camera and distractor counts.

        Returns
        -------
        summary : dict
            Has the keys "layout", "images", "people", "cameras" and "distractors". If `features`
            is set, it also has "features" (n_features) and "descriptors". If `tracks` is set, it
            has "tracks" (their count), and if any timestamp is known, "start" and "end" (ISO 8601).
        """
        cameras = set() if self.cameras is None else set(self.cameras.tolist()) - {""}
        summary = {
            "layout": self.layout,
            "images": len(self),
            "people": len(self.identities),
            "cameras": len(cameras),
            "distractors": int(self.distractors.sum()),
        }
        if self.tracks is not None:
            summary["tracks"] = count_tracks(self.tracks, self.cameras)
        if self.timestamps is not None:
            summary |= _summarize_time_range(as_timestamps(self.timestamps, len(self)))
        if self.features is not None:
            summary |= {"features": self.features.shape[1], "descriptors": self.descriptors}
        return summary

    def without_bad_images(self) -> tuple["Dataset", dict[str, str]]:
        """Decode every image file and exclude those that fail.

        Returns
        -------
        data : Dataset
            The readable samples. A data set with `features`, or without `paths`, is unchanged.
        errors : dict of str to str
            The error message for each excluded path.

        Raises
        ------
        BadImagesError
            If no image is readable.
        """
        if self.features is not None or self.paths is None:
            return self, {}
        errors = find_bad_images(self.images)
        if len(errors) == len(self):
            raise BadImagesError(errors)
        return self[~np.isin(self.paths, list(errors))], errors


def _summarize_time_range(timestamps: np.ndarray) -> dict[str, str]:
    if np.isnan(timestamps).all():
        return {}
    bounds = {"start": np.nanmin(timestamps), "end": np.nanmax(timestamps)}
    return {name: convert_to_datetime(seconds).isoformat() for name, seconds in bounds.items()}


def make_file_dataset(paths: list[str], layout: str, **columns: Any) -> Dataset:
    """Make a data set of image files. `columns` are other `SAMPLE_COLUMNS`, or None if absent."""
    images = ImageFiles(paths)
    arrays: dict[str, Any] = {"ids": np.full(len(paths), "")}
    for name, values in columns.items():
        if values is not None:
            arrays[name] = SAMPLE_COLUMNS[name](values, len(paths), name)
    return Dataset(**arrays, images=images, paths=images.paths, layout=layout)
