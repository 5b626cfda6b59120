"""`Annotated` metadata for option fields, which `recommender.option_parsing` enforces."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Interval

Count = Annotated[int, Interval(ge=0, le=10**9)]
PositiveCount = Annotated[int, Interval(ge=1, le=10**9)]
RowId = Annotated[int, Interval(ge=1, le=2**63 - 1)]
Days = Annotated[float, Interval(ge=0, le=100_000)]
Fraction = Annotated[float, Interval(ge=0, le=1)]


@dataclass(frozen=True)
class Constraint:
    """A condition on a value. `description` completes "must be ..." in the error message."""

    description: str
    predicate: Callable[[Any], object]


def require_one_of(choices: Collection[str]) -> Constraint:
    """Return the constraint that a string is in `choices`."""
    return Constraint(f"one of {', '.join(choices)}", choices.__contains__)
