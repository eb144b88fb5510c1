"""Exact search of a snapshot, by entry or by group."""

from dataclasses import dataclass

import numpy as np

from reidkit.gallery.confidence import Assessor
from reidkit.gallery.filters import EntryFilter
from reidkit.gallery.inputs import QueryBatch
from reidkit.gallery.model import GalleryModel
from reidkit.gallery.results import Match
from reidkit.gallery.snapshot import Snapshot, find_members
from reidkit.learners.selection.calibration import validate_false_accept_rate
from reidkit.ranking.aggregation import find_first_group_members
from reidkit.ranking.metrics import Metric
from reidkit.ranking.search import Neighbors, validate_k

_GROUP_COLUMNS = ("track", "label")
_INITIAL_ROWS_PER_GROUP = 16
_MAX_ROWS_PER_GROUP = 256


@dataclass(frozen=True)
class SearchOptions:
    k: int
    entry_filter: EntryFilter
    group_by: str | None
    false_accept_rate: float | None

    def __post_init__(self) -> None:
        validate_k(self.k, 0)
        if self.group_by is not None and self.group_by not in _GROUP_COLUMNS:
            raise ValueError(f"group_by must be None, 'track' or 'label', got {self.group_by!r}")
        if self.false_accept_rate is not None:
            validate_false_accept_rate(self.false_accept_rate)


def search_snapshot(
    snapshot: Snapshot, model: GalleryModel, queries: QueryBatch, options: SearchOptions
) -> list[list[Match]]:
    """Return the matches of each query. The samples of `queries` are embeddings by `model`."""
    model.require_current(snapshot.manifest)
    selection = options.entry_filter.select_entries(snapshot)
    metric, rows = model.adapter.metric, selection.rows
    assessor = Assessor(snapshot, model.adapter, selection, options.false_accept_rate)
    k = min(int(options.k), len(rows))
    row_count = k if options.group_by is None else _INITIAL_ROWS_PER_GROUP * k
    nearest = find_nearest_rows(
        snapshot, metric, queries, rows, max(row_count, assessor.competitor_row_count)
    )
    if options.group_by is None:
        neighbors = [(distances[:k], indices[:k]) for distances, indices in nearest]
    else:
        neighbors = find_nearest_groups(
            snapshot, metric, queries, rows, k, options.group_by, nearest
        )
    assessments = assessor.assess_neighbors(queries, nearest, neighbors)

    result_rows = np.unique(np.concatenate([rows[:0], *(indices for _, indices in neighbors)]))
    records = dict(zip(result_rows.tolist(), snapshot.read_records(result_rows), strict=True))

    def make_match(distance: float, row: int, probability: float | None) -> Match:
        key, label, camera, track, timestamp, *_ = records[row]
        return Match(key, label, camera, distance, probability, track=track, timestamp=timestamp)

    return [
        list(map(make_match, *(values[is_accepted].tolist() for values in (*pair, probabilities))))
        for pair, (probabilities, is_accepted) in zip(neighbors, assessments, strict=True)
    ]


def find_nearest_rows(
    snapshot: Snapshot, metric: Metric, queries: QueryBatch, rows: np.ndarray, k: int
) -> list[Neighbors]:
    """Return (distances, rows) of the k nearest of `rows`, for each query."""
    if len(rows) == 0 or len(queries) == 0:
        return [(np.empty(0), rows[:0])] * len(queries)
    distances, nearest_rows = snapshot.rows.search(
        metric, queries.samples, queries.set_indices, rows, min(int(k), len(rows))
    )
    return list(zip(distances, nearest_rows, strict=True))


def find_nearest_groups(
    snapshot: Snapshot,
    metric: Metric,
    queries: QueryBatch,
    rows: np.ndarray,
    k: int,
    column: str,
    nearest: list[Neighbors],
) -> list[Neighbors]:
    """Return the nearest row of each of the k nearest groups, for each query.

    Rows with the same value in `column` form a group, and a row without a value is its own. If
    the `nearest` rows contain too few groups, the search is repeated without those groups.
    """

    def get_groups(row_indices: np.ndarray) -> np.ndarray:
        hashes = snapshot.get_column(column)[row_indices]
        return np.where(hashes, hashes, row_indices.astype(np.uint64))

    def collect_groups(query_index: int, first_candidates: Neighbors) -> Neighbors:
        (distances, candidates), remaining_rows = first_candidates, rows
        group_distances, group_rows = distances[:0], candidates[:0]
        while True:
            first_positions = find_first_group_members(get_groups(candidates), k - len(group_rows))
            group_distances = np.append(group_distances, distances[first_positions])
            group_rows = np.append(group_rows, candidates[first_positions])
            if len(group_rows) == k or len(candidates) == len(remaining_rows):
                return group_distances, group_rows
            is_seen = find_members(
                get_groups(remaining_rows), get_groups(candidates[first_positions])
            )
            remaining_rows = remaining_rows[~is_seen]
            query = queries.select_queries(query_index, query_index + 1)
            candidate_count = _MAX_ROWS_PER_GROUP * (k - len(group_rows))
            ((distances, candidates),) = find_nearest_rows(
                snapshot, metric, query, remaining_rows, candidate_count
            )

    return [collect_groups(*pair) for pair in enumerate(nearest)]
