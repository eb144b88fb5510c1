import numpy as np
import pytest

from reidkit._utils.labels import as_labels, normalize_label


class MissingValue:
    """Compares as `pandas.NA` does."""

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise TypeError("boolean value of NA is ambiguous")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7, 7.0, np.float32(7), np.uint8(7), np.array(7)], 7),
        (["7", "7.0", b"7", np.str_("7")], "7"),
        (["007"], "007"),
        (["007.0"], "007.0"),
        ([7.5, "7.5"], "7.5"),
        (["Zo\u00eb", "Zoe\u0308", "Zoe\u0308".encode()], "Zo\u00eb"),
        (
            [None, "", b"", np.nan, np.float32("nan"), np.datetime64("NaT", "s"), MissingValue()],
            None,
        ),
        ([2**63, np.uint64(2**63)], str(2**63)),
    ],
)
def test_equivalent_values_have_one_canonical_form(values, expected):
    for value in values:
        label = normalize_label(value)
        assert (label, type(label)) == (expected, type(expected))
        assert normalize_label(label) == label


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([[1.0, 2.0, 3.0]]), [1, 2, 3]),
        (np.array([[1], [2], [3]]), [1, 2, 3]),
        (["a", np.nan, 7.0], ["a", "", "7"]),
        ([2**53 + 1, np.nan, 1], [str(2**53 + 1), "", "1"]),
        (np.array(["e\u0301".encode(), b"", b"007"]), ["\u00e9", "", "007"]),
    ],
)
def test_as_labels_returns_a_normalized_vector(values, expected):
    assert as_labels(values, 3, "y").tolist() == expected


def test_as_labels_accepts_tensors(backbone_extra):
    import torch

    for values in (torch.tensor([1, 2]), torch.tensor([1.0, 2.0]), list(torch.tensor([1.0, 2.0]))):
        labels = as_labels(values, 2, "y")
        assert (labels.tolist(), labels.dtype.kind) == ([1, 2], "i")


def test_as_labels_rejects_a_wrong_shape():
    with pytest.raises(ValueError, match=r"y must have shape \(4,\), got \(2, 2\)"):
        as_labels(np.eye(2), 4, "y")
