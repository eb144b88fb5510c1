"""Selection of the queries that a report shows."""

import numpy as np

from reidkit.datasets.splits import Split
from reidkit.evaluation.results import QueryResult, RankedImage
from reidkit.models.adapter import ModelAdapter
from reidkit.ranking.cohort import Cohort, EntryCodes, match_cameras, select_cohort
from reidkit.ranking.score_model import COMPETITOR_COUNT, ScoreModel
from reidkit.ranking.scores import GroundTruth, Scores

_QUERY_COUNT, _NEIGHBOR_COUNT = 8, 10


def select_examples(
    adapter: ModelAdapter,
    queries: np.ndarray,
    gallery: np.ndarray,
    split: Split,
    truth: GroundTruth,
    scores: Scores,
) -> tuple[list[QueryResult], list[QueryResult]]:
    """Return the worst failures, and queries at evenly spaced quantiles of rank."""
    if split.multi_shot:  # identities are ranked, not images
        return [], []
    order = np.argsort(scores.ranks, kind="stable")[scores.unmatched :]
    worst = [index for index in order[::-1][:_QUERY_COUNT] if scores.ranks[index] > 1]
    quantiles = (np.arange(_QUERY_COUNT) + 0.5) / _QUERY_COUNT
    query_indices = [*worst, *np.unique(order[(quantiles * len(order)).astype(int)])]
    distances = adapter.metric.distances(queries[query_indices], gallery)
    probabilities = _compute_probabilities(
        adapter, queries, gallery, truth, query_indices, distances
    )

    def make_result(row: int, query_index: int) -> QueryResult:
        is_match = truth.gallery_ids == truth.query_ids[query_index]
        ranking = np.lexsort((is_match, distances[row]))
        ranking = ranking[~truth.get_exclusion_mask(query_index)[ranking]]
        *nearest, true_match = (
            RankedImage(
                split.gallery.item(column),
                distances.item(row, column),
                probabilities.item(row, column),
                is_match.item(column),
            )
            for column in [*ranking[:_NEIGHBOR_COUNT], ranking[is_match[ranking]][0]]
        )
        rank = int(scores.ranks[query_index])
        return QueryResult(int(split.query[query_index]), rank, nearest, true_match)

    results = [make_result(row, query_index) for row, query_index in enumerate(query_indices)]
    return results[: len(worst)], sorted(results[len(worst) :], key=lambda result: result.rank)


def _compute_probabilities(
    adapter: ModelAdapter,
    queries: np.ndarray,
    gallery: np.ndarray,
    truth: GroundTruth,
    query_indices: list[int],
    distances: np.ndarray,
) -> np.ndarray:
    """Return what a labelled `Gallery` would state, or None for each if there is no calibration."""
    if adapter.calibration is None:
        return np.full(distances.shape, None)
    # `GroundTruth` has negative codes for unknown cameras. Cohorts take the lowest groups.
    cameras, query_cameras = (
        np.maximum(codes + 1, 0) for codes in (truth.gallery_cameras, truth.query_cameras)
    )
    _, identities, sizes = np.unique(truth.gallery_ids, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(0)
    groups, digests = rng.permutation(len(sizes))[identities], rng.permutation(len(gallery))
    codes = EntryCodes(groups, ~truth.is_junk, cameras, digests)
    indices = select_cohort(codes)
    cohort = Cohort.from_entries(adapter.metric, gallery[indices], codes[indices])
    size = cohort.measure_search(sizes, len(sizes))
    if (score_model := ScoreModel.fit(cohort, adapter.calibration.accuracy)) is None:
        return adapter.compute_match_probabilities(distances, size.total)

    query_cameras, set_indices = query_cameras[query_indices], np.arange(len(query_indices))
    standardizer = cohort.standardize_queries(queries[query_indices], set_indices, query_cameras)
    is_excluded = np.array([truth.get_exclusion_mask(index) for index in query_indices])
    order = np.lexsort((distances, is_excluded))
    ranked_distances, ranked_codes = np.take_along_axis(distances, order, 1), codes[order]
    is_same_camera = match_cameras(query_cameras, ranked_codes.cameras)
    scores = standardizer.compute_scores(ranked_distances, is_same_camera)
    candidate_counts = np.minimum((~is_excluded).sum(axis=1, keepdims=True), COMPETITOR_COUNT)
    is_competitor = np.arange(len(gallery)) < candidate_counts
    probabilities = score_model.compute_probabilities(scores, ranked_codes, is_competitor, size)
    return np.take_along_axis(probabilities, order.argsort(axis=1), 1)
