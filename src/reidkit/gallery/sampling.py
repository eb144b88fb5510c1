"""A sample of a gallery's identities that depends only on its current entries.

An entry's group is its label, else its track, else its embedding. The sample has the groups with
the lowest hashes, so an addition updates it without a scan, and its largest hash estimates the
number of groups.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from reidkit._utils.caching import cached_property
from reidkit._utils.chunking import make_batch_slices
from reidkit.gallery.schema import Manifest
from reidkit.gallery.snapshot import Selection, Snapshot
from reidkit.gallery.training_site import explain_site_mismatch
from reidkit.models.adapter import ModelAdapter
from reidkit.ranking.cohort import MAX_GROUPS, Cohort, EntryCodes, rank_entries, select_cohort
from reidkit.ranking.score_model import ScoreModel

_MAX_GROUP_SIZE = 128  # in distinct embeddings
_SCAN_BATCH_ROWS = 1 << 15
_MIN_SAMPLED_GROUPS = 16  # of a filter's rows; with fewer, those rows are sampled anew
_MIN_SAMPLED_GROUP_SIZE = 4  # the same, on average, if the sample omits entries of its groups
_MIN_HASH, _MAX_HASH = 2**63, 2**64 - 1  # the range of `hash_labels`
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # spreads 32 bits over 64


def read_codes(snapshot: Snapshot, rows: np.ndarray, max_group: int = _MAX_HASH) -> EntryCodes:
    """Describe `rows`, of any shape. The digest of a group above `max_group` may be omitted."""
    fields = snapshot.read_fields(rows.ravel()).reshape(rows.shape)
    is_labelled = fields["label"] != 0
    groups = np.where(is_labelled, fields["label"], fields["track"])
    digests, needs_digest = np.zeros(rows.shape, np.uint64), groups <= max_group
    digests[needs_digest] = snapshot.rows.read_digests(rows[needs_digest])
    groups = np.where(groups, groups, digests * _HASH_MULTIPLIER | np.uint64(_MIN_HASH))
    return EntryCodes(groups, is_labelled, fields["camera"], digests)


class GroupCounts(NamedTuple):
    sizes: np.ndarray  # the number of distinct embeddings in each sampled group
    total: float  # of groups, sampled or not
    max_copies: int  # of one embedding in one sampled group


class CohortModel(NamedTuple):
    rows: np.ndarray
    cohort: Cohort
    score_model: ScoreModel | None


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """Ascending rows, with the ranks of `rank_entries`."""

    rows: np.ndarray
    codes: EntryCodes
    group_ranks: np.ndarray
    digest_ranks: np.ndarray

    @classmethod
    def from_codes(cls, rows: np.ndarray, codes: EntryCodes) -> Self:
        order, *sorted_ranks = rank_entries(codes)
        ranks = np.empty((2, len(rows)), np.int64)
        ranks[:, order] = sorted_ranks
        return cls(rows, codes, *ranks)

    def __getitem__(self, mask: np.ndarray) -> Self:
        return type(self)(
            self.rows[mask], self.codes[mask], self.group_ranks[mask], self.digest_ranks[mask]
        )

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique(self.codes.groups)

    @cached_property
    def _group_sizes(self) -> np.ndarray:
        sizes = np.zeros(self.group_ranks.max() + 1, np.int64)
        np.maximum.at(sizes, self.group_ranks, self.digest_ranks + 1)
        return sizes

    @cached_property
    def _group_starts(self) -> np.ndarray:
        return self._group_sizes.cumsum() - self._group_sizes

    @cached_property
    def _entry_indices(self) -> np.ndarray:
        return self._group_starts[self.group_ranks] + self.digest_ranks

    def count_groups(self, mask: np.ndarray | slice = slice(None)) -> GroupCounts:
        """Count the groups of the rows in `mask`."""
        copy_counts = np.bincount(self._entry_indices[mask], minlength=self._group_sizes.sum())
        sizes = np.add.reduceat(copy_counts > 0, self._group_starts, dtype=np.int64)
        return GroupCounts(sizes[sizes > 0], int(np.count_nonzero(sizes)), int(copy_counts.max()))


@dataclass(frozen=True, eq=False)
class EntrySample:
    """The live rows of the lowest groups, in the snapshot of `manifest`."""

    manifest: Manifest
    members: GroupedRows
    counts: GroupCounts
    model: CohortModel

    def count_groups(self, snapshot: Snapshot, selection: Selection) -> GroupCounts:
        """Count or estimate the groups of `selection`, which is not empty."""
        rows = selection.rows
        if len(rows) == snapshot.manifest.entry_count:
            return self.counts
        counts = self.members.count_groups(selection.mask[self.members.rows])
        sampled_share = len(self.counts.sizes) / self.counts.total
        has_enough_groups = sampled_share == 1 or counts.total >= _MIN_SAMPLED_GROUPS
        has_enough_entries = (
            self.counts.sizes.max() < _MAX_GROUP_SIZE
            or counts.sizes.sum() > _MIN_SAMPLED_GROUP_SIZE * counts.total
        )
        if has_enough_groups and has_enough_entries:
            return counts._replace(total=counts.total / sampled_share)
        return _estimate_all_groups(_sample_rows(snapshot, rows))


def load_sample(snapshot: Snapshot, adapter: ModelAdapter) -> EntrySample:
    """Return the sample of a snapshot that has entries, reusing that of its predecessor."""
    previous: EntrySample | None = snapshot.last_sample
    if previous is not None and previous.manifest == snapshot.manifest:
        return previous
    if previous is not None and snapshot.is_live[previous.members.rows].all():
        first_new = np.searchsorted(snapshot.live_rows, previous.manifest.row_count)
        members = _sample_rows(snapshot, snapshot.live_rows[first_new:], previous.members)
    else:
        members = _sample_rows(snapshot, snapshot.live_rows)

    if previous is not None and members is previous.members:
        sample = replace(previous, manifest=snapshot.manifest)
    else:
        model = _fit_cohort_model(snapshot, adapter, members, previous.model if previous else None)
        sample = EntrySample(snapshot.manifest, members, _estimate_all_groups(members), model)
    snapshot.last_sample = sample
    return sample


def _sample_rows(
    snapshot: Snapshot, new_rows: np.ndarray, members: GroupedRows | None = None
) -> GroupedRows:
    """Return the lowest groups of `members` and `new_rows`; `members` itself if no row enters."""
    parts = [] if members is None else [(members.rows, members.codes)]
    lowest_groups = np.empty(0, np.uint64) if members is None else members.groups
    for batch in make_batch_slices(len(new_rows), _SCAN_BATCH_ROWS):
        max_group = _get_max_group(lowest_groups)
        codes = read_codes(snapshot, new_rows[batch], max_group)
        if len(groups := codes.groups[codes.groups <= max_group]):
            lowest_groups = np.union1d(lowest_groups, groups)[:MAX_GROUPS]
            indices = np.flatnonzero(codes.groups <= lowest_groups[-1])
            parts.append((new_rows[batch][indices], codes[indices]))
    if members is not None and len(parts) == 1:
        return members
    rows = np.concatenate([part_rows for part_rows, _ in parts])
    codes = EntryCodes.concatenate([part_codes for _, part_codes in parts])
    is_sampled = codes.groups <= lowest_groups[-1]
    merged = GroupedRows.from_codes(rows[is_sampled], codes[is_sampled])
    return merged[merged.digest_ranks < _MAX_GROUP_SIZE]


def _get_max_group(lowest_groups: np.ndarray) -> int:
    """Return the largest hash with which a group can enter a sample of these ascending groups."""
    return int(lowest_groups[-1]) if len(lowest_groups) == MAX_GROUPS else _MAX_HASH


def _estimate_all_groups(members: GroupedRows) -> GroupCounts:
    counts = members.count_groups()
    sampled_share = (_get_max_group(members.groups) - _MIN_HASH) / (_MAX_HASH - _MIN_HASH)
    return counts._replace(total=max(counts.total, (counts.total - 1) / sampled_share))


def _fit_cohort_model(
    snapshot: Snapshot, adapter: ModelAdapter, members: GroupedRows, previous: CohortModel | None
) -> CohortModel:
    indices = select_cohort(members.codes)
    rows = members.rows[indices]
    if previous is not None and np.array_equal(rows, previous.rows):
        return previous
    embeddings, calibration = snapshot.rows.read_embeddings(rows), adapter.calibration
    cohort, accuracy = Cohort.from_entries(adapter.metric, embeddings, members.codes[indices]), None
    if calibration is not None and not explain_site_mismatch(calibration, cohort):
        accuracy = calibration.accuracy
    return CohortModel(rows, cohort, ScoreModel.fit(cohort, accuracy))
