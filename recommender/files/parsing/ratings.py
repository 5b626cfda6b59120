"""Seller ratings out of 5, 10 or 100, which are stored from 0 to 1."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recommender.core.structures.arrays import Floats, Ints
from recommender.files.errors import DataError
from recommender.files.parsing.values import ValueParser
from recommender.files.schema import RATING_SCALES

_FRACTION = re.compile(r"(.+?) ?(?:/|out of) ?(1|5|10|100)")
_BARE_NUMBER = r"^\s*([\d.,]+(?:[eE][+-]?\d+)?)\s*$"


def parse_rating(parser: ValueParser, text: str) -> float:
    """Return a rating from 0 to 1, or raise ValueError.

    >>> [parse_rating(ValueParser(), text) for text in ("4.8/5", "9.6 out of 10", "96%", "0.96")]
    [0.96, 0.96, 0.96, 0.96]
    """
    if fraction := _FRACTION.fullmatch(text):
        rating = round(parser.parse_number(fraction[1]) / int(fraction[2]), 12)
    else:
        rating = parser.parse_number(text)
    if not 0 <= rating <= 1:
        raise ValueError(f"{rating:g} is not between 0 and 1, or a fraction such as 4.8/5")
    return abs(rating)  # no negative zero


@dataclass
class RatingScale:
    """The scale of the bare ratings in one import: `stated`, or else inferred from them."""

    stated: int | None = None
    inferred: int | None = None

    def append_scale(self, ratings: pa.Array, file: str, parser: ValueParser) -> pa.Array:
        """Rewrite each bare number as a fraction, so that a rejected row keeps its scale."""
        scale = self.stated or self._infer_scale(ratings, file, parser)
        if scale in (None, 1):
            return ratings
        return pc.replace_substring_regex(ratings, _BARE_NUMBER, rf"\1/{scale}")

    def _infer_scale(self, ratings: pa.Array, file: str, parser: ValueParser) -> int | None:
        values = _parse_bare_numbers(ratings, parser)
        values = values[(values > 0) & (values <= RATING_SCALES[-1])]
        if not len(values):
            return self.inferred
        median, maximum = float(np.median(values)), float(values.max())
        scales = {_find_smallest_scale(median), _find_smallest_scale(maximum)}
        if median < 1:  # star ratings start at 1, so here larger values are invalid
            scales = {1}
        if self.inferred and not 1 <= median <= maximum <= self.inferred:
            scales.add(self.inferred)
        elif self.inferred:
            scales = {self.inferred}
        if len(scales) > 1:
            raise DataError(
                f"{file}: seller_rating may be out of {min(scales)} or out of {max(scales)}. "
                "Pass --rating-scale, or write each rating as a fraction such as 4.8/5."
            )
        self.inferred = scales.pop()
        return self.inferred


def _find_smallest_scale(rating: float) -> int:
    return min(scale for scale in RATING_SCALES if rating <= scale)


def _parse_bare_numbers(ratings: pa.Array, parser: ValueParser) -> Floats:
    """Return the value of each cell that is only a number; NaN where it cannot be parsed."""
    encoded = ratings.filter(pc.match_substring_regex(ratings, _BARE_NUMBER)).dictionary_encode()
    texts = [text.strip() for text in encoded.dictionary.to_pylist()]
    parser.infer_decimal_mark(texts)
    values = np.full(len(texts), np.nan)
    for index, text in enumerate(texts):
        with suppress(ValueError):  # validation reports it
            values[index] = parser.parse_number(text)
    codes: Ints = encoded.indices.to_numpy()
    return values[codes]
