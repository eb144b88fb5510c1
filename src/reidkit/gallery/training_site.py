"""Whether a model's training calibration applies to a gallery."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from reidkit._utils.labels import Label, normalize_label
from reidkit.gallery.encoding import hash_labels
from reidkit.learners.selection.calibration import Calibration
from reidkit.ranking.cohort import MIN_IDENTITIES, Cohort

# How far the gallery's median distance may lie below the training median, in standard deviations
_MAX_SHIFT, _STANDARD_ERRORS = 1.0, 3.0


def explain_site_mismatch(
    calibration: Calibration | None, cohort: Cohort, query_cameras: Sequence[Label] = ()
) -> str | None:
    """Return the reason why `calibration` does not apply, or None if there is no sign of that."""
    if calibration is None:
        return "the model is not calibrated"
    if calibration.rank1 is None:
        return "the model was calibrated without matches across views"
    if calibration.camera_names is not None:
        known_cameras = hash_labels([None, *map(normalize_label, calibration.camera_names)])
        cameras = np.append(hash_labels(query_cameras), cohort.codes.cameras)
        if not np.isin(cameras, known_cameras).all():
            return "the model was not trained on the cameras of the query and the entries"
    # Camera names recur between sites, but on a new site a model tells identities apart less well.
    count = cohort.identity_count
    if count >= (2 if cohort.codes.is_labelled.all() else MIN_IDENTITIES):
        max_shift = _MAX_SHIFT + _STANDARD_ERRORS / np.sqrt(count * (count - 1) / 2)
        if cohort.median_distance < calibration.compute_threshold(ndtr(-max_shift), 1):
            return "its identities are closer together than those that the model was trained on"
    return None
