"""Partitioning of a data set into training, query and gallery samples."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reidkit._utils.labels import encode_labels, get_known_cameras, normalize_label
from reidkit.datasets.dataset import GALLERY, QUERY, TEST, TRAIN, Dataset
from reidkit.datasets.public_layouts import PRID_MULTI_SHOT

_MULTI_SHOT_LAYOUTS = ("CUHK01", PRID_MULTI_SHOT)
DEFAULT_TRIAL_COUNT = 10


@dataclass(frozen=True, eq=False)
class Split:
    """The sample indices of one trial. Each parameter is also an attribute.

    Parameters
    ----------
    train : ndarray of int of shape (n_train,)
        Indices of the training samples in the data set.
    query : ndarray of int of shape (n_queries,)
        Indices of the query samples.
    gallery : ndarray of int of shape (n_gallery,)
        Indices of the gallery samples.
    exclude_self : bool, default=False
        Whether `gallery` is `query` followed by the distractors, so that each query must be
        excluded from its own ranking.
    multi_shot : bool, default=False
        Whether the distance between two identities is the sum over their image pairs.
    """

    train: np.ndarray
    query: np.ndarray
    gallery: np.ndarray
    exclude_self: bool = False
    multi_shot: bool = False


def read_splits(path: str | os.PathLike[str]) -> list[list[Any]]:
    """Read each trial's training ids from JSON: {"trials": [{"train": [1, 9, ...]}, ...]}."""
    try:
        trials = [trial["train"] for trial in json.loads(Path(path).read_bytes())["trials"]]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    except (KeyError, TypeError):
        trials = []
    if not trials or not all(isinstance(train_ids, list) for train_ids in trials):
        raise ValueError(f'{path} must have the form {{"trials": [{{"train": [ids]}}, ...]}}')
    return trials


def _resolve_ids(requested_ids: Any, identities: np.ndarray) -> np.ndarray:
    """Map `requested_ids` to values of `identities`. 7 matches "007" if that is unambiguous."""
    ids_by_name = {str(identity): identity for identity in identities.tolist()}
    ids_by_number: dict[str, list[Any]] = {}
    for name, identity in ids_by_name.items():
        if name.isdecimal():
            ids_by_number.setdefault(name.lstrip("0"), []).append(identity)
    resolved_ids = []
    for requested_id in requested_ids:
        is_scalar = not isinstance(requested_id, bool | dict | list)
        if (label := normalize_label(requested_id) if is_scalar else None) is None:
            raise ValueError(f"the ids in splits must be integers or strings, got {requested_id!r}")
        name = str(label)
        matches = (
            [ids_by_name[name]] if name in ids_by_name else ids_by_number.get(name.lstrip("0"), [])
        )
        if len(matches) != 1:
            raise ValueError(f"splits contains the id {name}, which is not in the data set")
        resolved_ids += matches
    return np.unique(np.array(resolved_ids, identities.dtype))


