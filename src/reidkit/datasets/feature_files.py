"""Files of feature vectors and their labels: .npz, .mat, and .npy with a manifest."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from reidkit._utils.atomic import write_atomically
from reidkit._utils.npz import read_arrays, write_arrays
from reidkit._utils.progress import log_notice
from reidkit._utils.validation import as_matrix
from reidkit.datasets.dataset import GALLERY, QUERY, TRAIN, Dataset
from reidkit.datasets.images import ImageFiles
from reidkit.datasets.label_text import parse_labels, parse_role, resolve_roles
from reidkit.datasets.manifest import MANIFEST_SUFFIXES, read_feature_manifest
from reidkit.datasets.metadata import SAMPLE_COLUMNS

FEATURE_SUFFIXES = (".npz", ".npy", ".mat")
_ARRAY_PATTERNS = {
    "features": r"f|feats?|features?|embeddings?|x",
    "ids": r"p?ids?|labels?|y",
    "cameras": r"cam(era)?s?(_?ids?)?",
    "tracks": r"tracks?(_?ids?)?",
    "timestamps": r"timestamps?",
    "paths": r"(img_|image_)?paths?",
    "roles": r"roles?|splits?",
}
_ROLE_PREFIXES = {TRAIN: "train_?", QUERY: "query_?|probe_?|q_?", GALLERY: "gallery_?|g_?"}

Arrays = dict[str, np.ndarray]


def _select_arrays(arrays: Arrays, prefix: str) -> Arrays:
    """Return the arrays whose names start with the pattern `prefix`, under their standard names."""
    selected = {}
    for column, pattern in _ARRAY_PATTERNS.items():
        names = [name for name in arrays if re.fullmatch(f"({prefix})({pattern})", name)]
        if len(names) > 1 and column not in names:
            raise ValueError(f"the arrays {names[0]!r} and {names[1]!r} may both be the {column}")
        if names:
            selected[column] = arrays[column if column in names else names[0]]
    return selected


def _convert_columns(arrays: Arrays, unlabelled: bool, is_matlab: bool) -> Arrays:
    features = arrays["features"]
    if is_matlab and features.ndim == 2 and features.shape[1] == np.size(arrays.get("ids", ())):
        features = features if len(features) == features.shape[1] else features.T
    features = as_matrix(features, "features")
    if features.size == 0:
        raise ValueError(f"features must not be empty, got shape {features.shape}")
    if unlabelled or "ids" not in arrays:
        arrays = arrays | {"ids": np.full(len(features), "")}
    columns = {
        name: convert(arrays[name], len(features), name)
        for name, convert in SAMPLE_COLUMNS.items()
        if name in arrays
    }
    for name in columns.keys() & {"ids", "cameras", "tracks"}:
        if columns[name].dtype.kind == "U":
            columns[name] = parse_labels(columns[name].tolist())
    return columns | {"features": features}


def _concatenate_splits(splits: dict[str, Arrays]) -> Arrays:
    (first_role, first), *others = splits.items()
    for role, columns in others:
        if names := first.keys() ^ columns.keys():
            raise ValueError(f"only one of {first_role} and {role} has {min(names)}")
        if first["features"].shape[1] != columns["features"].shape[1]:
            raise ValueError(f"the features of {first_role} and {role} differ in length")
    roles = np.repeat(list(splits), [len(columns["ids"]) for columns in splits.values()])
    merged = {name: np.concatenate([each[name] for each in splits.values()]) for name in first}
    return merged | {"roles": roles}


def _make_dataset(arrays: Arrays, unlabelled: bool, is_matlab: bool = False) -> Dataset:
    arrays = {name.lower(): array for name, array in arrays.items()}
    groups = {"": _select_arrays(arrays, "")}
    if "features" not in groups[""]:
        splits = {role: _select_arrays(arrays, prefix) for role, prefix in _ROLE_PREFIXES.items()}
        groups = {role: split for role, split in splits.items() if "features" in split} or groups
    for role, group in groups.items():
        is_labelled = unlabelled or "ids" in group or "tracks" in group
        if "features" not in group or not is_labelled:
            name = f"{role}_{'ids' if 'features' in group else 'features'}".lstrip("_")
            raise ValueError(f"the array {name!r} is missing; the file contains {list(arrays)}")
    groups = {
        role: _convert_columns(group, unlabelled, is_matlab) for role, group in groups.items()
    }
    columns: dict[str, Any] = groups[""] if "" in groups else _concatenate_splits(groups)
    if "roles" in columns and not ("layout" in arrays or unlabelled):
        columns["roles"] = resolve_roles(list(map(parse_role, columns["roles"].tolist())))
    return Dataset(
        **columns,
        images=ImageFiles(columns["paths"]) if "paths" in columns else None,
        descriptors=str(arrays["descriptors"]) if "descriptors" in arrays else None,
        layout=str(arrays.get("layout", "features")),
    )


def _convert_matlab_array(array: np.ndarray) -> np.ndarray:
    """Unwrap a cell array of scalars or strings, and strip the padding of a character matrix."""
    if array.dtype.kind == "O" and all(np.size(cell) <= 1 for cell in array.flat):
        return np.array([cell.item() if cell.size else None for cell in array.flat], object)
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array


def _read_matlab_arrays(path: Path) -> Arrays:
    from scipy.io import loadmat

    try:
        variables = loadmat(os.fspath(path))
    except NotImplementedError as error:
        raise ValueError("version 7.3 is not supported; save it with -v7") from error
    except Exception as error:  # the parser raises many exception types on corrupt files
        raise ValueError(f"not a .mat file or corrupt ({error})") from error
    return {
        name: _convert_matlab_array(value)
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and not name.startswith("__")
    }


def _find_manifests(path: Path) -> list[Path]:
    """Return the manifests that are named like `path`, or else all those in its directory."""
    siblings = sorted(each for each in path.parent.iterdir() if not each.name.startswith("."))
    manifests = [each for each in siblings if each.suffix.lower() in MANIFEST_SUFFIXES]
    if sum(each.suffix.lower() == ".npy" for each in siblings) == 1 == len(manifests):
        return manifests
    return [each for each in manifests if each.stem == path.stem]


def _read_numpy_arrays(path: Path, unlabelled: bool, encoding: str | None) -> Arrays:
    features = as_matrix(np.lib.format.open_memmap(path, "r"), "features")
    manifests = [each for each in _find_manifests(path) if each.stem == path.stem or not unlabelled]
    if unlabelled and not manifests:
        return {"features": features}
    if len(manifests) != 1:
        raise ValueError(
            f"its labels must be in one manifest beside it, such as {path.stem}.csv, "
            f"found {len(manifests)}; --unlabelled needs none"
        )
    row_count, columns = read_feature_manifest(
        manifests[0], unlabelled=unlabelled, encoding=encoding
    )
    if row_count != len(features):
        raise ValueError(f"it has {len(features)} rows, but {manifests[0].name} has {row_count}")
    log_notice(f"Taking the labels of {path.name!r} from {manifests[0].name!r}")
    return {"ids": np.full(row_count, "")} | columns | {"features": features}


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, TokenError) as error:
        raise ValueError(f"{path} is not an {path.suffix} file or is corrupt") from error
    except ValueError as error:
        hint = "; save ids and paths with dtype=str" if "bject arrays" in str(error) else ""
        raise ValueError(f"{path}: {error}{hint}") from error


def read_features(path: Path, *, unlabelled: bool = False, encoding: str | None = None) -> Dataset:
    with _explain_errors(path):
        if path.suffix.lower() == ".mat":
            return _make_dataset(_read_matlab_arrays(path), unlabelled, is_matlab=True)
        if path.suffix.lower() == ".npy":
            return _make_dataset(_read_numpy_arrays(path, unlabelled, encoding), unlabelled)
        return _make_dataset(read_arrays(path, mapped=True), unlabelled)


def write_features(path: Path, data: Dataset, *, overwrite: bool = False) -> None:
    arrays = {
        name: np.asarray(value)
        for name in ("features", *SAMPLE_COLUMNS, "descriptors", "layout")
        if (value := getattr(data, name)) is not None
    }
    with write_atomically(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
        write_arrays(file, arrays)
