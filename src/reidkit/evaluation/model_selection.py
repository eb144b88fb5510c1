"""A splitter and scorers for scikit-learn's `GridSearchCV` and `cross_val_score`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import MetadataRequest

from reidkit.learners.labels import TrainingLabels
from reidkit.learners.selection.folds import split_identities
from reidkit.models.adapter import ModelAdapter


class PersonKFold(BaseCrossValidator):
    """K-fold cross-validation that keeps each identity in `y` on one side of a split.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, from 2 to the number of identities.
    shuffle : bool, default=True
        Whether to assign identities to folds at random, instead of in order of appearance.
    random_state : int, RandomState instance or None, default=0
        Seeds the shuffle.

    Examples
    --------
    >>> [test.tolist() for _, test in PersonKFold(2, shuffle=False).split(None, list("abab"))]
    [[0, 2], [1, 3]]
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Any = 0) -> None:
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if y is None:
            raise ValueError("PersonKFold requires y, the identity of each sample")
        labels = TrainingLabels.from_inputs(y, None, len(y))
        identities = np.arange(labels.identity_count)
        if not 2 <= self.n_splits <= len(identities):
            raise ValueError(
                f"n_splits must be between 2 and {len(identities)} (the number of identities), "
                f"got {self.n_splits}"
            )
        if self.shuffle:
            check_random_state(self.random_state).shuffle(identities)
        for fold in split_identities(labels, identities, self.n_splits):
            yield fold.train_indices, fold.validation_indices


class _Scorer:
    """Ranks each sample against all the others. With metadata routing, it takes `cameras`."""

    def __init__(self, score_name: str) -> None:
        self._score_name = score_name

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, cameras: ArrayLike | None = None
    ) -> float:
        adapter = ModelAdapter(estimator)
        scores = adapter.matcher.score_leave_one_out(adapter.embed(X, cameras), y, cameras)
        return scores.percentages()[self._score_name] / 100

    def __repr__(self) -> str:
        return f"{self._score_name}_scorer"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="cameras", alias=True)
        return request


rank1_scorer = _Scorer("rank1")
map_scorer = _Scorer("map")