def _sample_identities(
    identities: np.ndarray, train_size: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Draw `train_size` identities without replacement, or return all of them if it is None."""
    if train_size is None:
        return identities
    if not 2 <= train_size <= len(identities):
        raise ValueError(
            f"train_size must be between 2 and {len(identities)} "
            f"(the number of available identities), got {train_size}"
        )
    return rng.permutation(identities)[:train_size]


def _divide_test_samples(
    data: Dataset,
    train_indices: np.ndarray,
    test_indices: np.ndarray,
    extra_indices: np.ndarray,
    gallery: str,
    rng: np.random.Generator,
) -> Split:
    """Divide `test_indices` into queries and a gallery, which also gets `extra_indices`."""
    if gallery == "all":
        gallery_indices = np.append(test_indices, extra_indices)
        return Split(train_indices, test_indices, gallery_indices, exclude_self=True)
    shuffled_indices = rng.permutation(test_indices)
    _, first_occurrences = np.unique(encode_labels(data.ids[shuffled_indices]), return_index=True)
    gallery_indices = np.sort(shuffled_indices[first_occurrences])
    query_indices = np.setdiff1d(test_indices, gallery_indices)
    return Split(train_indices, query_indices, np.append(gallery_indices, extra_indices))


def _make_split(
    data: Dataset, train_ids: np.ndarray, gallery: str, rng: np.random.Generator
) -> Split:
    train_mask, distractors = np.isin(data.ids, train_ids), data.distractors
    train_indices = np.flatnonzero(train_mask)
    test_indices = np.flatnonzero(~train_mask & ~distractors)
    if len(test_indices) == 0:
        raise ValueError(
            f"the test set is empty: all {len(train_ids)} identities are in the training set"
        )
    if data.roles is None or QUERY not in data.roles or gallery == "all":
        distractor_indices = np.flatnonzero(distractors)
        return _divide_test_samples(
            data, train_indices, test_indices, distractor_indices, gallery, rng
        )
    query_indices = test_indices[data.roles[test_indices] == QUERY]
    gallery_indices = np.flatnonzero(~train_mask & (data.roles == GALLERY))
    multi_shot = data.layout in _MULTI_SHOT_LAYOUTS
    return Split(train_indices, query_indices, gallery_indices, multi_shot=multi_shot)


def _make_predefined_split(
    data: Dataset, train_size: int | None, gallery: str, rng: np.random.Generator
) -> Split:
    """Return the split that `data.roles` defines, with `train_size` training identities."""
    train_mask = data.roles == TRAIN
    available_ids = np.unique(data.ids[train_mask & ~data.distractors])
    train_ids = _sample_identities(available_ids, train_size, rng)
    train_indices = np.flatnonzero(np.isin(data.ids, train_ids) & train_mask)
    query_indices, gallery_indices = (
        np.flatnonzero(data.roles == role) for role in (QUERY, GALLERY)
    )
    if len(query_indices):
        return Split(train_indices, query_indices, gallery_indices)
    test_mask = data.roles == TEST
    if not (test_mask & ~data.distractors).any():
        raise ValueError('the split has no queries: no identity has the role "query" or "test"')
    extra_indices = np.append(gallery_indices, np.flatnonzero(test_mask & data.distractors))
    test_indices = np.flatnonzero(test_mask & ~data.distractors)
    return _divide_test_samples(data, train_indices, test_indices, extra_indices, gallery, rng)


def _validate_split(data: Dataset, split: Split) -> Split:
    """Refuse a split whose scores would be the same, or perfect, for any model."""
    identity_count = len(np.unique(encode_labels(data.ids[split.gallery])))
    if identity_count < 2:
        raise ValueError(
            f"the gallery must contain at least 2 identities, got {identity_count}; "
            "with fewer, every ranking is correct"
        )
    if data.paths is None or data.roles is None:
        return split
    has_cameras = get_known_cameras(data.cameras, len(data)) is not None
    overlaps = {"training and test sets": (split.train, np.append(split.query, split.gallery))}
    if not (split.exclude_self or has_cameras):  # cameras exclude a query's own image
        overlaps["queries and the gallery"] = split.query, split.gallery
    for name, (first, second) in overlaps.items():
        shared_paths = set(data.paths[first].tolist()) & set(data.paths[second].tolist())
        # A relative path in a feature file may be only the name of the image.
        if shared_paths := {path for path in shared_paths if Path(path).is_absolute()}:
            raise ValueError(f"{min(shared_paths)} is in both the {name}")
    return split


def make_splits(
    data: Dataset,
    *,
    splits: Any = None,
    trials: int | None = None,
    train_size: int | None = None,
    gallery: str = "single",
    random_state: int | None = 0,
) -> list[Split]:
    """Make the training, query and gallery indices for each trial of a data set's protocol.

    Parameters
    ----------
    data : Dataset
        The data set, with at least 3 identities.
    splits : str, path-like or list of array-like of shape (n_train_identities,), default=None
        A JSON split file, or the training ids of each trial. None uses the data set's predefined
        split if it has one (Market-1501), and random splits otherwise.
    trials : int, default=None
        Number of trials. None means 10 random splits, or all those in `splits`. A predefined
        split is always a single trial.
    train_size : int, default=None
        Number of training identities. Given and predefined splits are randomly subsampled to this
        size. None leaves them complete, and uses half of the identities in random splits.
    gallery : {"single", "all"}, default="single"
        "single" puts one random image of each test identity in the gallery, unless `data.roles`
        defines the gallery. "all" ranks each test image against all the others. A predefined
        split that has queries ignores this parameter.
    random_state : int or None, default=0
        Seed for sampling the training identities and the gallery images.

    Returns
    -------
    splits : list of Split
        One split per trial.
    """
    if gallery not in ("single", "all"):
        raise ValueError(f"gallery must be 'single' or 'all', got {gallery!r}")
    if trials is not None and trials < 1:
        raise ValueError(f"trials must be at least 1, got {trials}")
    rng, identities = np.random.default_rng(random_state), data.identities
    if len(identities) < 3:
        raise ValueError(f"data must contain at least 3 identities, got {len(identities)}")

    if splits is None and data.roles is not None and {TRAIN} < set(data.roles.tolist()):
        return [_validate_split(data, _make_predefined_split(data, train_size, gallery, rng))]

    if splits is None:
        ids_per_trial = [identities] * (trials or DEFAULT_TRIAL_COUNT)
        train_size = max(len(identities) // 2, 2) if train_size is None else train_size
    else:
        given_ids = read_splits(splits) if isinstance(splits, str | os.PathLike) else list(splits)
        if (trials or 0) > len(given_ids):
            raise ValueError(
                f"trials must be at most {len(given_ids)} (the length of splits), got {trials}"
            )
        ids_per_trial = [_resolve_ids(ids, identities) for ids in given_ids[:trials]]
    return [
        _validate_split(
            data, _make_split(data, _sample_identities(ids, train_size, rng), gallery, rng)
        )
        for ids in ids_per_trial
    ]
