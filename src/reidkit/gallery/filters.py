"""Selection of a snapshot's rows by key, label, camera and time."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reidkit._utils.labels import Label, normalize_label
from reidkit.datasets.files import make_absolute_path
from reidkit.datasets.timestamps import as_timestamp
from reidkit.gallery.encoding import hash_labels
from reidkit.gallery.inputs import as_list
from reidkit.gallery.snapshot import Selection, Snapshot, find_members


def _get_key_aliases(key: Any) -> list[str]:
    """Return the other keys that `key` may mean: a relative path, or another form of its text."""
    forms = [str(key), str(normalize_label(key) or key), unicodedata.normalize("NFD", str(key))]
    aliases = []
    for form in dict.fromkeys(forms):
        aliases.append(form)
        with suppress(RuntimeError, ValueError):  # such as "~name", where there is no such user
            aliases.append(str(make_absolute_path(form)))
    return aliases


def find_key_rows(snapshot: Snapshot, keys: list[Any]) -> np.ndarray:
    """Return the row of each key, or -1. An exact match takes precedence over an alias."""
    stored = snapshot.find_keys(list(map(str, keys)))
    rows = np.array([stored.get(str(key), [-1])[0] for key in keys], np.int64)
    aliases = {index: _get_key_aliases(keys[index]) for index in np.flatnonzero(rows < 0).tolist()}
    if aliases:
        stored = snapshot.find_keys([alias for forms in aliases.values() for alias in forms])
    for index, forms in aliases.items():
        rows[index] = next((stored[alias][0] for alias in forms if alias in stored), -1)
    return rows


def find_unknown_labels(snapshot: Snapshot, column_name: str, labels: list[Label]) -> list[Label]:
    """Return those of `labels` that no entry has in the column "label" or "camera"."""
    column, hashes = snapshot.get_column(column_name), hash_labels(labels)
    present_hashes = column[find_members(column, hashes) & snapshot.is_live]
    is_known = np.isin(hashes, present_hashes) & (hashes != 0)
    return [label for label, known in zip(labels, is_known, strict=True) if not known]


def as_label_list(values: Any) -> list[Label] | None:
    return None if values is None else list(map(normalize_label, as_list(values)))


@dataclass(frozen=True)
class EntryFilter:
    """Conditions that an entry must all meet. None is no condition.

    A None among `labels` or `cameras` selects the entries without one. `since` and `until` are
    inclusive POSIX seconds, and an entry without a timestamp meets neither.
    """

    labels: list[Label] | None = None
    cameras: list[Label] | None = None
    since: float | None = None
    until: float | None = None
    excluded_keys: list[Any] | None = None

    @classmethod
    def from_inputs(
        cls, in_cameras: Any, since: Any, until: Any, exclude_keys: Any, labels: Any = None
    ) -> Self:
        since = None if since is None else as_timestamp(since, "since")
        until = None if until is None else as_timestamp(until, "until")
        if since is not None and until is not None and since > until:
            raise ValueError(f"since must not be later than until, got {since} and {until}")
        excluded_keys = as_list(exclude_keys) or None
        return cls(as_label_list(labels), as_label_list(in_cameras), since, until, excluded_keys)

    def compute_mask(self, snapshot: Snapshot) -> np.ndarray:
        mask = snapshot.is_live.copy()
        for name, values in (("label", self.labels), ("camera", self.cameras)):
            if values is not None:
                mask &= find_members(snapshot.get_column(name), hash_labels(values))
        if self.since is not None:
            mask &= snapshot.get_column("timestamp") >= self.since
        if self.until is not None:
            mask &= snapshot.get_column("timestamp") <= self.until
        if self.excluded_keys is not None:
            rows = find_key_rows(snapshot, self.excluded_keys)
            mask[rows[rows >= 0]] = False
        return mask

    def select_entries(self, snapshot: Snapshot) -> Selection:
        """Return the live rows that meet the conditions."""
        if self == EntryFilter():
            return Selection(snapshot.is_live, snapshot.live_rows)
        if (cached := snapshot.last_selection) is not None and cached[0] == self:
            return cached[1]
        mask = self.compute_mask(snapshot)
        selection = Selection(mask, np.flatnonzero(mask))
        if self.excluded_keys is None:  # a relative path depends on the working directory
            snapshot.last_selection = self, selection
        return selection
