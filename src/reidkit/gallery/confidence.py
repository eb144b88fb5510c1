"""The probability of each match, and which matches a false-accept rate admits."""

from typing import NamedTuple

import numpy as np

from reidkit._utils.chunking import make_batch_slices
from reidkit.gallery.encoding import hash_labels
from reidkit.gallery.inputs import QueryBatch
from reidkit.gallery.sampling import load_sample, read_codes
from reidkit.gallery.snapshot import Selection, Snapshot
from reidkit.gallery.training_site import explain_site_mismatch
from reidkit.models.adapter import ModelAdapter
from reidkit.ranking.cohort import MIN_IDENTITIES, EntryCodes, match_cameras
from reidkit.ranking.score_model import COMPETITOR_COUNT, ScoreModel
from reidkit.ranking.search import Neighbors

_QUERY_BATCH_SIZE = 256
_MAX_COPIES = 64  # of one embedding, that leave a search's competitors unchanged


class Assessment(NamedTuple):
    """One value for each neighbor of one query."""

    probabilities: np.ndarray  # of None if they can't be estimated
    is_accepted: np.ndarray


class Assessor:
    """Assesses the neighbors that a search finds in `selection`.

    The impostor distribution comes from the whole gallery, and the number of identities from
    `selection`. Only a gallery that is too small for that uses the model's training calibration.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        adapter: ModelAdapter,
        selection: Selection,
        false_accept_rate: float | None,
    ) -> None:
        self._snapshot, self._adapter, self._rows = snapshot, adapter, selection.rows
        self._false_accept_rate = false_accept_rate
        self.competitor_row_count = 0  # the number of nearest rows that `assess_neighbors` needs
        if len(selection.rows):
            sample = load_sample(snapshot, adapter)
            counts = sample.count_groups(snapshot, selection)
            _, self._cohort, self._score_model = sample.model
            self._size = self._cohort.measure_search(counts.sizes, counts.total)
            self.competitor_row_count = COMPETITOR_COUNT * min(counts.max_copies, _MAX_COPIES)

    def assess_neighbors(
        self, queries: QueryBatch, nearest: list[Neighbors], neighbors: list[Neighbors]
    ) -> list[Assessment]:
        """Assess each query's `neighbors`, given its `nearest` rows, whatever their groups."""
        if len(self._rows) == 0:
            return [Assessment(np.empty(0), np.empty(0, bool))] * len(neighbors)
        if self._score_model is None:
            return self._apply_calibration(queries, neighbors)
        assessments: list[Assessment] = []
        for batch in make_batch_slices(len(queries), _QUERY_BATCH_SIZE):
            assessments += self._apply_score_model(
                self._score_model,
                queries.select_queries(batch.start, batch.stop),
                nearest[batch],
                neighbors[batch],
            )
        return assessments

    def _apply_score_model(
        self,
        score_model: ScoreModel,
        queries: QueryBatch,
        nearest: list[Neighbors],
        neighbors: list[Neighbors],
    ) -> list[Assessment]:
        width = min(self.competitor_row_count, len(self._rows))
        pairs = list(zip(nearest, neighbors, strict=True))
        distances, rows = (
            np.array([np.concatenate([first[i][:width], second[i]]) for first, second in pairs])
            for i in range(2)
        )
        codes, cameras = read_codes(self._snapshot, rows), _hash_query_cameras(queries)
        standardizer = self._cohort.standardize_queries(
            queries.samples, queries.set_indices, cameras
        )
        scores = standardizer.compute_scores(distances, match_cameras(cameras, codes.cameras))
        probabilities = score_model.compute_probabilities(
            scores, codes, _find_competitors(codes, width), self._size
        )[:, width:]
        rate = self._false_accept_rate
        max_score = np.inf if rate is None else score_model.compute_threshold(rate, self._size)
        return list(map(Assessment, probabilities, scores[:, width:] <= max_score))

    def _apply_calibration(
        self, queries: QueryBatch, neighbors: list[Neighbors]
    ) -> list[Assessment]:
        calibration, rate = self._adapter.calibration, self._false_accept_rate
        assessments = []
        for index, (distances, _) in enumerate(neighbors):
            cameras = queries.select_queries(index, index + 1).cameras
            reason = explain_site_mismatch(calibration, self._cohort, cameras)
            probabilities, max_distance = np.full(len(distances), None), np.inf
            if calibration is not None and reason is None:
                size = self._size.total
                probabilities = self._adapter.compute_match_probabilities(distances, size)
                max_distance = np.inf if rate is None else calibration.compute_threshold(rate, size)
            elif rate is not None:
                raise ValueError(
                    f"false_accept_rate needs a gallery of at least {MIN_IDENTITIES} identities "
                    f"at differing distances, because {reason}; got {self._cohort.identity_count}"
                )
            assessments.append(Assessment(probabilities, distances <= max_distance))
        return assessments


def _hash_query_cameras(queries: QueryBatch) -> np.ndarray:
    """Return each query's camera, or 0 if that is unknown or its samples have several."""
    sample_cameras, cameras = hash_labels(queries.cameras), np.empty(len(queries), np.uint64)
    cameras[queries.set_indices] = sample_cameras
    cameras[queries.set_indices[cameras[queries.set_indices] != sample_cameras]] = 0
    return cameras


def _find_competitors(codes: EntryCodes, width: int) -> np.ndarray:
    """Return a mask of the first distinct embeddings, and their copies, in `width` columns."""
    is_distinct = np.ones(codes.digests.shape, bool)
    is_distinct[:, 1:] = codes.digests[:, 1:] != codes.digests[:, :-1]  # copies are adjacent
    is_competitor = is_distinct.cumsum(axis=1) <= COMPETITOR_COUNT
    is_competitor[:, width:] = False
    return is_competitor
