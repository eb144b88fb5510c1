"""Public data sets with two camera views, detected from their directory and file names."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reidkit.datasets.dataset import GALLERY, QUERY, Dataset, make_file_dataset
from reidkit.datasets.files import RelativePaths, join_paths
from reidkit.datasets.tracks import select_track_samples

PRID_MULTI_SHOT = "PRID2011 multi-shot"
_PRID_SHARED_IDENTITIES = 200  # higher numbers are different people in the two cameras
_PRID_PATTERN = re.compile(r"cam_([ab])/person_([0-9]{4})(/[0-9]+)?\.\w+")
_VIEW_ROLES = {"cam_a": QUERY, "cam_b": GALLERY}


@dataclass(frozen=True)
class _Layout:
    name: str
    roles: dict[str, str]  # by directory name
    filename_pattern: str
    has_distractors: bool = False  # distractors have id 0
    has_masks: bool = False  # segmentation masks share the image directories


_LAYOUTS = [
    _Layout("VIPeR", _VIEW_ROLES, r"(?P<id>\d{3})_\d+\.\w+"),
    _Layout("PRID450S", _VIEW_ROLES, r"img_(?P<id>\d{4})\.png", has_masks=True),
    _Layout(
        "GRID", {"probe": QUERY, "gallery": GALLERY}, r"(?P<id>\d{4})_\d.*", has_distractors=True
    ),
    _Layout("CUHK01", {"campus": QUERY}, r"(?P<id>\d{4})00(?P<shot>[1-4])\.\w+"),
]


def make_distractor_ids(count: int) -> np.ndarray:
    """Return distinct negative ids. They include -1 only among others, since alone it is junk."""
    return -np.arange(1, count + 1) - (count == 1)


def _read_layout(layout: _Layout, root: Path, files: RelativePaths) -> Dataset | None:
    entries, directories = [], set()
    for parts in files:
        directory = (parts[-2] if len(parts) > 1 else root.name).lower()
        if directory not in layout.roles:
            continue
        match = re.fullmatch(layout.filename_pattern, parts[-1].lower())
        if match is None:
            if layout.has_masks:
                continue
            return None
        directories.add(parts[:-1])
        camera, role = directory, layout.roles[directory]
        if shot := match.groupdict().get("shot"):
            camera, role = ("a", QUERY) if int(shot) <= 2 else ("b", GALLERY)
        entries.append((parts, int(match["id"]), camera, role))
    if len(directories) != len(layout.roles):
        return None
    matched_files, numeric_ids, cameras, roles = map(list, zip(*entries, strict=True))
    # A directory beside the views, such as a third camera or a training set, rules the layout out.
    parents = {directory[:-1] for directory in directories}
    if len(layout.roles) > 1 and any(
        parts[:-2] in parents
        and parts[:-1] not in directories
        and re.fullmatch(layout.filename_pattern, parts[-1].lower())
        for parts in files
    ):
        return None
    ids = np.array(numeric_ids)
    if layout.has_distractors:
        ids[ids == 0] = make_distractor_ids((ids == 0).sum())
    paths = join_paths(root, matched_files)
    return make_file_dataset(paths, layout.name, ids=ids, cameras=cameras, roles=roles)


def _read_prid2011(
    root: Path, files: RelativePaths, max_track_samples: int | None
) -> Dataset | None:
    entries, directories = [], set()
    for parts in files:
        depth = 2 if parts[-1].lower().startswith("person_") else 3
        if (match := _PRID_PATTERN.fullmatch("/".join(parts[-depth:]).lower())) is None:
            return None
        directories.add(parts[:-depth])
        entries.append((f"cam_{match[1]}", int(match[2]), bool(match[3])))
    if len(directories) > 1:
        choices = " or ".join(join_paths(root, sorted(directories)[:2]))
        raise ValueError(f"{root} holds several versions of PRID2011; pass {choices}")
    cameras, numbers, is_multi_shot = map(np.array, zip(*entries, strict=True))
    is_query = cameras == "cam_a"
    data = make_file_dataset(
        join_paths(root, files),
        PRID_MULTI_SHOT if is_multi_shot.any() else "PRID2011",
        ids=np.where(numbers <= _PRID_SHARED_IDENTITIES, numbers, -numbers - 10_000 * is_query),
        cameras=cameras,
        roles=np.where(is_query, QUERY, GALLERY),
        tracks=numbers if is_multi_shot.any() else None,
    )
    return data[select_track_samples(numbers, cameras, max_track_samples or len(data))]


def read_public_layout(
    root: Path, files: RelativePaths, max_track_samples: int | None
) -> Dataset | None:
    datasets = (_read_layout(layout, root, files) for layout in _LAYOUTS)
    return next(filter(None, datasets), None) or _read_prid2011(root, files, max_track_samples)
