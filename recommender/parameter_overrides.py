"""Validates the JSON overrides of `Parameters` in an experiment arm or an evaluation run."""

from typing import Annotated, get_type_hints

from annotated_types import Interval

from recommender.core.data.parameters import Parameters
from recommender.option_parsing import validate_json_options

# An arm may override only the parameters that are read per request, not in training.
# These ranges are narrower than the settings', so that a typo cannot slow every request.
RANGES: dict[str, tuple[float, float]] = {
    "n_searches": (1, 100),
    "n_cand_items": (1, 2_000_000),
    "n_recs": (1, 10_000),
    "n_categories": (1, 1000),
    "n_last_items": (1, 1000),
    "n_revisits": (0, 100),
    "min_sessions": (1, 100),
    "seller_share": (0.01, 1.0),
}


def check_overrides(overrides: object) -> None:
    """Raise OptionError unless an experiment arm may have these `overrides`."""
    types = get_type_hints(Parameters)
    hints = {
        name: Annotated[types[name], Interval(ge=minimum, le=maximum)]
        for name, (minimum, maximum) in RANGES.items()
    }
    validate_json_options(overrides, hints)


def check_evaluation_overrides(overrides: object) -> None:
    """Raise OptionError unless the settings would accept these `overrides`."""
    validate_json_options(overrides, get_type_hints(Parameters, include_extras=True))
