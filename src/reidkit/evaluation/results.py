"""Result types of an evaluation protocol."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reidkit.ranking.scores import Scores


class RankedImage(NamedTuple):
    """A gallery image in the ranking of a query."""

    sample_index: int  # index into the data set
    distance: float
    probability: float | None
    is_match: bool


class QueryResult(NamedTuple):
    """One query with its nearest gallery images."""

    sample_index: int
    rank: int  # one-based rank of the first true match
    nearest: list[RankedImage]
    true_match: RankedImage


@dataclass(frozen=True, eq=False)
class Trial:
    """The result of training and testing on one split.

    Attributes
    ----------
    scores : Scores
        Scores of the model's ranking.
    reranked : Scores or None
        Scores after re-ranking, if it was requested.
    gallery_size : int
        Number of gallery entries that each query is ranked against.
    fit_seconds : float
        Duration of training.
    test_seconds : float
        Duration of embedding, ranking and scoring.
    choices : dict of str to object
        The fitted learner's hyperparameters (`choices_`).
    worst_queries : list of QueryResult
        The queries with the highest ranks above 1, in descending order of rank.
    sampled_queries : list of QueryResult
        Queries at evenly spaced quantiles of rank, in ascending order of rank.
    rank1_by_dimension : dict of int to float
        Rank-1 as a fraction, for each requested embedding dimension.
    """

    scores: Scores
    reranked: Scores | None
    gallery_size: int
    fit_seconds: float
    test_seconds: float
    choices: dict[str, Any]
    worst_queries: list[QueryResult] = field(repr=False)
    sampled_queries: list[QueryResult] = field(repr=False)
    rank1_by_dimension: dict[int, float] = field(repr=False)


def _summarize_scores(scores: Iterable[Scores]) -> dict[str, Any]:
    rows = [trial_scores.percentages() for trial_scores in scores]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    means = {name: float(np.mean(values)) for name, values in columns.items()}
    return {
        **means,
        "std": {name: float(np.std(values)) for name, values in columns.items()},
        "trials": rows,
    }


class Trials(list[Trial]):
    """A list of `Trial` objects with their mean scores, as returned by `run_protocol`.

    Parameters
    ----------
    iterable : iterable of Trial, default=()
        The trials.

    Attributes
    ----------
    cmc : ndarray of shape (max_rank,)
        Mean cumulative matching characteristic, as fractions; `cmc[0]` is rank-1. Shorter curves
        are padded with their last value.
    map : float
        Mean average precision, averaged over the trials, as a fraction.
    minp : float
        Mean inverse negative penalty, averaged over the trials, as a fraction.
    """

    @property
    def cmc(self) -> np.ndarray:
        curves = [trial.scores.cmc for trial in self]
        max_rank = max(map(len, curves))
        return np.mean([np.pad(cmc, (0, max_rank - len(cmc)), "edge") for cmc in curves], axis=0)

    @property
    def map(self) -> float:
        return float(np.mean([trial.scores.map for trial in self]))

    @property
    def minp(self) -> float:
        return float(np.mean([trial.scores.minp for trial in self]))

    def summary(self) -> dict[str, Any]:
        """Return the scores in percent, in a JSON-serializable form.

        Returns
        -------
        summary : dict
            The means "rank1", "rank5", "rank10", "rank15", "rank20", "map" and "minp"; "std", with
            their standard deviations; and "trials", with each trial's scores, "queries",
            "unmatched", "gallery_size" and "choices". After re-ranking, "reranked" has the
            re-ranked means, "std" and "trials".
        """
        summary = _summarize_scores(trial.scores for trial in self)
        for row, trial in zip(summary["trials"], self, strict=True):
            row |= {
                "queries": len(trial.scores.ranks),
                "unmatched": trial.scores.unmatched,
                "gallery_size": trial.gallery_size,
                "choices": trial.choices,
            }
        if reranked := [trial.reranked for trial in self if trial.reranked]:
            summary["reranked"] = _summarize_scores(reranked)
        return summary
