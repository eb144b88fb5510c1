"""A bounded sample of a gallery, against which distances are standardized.

Nearly all of a query's distances to the cohort are impostor distances, for its own site, camera and
number of samples. A score measures a distance against those, and is comparable between queries.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from reidkit._utils.caching import cached_property
from reidkit.ranking.aggregation import average_rows
from reidkit.ranking.metrics import Metric

MAX_GROUPS = 256
MIN_IDENTITIES = 10  # with fewer, a cohort can't estimate an impostor distribution
NEAR_DUPLICATE_RATIO = 0.125  # of the median impostor distance
_MAX_ENTRIES = 512
_MAX_PROBES = MAX_GROUPS
_MIN_STRATUM_SIZE = 8
_TAIL_DEVIATIONS = 3.0  # the order of magnitude of a search's threshold, below the impostor mean


@dataclass(frozen=True, eq=False)
class EntryCodes:
    """Arrays of one shape that describe entries. A group is known to show one identity."""

    groups: np.ndarray
    is_labelled: np.ndarray  # whether the group is known to differ from other labelled groups
    cameras: np.ndarray  # 0 if unknown
    digests: np.ndarray  # equal for copies of one embedding

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


class SearchSize(NamedTuple):
    """The effective number of independent comparisons in a search."""

    total: float
    per_group: float


def rank_entries(codes: EntryCodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the order that sorts entries by group and digest, and two ranks in that order.

    The first is of the group. The second is of the digest within its group, so copies share it.
    """
    order = np.lexsort((codes.cameras, codes.digests, codes.groups))
    is_new_group, is_new_digest = np.ones((2, len(order)), bool)
    is_new_group[1:] = np.diff(codes.groups[order]) != 0
    is_new_digest[1:] = np.diff(codes.digests[order]) != 0
    group_ranks, entry_ranks = is_new_group.cumsum() - 1, (is_new_group | is_new_digest).cumsum()
    return order, group_ranks, entry_ranks - entry_ranks[is_new_group][group_ranks]


def select_cohort(codes: EntryCodes) -> np.ndarray:
    """Return the indices of the lowest groups' distinct entries, one of each group in turn."""
    order, group_ranks, digest_ranks = rank_entries(codes)
    is_sampled = group_ranks < MAX_GROUPS
    keys = (digest_ranks * MAX_GROUPS + group_ranks)[is_sampled]
    return order[is_sampled][np.unique(keys, return_index=True)[1][:_MAX_ENTRIES]]


def match_cameras(query_cameras: np.ndarray, entry_cameras: np.ndarray) -> np.ndarray:
    """Return a mask, with one row per query, of the entries from that query's camera."""
    return (query_cameras[:, None] == entry_cameras) & (entry_cameras != 0)


def _compute_roots(distances: np.ndarray) -> np.ndarray:
    """Undo the squaring, which skews distances. An indefinite metric has negative ones."""
    return np.copysign(np.sqrt(np.abs(distances, dtype=float)), distances)


