"""Validation of the learners' parameters."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Constraint(NamedTuple):
    accepts: Callable[[Any], bool]
    description: str


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


POSITIVE = Constraint(lambda v: isinstance(v, Real) and 0 < float(v) < np.inf, "a positive number")
NON_NEGATIVE = Constraint(
    lambda v: isinstance(v, Real) and 0 <= float(v) < np.inf, "a non-negative number"
)
POSITIVE_INT = Constraint(lambda v: isinstance(v, Integral) and int(v) > 0, "a positive integer")
NON_NEGATIVE_INT = Constraint(
    lambda v: isinstance(v, Integral) and int(v) >= 0, "a non-negative integer"
)
BOOLEAN = Constraint(lambda v: isinstance(v, bool | np.bool_), "True or False")
AUTO = Constraint(is_auto, '"auto"')
NONE = Constraint(lambda v: v is None, "None")


def make_choice_constraint(*choices: str) -> Constraint:
    description = " or ".join(f'"{choice}"' for choice in choices)
    return Constraint(lambda v: isinstance(v, str) and v in choices, description)


def validate_parameter(name: str, value: Any, constraints: Sequence[Constraint]) -> None:
    """Raise ValueError unless at least one of `constraints` accepts `value`."""
    if not any(accepts(value) for accepts, _ in constraints):
        expected = " or ".join(description for _, description in constraints)
        raise ValueError(f"{name} must be {expected}, got {value!r}")


def validate_column_ranges(blocks: Any, n_features: int) -> list[slice]:
    """Convert slices, ranges or (start, stop) pairs to slices. None is one slice of all columns."""
    column_ranges = []
    for block in [slice(None)] if blocks is None else blocks:
        if isinstance(block, slice | range) and block.step in (None, 1):
            block = block.start or 0, n_features if block.stop is None else block.stop
        if np.shape(block) != (2,) or not 0 <= block[0] < block[1] <= n_features:
            raise ValueError(
                f"each block must be a range within the {n_features} columns, got {block!r}"
            )
        column_ranges.append(slice(int(block[0]), int(block[1])))
    if not column_ranges:
        raise ValueError("blocks is empty; use None for all columns")
    return column_ranges
