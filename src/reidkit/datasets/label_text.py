"""The meaning of labels that are written as text: missing values, splits and reserved words."""

import re
from collections.abc import Sequence

import numpy as np

from reidkit._utils.labels import normalize_label
from reidkit.datasets.dataset import GALLERY, QUERY, TEST, TRAIN, VALIDATION

# As pandas, R, SQL, MATLAB and spreadsheets write them. "Na" and "Nan" are given names.
_MISSING_PATTERN = re.compile(
    r"NA|na|-?(nan|NaN|NAN)|NaT|\\N|NA_(integer|real|character)_|-?1\.#(IND|QNAN)|[-\u2013\u2014?.]+"
    r"|(?i:#?n[/.]a\.?|#n/a n/a|#na|#nv|<na>|[(<\[]?(null|none|missing|undefined|unknown)[)>\]]?"
    r"|\((blank|empty)\)|unlabell?ed|unidentified|distractors?)"
)
_INTEGER_PATTERN = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0{1,2}")
_ROLES_BY_SPLIT_NAME = {
    name: role
    for role, names in {
        TRAIN: "train training trainval train_all bounding_box_train image_train",
        VALIDATION: "val valid validation dev",
        TEST: "test testing eval evaluation",
        QUERY: "query queries probe probes image_query",
        GALLERY: "gallery bounding_box_test image_test",
    }.items()
    for name in names.split()
}
SPLIT_NAMES = frozenset(_ROLES_BY_SPLIT_NAME)
# What detectors name their output after: the classes of COCO and of pedestrian data sets that
# surveillance footage shows.
_CLASS_NAMES = (
    "person persons people pedestrian pedestrians human face head body rider player referee "
    "bicycle car motorcycle motorbike airplane bus truck van vehicle boat bird cat dog horse "
    "backpack umbrella handbag bag tie suitcase skateboard ball bottle cup chair couch bench tv "
    "laptop book clock traffic_light stop_sign fire_hydrant cell_phone potted_plant sports_ball"
)
CLASS_NAMES = frozenset(_CLASS_NAMES.split())


def parse_label(text: str) -> str:
    """Return the normalized label, or "" for a spelling of a missing value."""
    if _MISSING_PATTERN.fullmatch(text):
        return ""
    if match := _INTEGER_PATTERN.fullmatch(text):
        return match[1]
    return str(normalize_label(text) or "")


def parse_labels(texts: Sequence[str]) -> np.ndarray:
    labels = {text: parse_label(text) for text in set(texts)}
    return np.array([labels[text] for text in texts], str)


def parse_role(split_name: str) -> str:
    """Return the role for the name of a split, or "" for a missing value."""
    if not parse_label(split_name):
        return ""
    if (role := _ROLES_BY_SPLIT_NAME.get(split_name.lower())) is None:
        raise ValueError(
            f"the split must be train, val, test, query or gallery, got {split_name!r}"
        )
    return role


def resolve_roles(roles: Sequence[str]) -> np.ndarray | None:
    """Return the roles of a protocol, or None if all samples are in one split.

    "test" is the gallery of any queries that lack one. "val" is the test set if there is no other.
    """
    present = set(roles) - {""}
    if len(present) < 2:
        return None
    substitutes = {}
    if QUERY in present and GALLERY not in present:
        substitutes[TEST] = GALLERY
    if not present & {TEST, QUERY, GALLERY}:
        substitutes[VALIDATION] = TEST
    return np.array([substitutes.get(role, role) for role in roles])
