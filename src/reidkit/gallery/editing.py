"""Removing and relabelling entries."""

import math
from typing import Any

import numpy as np

from reidkit._utils.labels import Label
from reidkit.datasets.timestamps import as_timestamp
from reidkit.gallery.filters import EntryFilter, as_label_list, find_key_rows, find_unknown_labels
from reidkit.gallery.inputs import as_list, broadcast_labels
from reidkit.gallery.snapshot import Snapshot
from reidkit.gallery.store import Store
from reidkit.gallery.writing import commit_changes


def remove_entries(
    store: Store, keys: Any, labels: Any, cameras: Any, before: Any, *, strict: bool
) -> int:
    """Erase the entries that `Gallery.remove` selects, and return their number."""
    if keys is None and labels is None and cameras is None and before is None:
        raise ValueError("specify which entries to remove, by keys, labels, cameras or before")
    key_list, label_list, camera_list = as_list(keys), as_label_list(labels), as_label_list(cameras)
    until = None if before is None else math.nextafter(as_timestamp(before, "before"), -math.inf)
    with store.write() as (directory, snapshot):
        key_rows = find_key_rows(snapshot, key_list) if key_list else np.empty(0, int)
        if strict:
            unknown_values = {"key": _get_unknown_keys(key_list, key_rows)}
            for name, values in (("label", label_list), ("camera", camera_list)):
                unknown_values[name] = find_unknown_labels(snapshot, name, values or [])
            _refuse_unknown_values(unknown_values, "removed")
        mask = EntryFilter(cameras=_drop_missing(camera_list), until=until).compute_mask(snapshot)
        if keys is not None or labels is not None:
            mask &= _select_named_rows(snapshot, key_rows, _drop_missing(label_list))
        if len(rows := np.flatnonzero(mask)):
            commit_changes(directory, snapshot.manifest, removed_rows=rows)
    return len(rows)


def relabel_entries(store: Store, keys: Any, labels: Any) -> None:
    """Set the label of each key. The last label of a repeated key wins."""
    key_list = as_list(keys)
    label_list = broadcast_labels(labels, len(key_list), "labels")
    with store.write() as (directory, snapshot):
        key_rows = find_key_rows(snapshot, key_list)
        _refuse_unknown_values({"key": _get_unknown_keys(key_list, key_rows)}, "relabelled")
        records = dict(zip(key_rows.tolist(), snapshot.read_records(key_rows), strict=True))
        changed_records = {
            row: records[row]._replace(label=label)
            for row, label in dict(zip(key_rows.tolist(), label_list, strict=True)).items()
            if label != records[row].label
        }
        if changed_records:
            rows = np.array(list(changed_records))
            copies = snapshot.copy_rows(rows, list(changed_records.values()))
            commit_changes(directory, snapshot.manifest, copies, rows)


def _select_named_rows(
    snapshot: Snapshot, key_rows: np.ndarray, labels: list[Label] | None
) -> np.ndarray:
    mask = EntryFilter(labels).compute_mask(snapshot) if labels else np.zeros_like(snapshot.is_live)
    mask[key_rows[key_rows >= 0]] = True
    return mask


def _drop_missing(labels: list[Label] | None) -> list[Label] | None:
    """A gap in a list of labels to erase must not select all entries that have no label."""
    return None if labels is None else [label for label in labels if label is not None]


def _get_unknown_keys(keys: list[Any], key_rows: np.ndarray) -> list[Any]:
    return [keys[index] for index in np.flatnonzero(key_rows < 0)]


def _refuse_unknown_values(values_by_field: dict[str, list[Any]], action: str) -> None:
    descriptions = [
        f"the {name} {', '.join(map(str, values))}"
        for name, values in values_by_field.items()
        if values
    ]
    if descriptions:
        raise ValueError(
            f"the gallery has no entry with {' or '.join(descriptions)}; nothing was {action}"
        )
