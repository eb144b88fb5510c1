"""Conversion of a data set of images to one of features, in memory or in a file."""

import hashlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidkit._utils.atomic import validate_output_path
from reidkit._utils.chunking import iter_row_chunks, make_batch_slices
from reidkit._utils.memmap import allocate_matrix, map_new_file, release_mapped_pages
from reidkit._utils.progress import log_notice
from reidkit._utils.threads import limit_threads
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.feature_files import read_features, write_features
from reidkit.datasets.files import get_file_signature, make_absolute_path
from reidkit.datasets.samples import as_samples
from reidkit.descriptors.feature_union import SHARD_IMAGES, FeatureExtractor
from reidkit.descriptors.names import (
    DEFAULT_FEATURES,
    find_stored_name,
    get_descriptor_name,
    make_descriptors,
    parse_descriptor_names,
)


def select_features(data: Dataset, features: Any) -> Dataset:
    """Return `data` with only the stored columns of the descriptors or names in `features`.

    Descriptors are matched by name, since LOMO has the same length with and without Retinex.
    """
    if not features or data.features is None:
        return data
    if data.descriptors is None:
        if isinstance(features, str):
            raise ValueError("this data holds your own features, so descriptors can't be chosen")
        return data
    stored_names = data.descriptors.split(",")
    requested_names = [find_stored_name(each, stored_names) for each in make_descriptors(features)]
    if requested_names == stored_names:
        return data
    spans = FeatureExtractor(make_descriptors(stored_names)).spans
    column_indices = np.r_[tuple(spans[stored_names.index(name)] for name in requested_names)]
    selected = allocate_matrix(len(data), len(column_indices))
    for row_slice in iter_row_chunks(data.features):
        selected[row_slice] = data.features[row_slice].take(column_indices, axis=1)
        release_mapped_pages(selected)
    return replace(data, features=selected, descriptors=",".join(requested_names))


def extract_features(
    data: Dataset,
    features: str | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    n_jobs: int | None = None,
) -> Dataset:
    """Compute the raw descriptors of a data set.

    Parameters
    ----------
    data : Dataset
        Images, or stored descriptors to select from.
    features : str, default=None
        Comma-separated descriptor names. None is the default of `ReIdentifier`.
    path : str or path-like, default=None
        An .npz file to write, which `load_dataset` opens. After an interruption, the same call
        resumes. None keeps the descriptors in memory.
    overwrite : bool, default=False
        Whether to replace an existing file.
    n_jobs : int, default=None
        The number of threads. None uses all cores available to the process.

    Returns
    -------
    data : Dataset
        A copy whose `features` has shape (n_images, n_features).
    """
    output_path = None if path is None else make_absolute_path(path)
    if output_path is not None:
        if output_path.suffix.lower() != ".npz":
            raise ValueError(f"path must end in .npz, got {output_path.name}")
        validate_output_path(output_path, overwrite)
    with limit_threads(n_jobs):
        names = ",".join(parse_descriptor_names(features or DEFAULT_FEATURES))
        if data.features is not None:
            data = select_features(data, features)
        else:
            descriptors = make_descriptors(names)
            extractor = FeatureExtractor(descriptors)
            names = ",".join(map(get_descriptor_name, descriptors))  # with the weights' digests
            if output_path is None or data.paths is None:
                raw_features = extractor.extract(as_samples(data.images))
            else:
                raw_features = _extract_resumably(extractor, data.paths, names, output_path)
            data = replace(data, features=raw_features, descriptors=names)
        if output_path is None:
            return data
        write_features(output_path, data, overwrite=overwrite)
        shutil.rmtree(_get_checkpoint_directory(output_path), ignore_errors=True)
        return read_features(output_path)


def _get_checkpoint_directory(output_path: Path) -> Path:
    return output_path.with_name(f".{output_path.name}.partial")


def _extract_resumably(
    extractor: FeatureExtractor, paths: np.ndarray, names: str, output_path: Path
) -> np.ndarray:
    """Extract the shards that have no marker file yet. Its name hashes the shard's inputs."""
    directory = _get_checkpoint_directory(output_path)

    def get_marker_path(shard: slice) -> Path:
        signatures = [(path, get_file_signature(path)) for path in paths[shard].tolist()]
        digest = hashlib.sha256(repr((names, shard.start, signatures)).encode())
        return directory / f"{digest.hexdigest()}.done"

    directory.mkdir(mode=0o700, exist_ok=True)
    shards = make_batch_slices(len(paths), SHARD_IMAGES)
    markers = {shard.start: get_marker_path(shard) for shard in shards}
    for stale_marker in set(directory.glob("*.done")) - set(markers.values()):
        stale_marker.unlink()
    (directory / "features").touch()
    with (directory / "features").open("r+b") as file:
        out = map_new_file(file, (len(paths), extractor.n_features), np.float32)
    pending_shards = [shard for shard in shards if not markers[shard.start].exists()]
    if done_count := len(paths) - sum(shard.stop - shard.start for shard in pending_shards):
        log_notice(f"Resuming: {done_count:,} of {len(paths):,} images are already extracted")
    for shard in extractor.extract_shards(as_samples(paths), pending_shards, out):
        out.flush()
        markers[shard.start].touch()
    return out