def _summarize_strata(
    roots: np.ndarray, is_excluded: np.ndarray, is_same_camera: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (levels, spreads, sizes), of shape (n_queries, 2): other cameras, then its own.

    The level is the mean of the lowest quarter of `roots`, and the spread is the mean of the rest
    less the level. If either stratum is too small, both get the values of their union.
    """
    is_same_camera = is_same_camera & ~is_excluded
    counts = roots.shape[1] - is_excluded.sum(axis=1, keepdims=True)
    same_counts = is_same_camera.sum(axis=1, keepdims=True)
    sizes = np.hstack([counts - same_counts, same_counts])
    is_split = sizes.min(axis=1, keepdims=True) >= _MIN_STRATUM_SIZE
    # An offset for each stratum, and for the excluded roots, lets one sort order them all.
    offsets = 4 * np.abs(roots).max(axis=1, keepdims=True)
    strata = (is_same_camera & is_split).view(np.uint8) + 2 * is_excluded.view(np.uint8)
    sums = np.zeros((len(roots), roots.shape[1] + 1))
    np.sort(roots + strata * offsets).cumsum(axis=1, out=sums[:, 1:])

    rows, is_offset = np.arange(len(roots))[:, None], is_split * np.arange(2)
    starts, lengths = is_offset * sizes[:, :1], np.where(is_split, sizes, counts)
    middles, stops = starts + lengths // 4, starts + lengths
    levels = (sums[rows, middles] - sums[rows, starts]) / (middles - starts)
    spreads = (sums[rows, stops] - sums[rows, middles]) / (stops - middles) - levels
    return levels - is_offset * offsets, np.maximum(spreads, 1e-6 * offsets + 1e-30), sizes


@dataclass(frozen=True, eq=False)
class Standardizer:
    """Converts distances to scores. The arrays have shape (n_queries, 2), by stratum."""

    levels: np.ndarray
    scales: np.ndarray

    def compute_scores(self, distances: np.ndarray, is_same_camera: np.ndarray) -> np.ndarray:
        return self.scale_roots(_compute_roots(distances), is_same_camera)

    def scale_roots(self, roots: np.ndarray, is_same_camera: np.ndarray) -> np.ndarray:
        cross, same = (
            (roots - self.levels[:, i, None]) / self.scales[:, i, None] for i in range(2)
        )
        return np.where(is_same_camera, same, cross)


@dataclass(frozen=True, eq=False)
class Cohort:
    """The entries of `select_cohort`. Its first entries also serve as queries, called probes."""

    metric: Metric
    embeddings: np.ndarray
    codes: EntryCodes
    identities: np.ndarray  # consecutive codes of the groups, with near-duplicate groups merged
    probe_distances: np.ndarray  # (n_probes, n_entries)
    median_distance: float  # between groups; NaN if there is only one
    merge_counts: np.ndarray  # for each group, the number of others that it was merged with
    overlap: float  # P(an impostor matches an entry | it matches another of that identity)

    @classmethod
    def from_entries(cls, metric: Metric, embeddings: np.ndarray, codes: EntryCodes) -> Self:
        embeddings = np.ascontiguousarray(embeddings)
        distances = metric.distances(embeddings[:_MAX_PROBES], embeddings)
        groups = np.unique(codes.groups, return_inverse=True)[1]
        group_count = groups.max() + 1  # the first entries are one of each group, in order
        group_distances = distances[:group_count, :group_count]
        between_groups = group_distances[~np.tri(group_count, dtype=bool)]
        median = float(np.median(between_groups)) if group_count > 1 else np.nan

        is_unlabelled = ~codes.is_labelled[:group_count]
        is_near = (group_distances < NEAR_DUPLICATE_RATIO * median) & is_unlabelled[:, None]
        leaders = (is_near | np.eye(group_count, dtype=bool)).argmax(axis=1)
        _, merged, merged_sizes = np.unique(leaders, return_inverse=True, return_counts=True)
        identities = merged[groups]

        is_genuine = identities[: len(distances), None] == identities
        np.fill_diagonal(is_genuine, False)
        overlap = _estimate_overlap(distances[is_genuine], median)
        merge_counts = merged_sizes[merged] - 1
        return cls(metric, embeddings, codes, identities, distances, median, merge_counts, overlap)

    @property
    def identity_count(self) -> int:
        return int(self.identities.max()) + 1

    @cached_property
    def genuine_mask(self) -> np.ndarray:
        """The pairs of a probe and an entry that have one identity."""
        return self.identities[: len(self.probe_distances), None] == self.identities

    @cached_property
    def same_camera_mask(self) -> np.ndarray:
        return match_cameras(self.codes.cameras[: len(self.probe_distances)], self.codes.cameras)

    @property
    def distinct_mask(self) -> np.ndarray:
        """The pairs of a probe and an entry that are not near-duplicates."""
        return self.probe_distances >= NEAR_DUPLICATE_RATIO * self.median_distance

    def discount_entries(self, entry_counts: np.ndarray) -> np.ndarray:
        """Return how many independent entries are as easy to match as so many of one identity."""
        return entry_counts / (1 + (entry_counts - 1) * self.overlap)

    def measure_search(self, group_sizes: np.ndarray, group_count: float) -> SearchSize:
        """`group_sizes` has the number of distinct entries in a sample of the searched groups."""
        merged_sizes = 1 + self.merge_counts * group_count / len(self.merge_counts)
        merge_factor = np.mean(self.discount_entries(merged_sizes) / merged_sizes)
        per_group = float(self.discount_entries(group_sizes).mean())
        return SearchSize(max(float(group_count * per_group * merge_factor), 1.0), per_group)

    def standardize_queries(
        self, samples: np.ndarray, set_indices: np.ndarray, cameras: np.ndarray
    ) -> Standardizer:
        """`set_indices` has the query of each sample, and `cameras` the camera of each query."""
        sample_distances = distances = self.metric.distances(samples, self.embeddings)
        if has_sets := len(samples) > len(cameras):
            distances = average_rows(sample_distances, set_indices)
        roots, is_same_camera = (
            _compute_roots(distances),
            match_cameras(cameras, self.codes.cameras),
        )
        is_excluded = self._find_nearest_identity(roots)
        levels, spreads, sizes = _summarize_strata(roots, is_excluded, is_same_camera)
        ratios = levels / spreads
        if has_sets:  # averaging reduces only the spread, so the ratio is that of single samples
            sample_levels, sample_spreads, _ = _summarize_strata(
                _compute_roots(sample_distances),
                is_excluded[set_indices],
                is_same_camera[set_indices],
            )
            ratios = average_rows(sample_levels / sample_spreads, set_indices)
        return self._make_standardizer(levels, spreads, sizes, ratios)

    def score_probes(self) -> tuple[np.ndarray, float]:
        """Return the probes' scores, and the typical score of a distance of 0.

        Each probe is standardized as if its identity were absent.
        """
        roots, is_genuine = self._probe_roots, self.genuine_mask
        is_excluded = is_genuine | self._find_nearest_identity(np.where(is_genuine, np.inf, roots))
        levels, spreads, sizes = _summarize_strata(roots, is_excluded, self.same_camera_mask)
        standardizer = self._make_standardizer(levels, spreads, sizes, levels / spreads)
        zero_score = -max(np.median(standardizer.levels[:, 0] / standardizer.scales[:, 0]), 1.0)
        return standardizer.scale_roots(roots, self.same_camera_mask), float(zero_score)

    def _find_nearest_identity(self, roots: np.ndarray) -> np.ndarray:
        """Return a mask of each query's nearest identity, which may be its own."""
        return self.identities[roots.argmin(axis=1), None] == self.identities

    def _make_standardizer(
        self, levels: np.ndarray, spreads: np.ndarray, sizes: np.ndarray, ratios: np.ndarray
    ) -> Standardizer:
        """The level and the spread each estimate the scale, which is their geometric mean."""
        offsets = np.where(sizes < _MIN_STRATUM_SIZE, [0, self._same_camera_offset], 0)
        return Standardizer(levels + offsets, spreads * np.sqrt(np.maximum(ratios, 1)))

    @cached_property
    def _probe_roots(self) -> np.ndarray:
        return _compute_roots(self.probe_distances)

    @cached_property
    def _same_camera_offset(self) -> float:
        """The shift of impostor roots within a camera, for a query that has too few of those."""
        is_impostor, is_same_camera = ~self.genuine_mask, self.same_camera_mask
        same, cross = (
            self._probe_roots[is_impostor & m] for m in (is_same_camera, ~is_same_camera)
        )
        return min(float(same.mean() - cross.mean()), 0.0) if len(same) and len(cross) else 0.0


def _estimate_overlap(genuine_distances: np.ndarray, median_distance: float) -> float:
    """Return `Cohort.overlap`, for normal scores whose correlation is 1 - distance / median."""
    if len(genuine_distances) == 0 or not median_distance > 0:
        return 0.0
    ratios = np.clip(genuine_distances / median_distance, 0, 1)
    return float(np.mean(2 * ndtr(-_TAIL_DEVIATIONS * np.sqrt(ratios / (2 - ratios)))))
