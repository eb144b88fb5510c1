"""Accuracy of linked identities."""

import numpy as np
from sklearn.metrics import pair_confusion_matrix


def compute_pairwise_scores(true_ids: np.ndarray, identities: np.ndarray) -> dict[str, float]:
    """Return the precision, recall and F1 over all pairs of tracks. A ratio of 0 to 0 is 1."""
    (_, false_count), (missed_count, true_count) = pair_confusion_matrix(true_ids, identities)
    totals = {
        "precision": true_count + false_count,
        "recall": true_count + missed_count,
        "f1": true_count + (false_count + missed_count) / 2,
    }
    return {name: float(true_count / total) if total else 1.0 for name, total in totals.items()}
