"""Trees whose file names state the identity and the camera, as in Market-1501 and MSMT17."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from reidkit.datasets.dataset import GALLERY, QUERY, TEST, TRAIN, Dataset, make_file_dataset
from reidkit.datasets.files import RelativePaths, is_file, join_paths, read_text
from reidkit.datasets.label_text import resolve_roles
from reidkit.datasets.layout_evidence import are_camera_names, is_time_name
from reidkit.datasets.public_layouts import make_distractor_ids

# 0001_c1s1_001051_00.jpg, 0001_c2_f0046182.jpg, 0001_c1_1.png and 0001C1T0001F001.jpg
_MARKET_PATTERN = re.compile(
    r"(?i)(?P<id>0*-0*1|[0-9]{1,15})_?c(?P<camera>[0-9]{1,4})(?:(?P<sequence>[st])[0-9]|f[0-9]|[_.])"
)
_MSMT_PATTERN = re.compile(  # 0000_000_01_0303morning_0015_0.jpg
    r"(?P<id>[0-9]{4})_[0-9]{3}_0?(?P<camera>[0-9]{1,2})_[0-9]{4}(?:morning|noon|afternoon)_"
)
# For each role, the alternative sets of directories in order of preference.
_DIRECTORY_CHOICES = {
    TRAIN: "bounding_box_train train_all train+val image_train bbox_train mask_train_v2",
    QUERY: "query probe image_query",
    GALLERY: "bounding_box_test gallery",
    TEST: "test image_test bbox_test mask_test_v2",
}
_SPLIT_DIRECTORIES = frozenset(re.findall(r"\w+", " ".join(_DIRECTORY_CHOICES.values())))
_TRAINING_DIRECTORIES = frozenset(re.findall(r"\w+", _DIRECTORY_CHOICES[TRAIN]))
_MSMT_LISTS = {"train": TRAIN, "val": TRAIN, "query": QUERY, "gallery": GALLERY}

_Tree = dict[str, RelativePaths]  # files by the name of their split's directory, or by their role


def _match_name(name: str) -> re.Match[str] | None:
    return _MARKET_PATTERN.match(name) or _MSMT_PATTERN.match(name)


def _parse_id(match: re.Match[str]) -> int:
    return -1 if "-" in match["id"] else int(match["id"])


def find_list_directory(list_path: Path) -> Path | None:
    """Return the directory that the paths in an MSMT17 list file are relative to."""
    if (role := _MSMT_LISTS.get(list_path.stem.removeprefix("list_"))) is None:
        return None
    split = "train" if role == TRAIN else "test"
    candidates = (list_path.with_name(name) for name in (split, f"mask_{split}_v2"))
    return next((directory for directory in candidates if directory.is_dir()), None)


def parse_cameras(file_names: list[str]) -> list[str] | None:
    """Return the cameras if every name has the form of Market-1501 or MSMT17."""
    cameras = [match["camera"] for match in map(_match_name, file_names) if match]
    return cameras if len(cameras) == len(file_names) else None


def _assign_roles(tree: _Tree) -> _Tree:
    files_by_role = {}
    for role, choices in _DIRECTORY_CHOICES.items():
        directory_sets = (choice.split("+") for choice in choices.split())
        if names := next((names for names in directory_sets if names[0] in tree), None):
            files_by_role[role] = [parts for name in names for parts in tree.get(name, [])]
    if GALLERY in files_by_role:
        files_by_role.pop(TEST, None)
    return files_by_role


def _find_split_tree(root: Path, files: RelativePaths) -> tuple[tuple[str, ...], _Tree] | None:
    """Return the outermost directory that has several splits, and its files by role."""
    trees: dict[tuple[str, ...], _Tree] = defaultdict(lambda: defaultdict(list))
    for parts in files:
        for level in reversed(range(len(parts) - 1)):
            if (name := parts[level].lower()) in _SPLIT_DIRECTORIES:
                trees[parts[:level]][name].append(parts)
                break
    candidates = {
        prefix: files_by_role
        for prefix, tree in trees.items()
        if len(files_by_role := _assign_roles(tree)) > 1
        and all(any(_match_name(each[-1]) for each in split) for split in files_by_role.values())
    }
    if not candidates:
        return None
    outermost = min(candidates, key=len)
    if others := [prefix for prefix in candidates if prefix[: len(outermost)] != outermost]:
        choices = " or ".join(join_paths(root, [outermost, *others[:2]]))
        raise ValueError(f"{root} holds several data sets; pass {choices}")
    return outermost, candidates[outermost]


def _apply_msmt_lists(directory: Path, files_by_role: _Tree) -> _Tree:
    """Replace the roles by those of the list files, if there are any."""
    list_paths = {directory / f"list_{name}.txt": role for name, role in _MSMT_LISTS.items()}
    if TEST not in files_by_role or not is_file(directory / "list_query.txt"):
        return files_by_role
    files_by_name = {
        (role == TRAIN, parts[-1]): parts
        for role, split in files_by_role.items()
        for parts in split
    }
    listed_files: _Tree = defaultdict(list)
    for list_path, role in list_paths.items():
        if list_path.name == "list_val.txt" and not is_file(list_path):
            continue
        try:
            for line_number, line in enumerate(read_text(list_path).splitlines(), 1):
                for listed_path in line.replace("\\", "/").split()[:1]:
                    name = listed_path.rpartition("/")[2]
                    if (parts := files_by_name.get((role == TRAIN, name))) is None:
                        raise ValueError(f"line {line_number} lists a missing image, {listed_path}")
                    listed_files[role].append(parts)
        except (ValueError, FileNotFoundError) as error:
            raise ValueError(f"{list_path}: {error}") from error
    return listed_files


def _read_split_tree(root: Path, prefix: tuple[str, ...], files_by_role: _Tree) -> Dataset:
    directory = root.joinpath(*prefix)
    files_by_role = _apply_msmt_lists(directory, files_by_role)
    entries = []
    assignments = [(parts, role) for role, files in files_by_role.items() for parts in files]
    for parts, role in sorted(assignments):
        if (match := _match_name(parts[-1])) is None:
            raise ValueError(
                f"{root.joinpath(*parts)} is not named like the other images, "
                "with an identity and a camera; remove it, or specify --layout"
            )
        if (identity := _parse_id(match)) != -1:
            entries.append((parts, identity, match["camera"], role, match.re is _MSMT_PATTERN))
    if not entries:
        raise ValueError(f"every image in {directory} has the junk id -1")
    files, numeric_ids, cameras, roles, is_msmt = map(list, zip(*entries, strict=True))
    ids, is_training = np.array(numeric_ids), np.array(roles) == TRAIN
    has_zero_queries = (ids[np.array(roles) == QUERY] == 0).any()
    if not has_zero_queries and (QUERY in roles or _has_sequence_field(files[0][-1])):
        is_distractor = (ids == 0) & ~is_training
        ids[is_distractor] = make_distractor_ids(is_distractor.sum())
    if np.isin(ids[is_training], ids[~is_training]).any():  # both are numbered from the start
        ids[is_training] += 10 ** len(str(ids.max()))
    layout = "Market-1501"
    if all(is_msmt) or directory.name.lower() in ("detected", "labeled"):
        layout = "MSMT17" if all(is_msmt) else "CUHK03-NP"
    paths = join_paths(root, files)
    return make_file_dataset(paths, layout, ids=ids, cameras=cameras, roles=resolve_roles(roles))


def _has_sequence_field(name: str) -> bool:
    """The names of Market-1501 and MARS have one, and only those sets use id 0 for distractors."""
    return bool((match := _MARKET_PATTERN.match(name)) and match["sequence"])


def _read_single_split(root: Path, files: RelativePaths) -> Dataset | None:
    """Read one split, whose directories may repeat the identities or the cameras of the names."""
    ids, cameras, split_directories = [], [], set()
    for parts in files:
        if (match := _match_name(parts[-1])) is None or is_time_name(match["id"]):
            return None
        ids.append("-1" if _parse_id(match) == -1 else match["id"])
        cameras.append(match["camera"])
        directories = parts[:-1]
        for level in range(max(len(parts) - 3, 0), len(parts) - 1):
            if parts[level].lstrip("0") == match["id"].lstrip("0") or (
                are_camera_names([parts[level]]) and parts[level].endswith(match["camera"])
            ):
                directories = parts[:level]
                break
        split_directories.add(directories)
    if len(split_directories) > 1:
        return None
    is_training = (root.name, *split_directories.pop())[-1].lower() in _TRAINING_DIRECTORIES
    if _has_sequence_field(files[0][-1]) and not is_training:
        ids = [identity if identity.strip("0") else "" for identity in ids]
    layout = "MSMT17 names" if _MSMT_PATTERN.match(files[0][-1]) else "Market-1501 names"
    return make_file_dataset(join_paths(root, files), layout, ids=ids, cameras=cameras)


def read_market_layout(root: Path, files: RelativePaths) -> Dataset | None:
    if split_tree := _find_split_tree(root, files):
        return _read_split_tree(root, *split_tree)
    return _read_single_split(root, files)
