"""Data sets whose labels are fields of each image's path."""

from pathlib import Path

import numpy as np

from reidkit.datasets.dataset import GALLERY, QUERY, TEST, Dataset, make_file_dataset
from reidkit.datasets.files import RelativePaths, join_paths
from reidkit.datasets.label_text import parse_labels, parse_role, resolve_roles
from reidkit.datasets.layout_detection import find_cameras
from reidkit.datasets.patterns import UNLABELLED, LayoutPattern


def _separate_training_ids(ids: np.ndarray, roles: list[str]) -> np.ndarray:
    """Prefix the training ids if the training and test sets are numbered independently."""
    is_test = np.isin(roles, [TEST, QUERY, GALLERY])
    is_numbered = np.strings.isdecimal(ids)
    if not np.isin(ids[is_numbered & ~is_test], ids[is_test]).any():
        return ids
    return np.where(is_numbered & ~is_test, np.strings.add("train/", ids), ids)


def read_directory_layout(root: Path, files: RelativePaths, layout: str) -> Dataset:
    paths = join_paths(root, files)
    if layout == UNLABELLED:
        return make_file_dataset(paths, layout, cameras=find_cameras(files))
    fields = LayoutPattern(layout).parse_paths(files)
    ids, cameras, tracks = (
        parse_labels(fields[name]) if name in fields else None for name in ("id", "camera", "track")
    )
    roles = list(map(parse_role, fields.get("split", [])))
    return make_file_dataset(
        paths,
        layout,
        ids=_separate_training_ids(ids, roles) if roles and ids is not None else ids,
        cameras=cameras,
        tracks=None if tracks is None else np.where(tracks == "-1", "", tracks),
        timestamps=fields.get("timestamp") or list(map(float, fields.get("frame", []))) or None,
        roles=resolve_roles(roles),
    )
