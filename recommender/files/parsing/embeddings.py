"""Parses a listing's embedding. A valid row holds it as a JSON array of float32 values."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import orjson

from recommender.core.data.embedding_sketch import NO_SKETCH, compute_sketch
from recommender.core.structures.arrays import Floats
from recommender.files.errors import quote_value
from recommender.files.schema import MAX_EMBEDDING_DIMENSION, MIN_EMBEDDING_DIMENSION

# What JSON, pgvector, PostgreSQL arrays, NumPy and PyTorch write around the numbers
_PREFIX = re.compile(r"(?:array|tensor)?[\s\[({]*")
_KEYWORD_ARGUMENTS = re.compile(r",(?=\s*[a-z_]+=)")
_SUFFIX_CHARACTERS = "])} \t\r\n"


@dataclass
class EmbeddingDimension:
    """The dimension that a site's embeddings share. `value` is None until there is one."""

    value: int | None = None

    def infer_value(self, dimensions: Iterable[int]) -> None:
        """Unless `value` is set, take the most frequent of `dimensions`."""
        if self.value is None and (counts := Counter(dimensions)):
            self.value = counts.most_common(1)[0][0]


def normalize_embedding(text: str) -> str:
    """Return the list of numbers in `text` in canonical form, or raise ValueError."""
    values = _parse_numbers(text)
    if not MIN_EMBEDDING_DIMENSION <= len(values) <= MAX_EMBEDDING_DIMENSION:
        raise ValueError(
            f"must be a list of {MIN_EMBEDDING_DIMENSION} to {MAX_EMBEDDING_DIMENSION:,} numbers, "
            f"got {len(values):,}"
        )
    with np.errstate(over="ignore"):
        embedding = values.astype(np.float32)
    if not (is_finite := np.isfinite(embedding)).all():
        index = int(is_finite.argmin())
        raise ValueError(f"must be finite as float32, got {values[index]:g} at index {index}")
    if not embedding.any():
        raise ValueError("is a zero vector, which has no direction; send null for no embedding")
    return format_embedding(embedding)


def format_embedding(embedding: Floats) -> str:
    return orjson.dumps(embedding.astype(np.float32), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def decode_embedding(text: str) -> Floats:
    """The inverse of `format_embedding`."""
    return np.array(orjson.loads(text), np.float32)


def count_dimensions(text: str) -> int:
    return text.count(",") + 1


def sketch_embeddings(texts: Iterable[str | None]) -> list[bytes | None]:
    """Return the sketch of each of `texts`: NO_SKETCH for "", and None for None."""
    empty_values = {None: None, "": NO_SKETCH}
    return [
        compute_sketch(decode_embedding(text)) if text else empty_values[text] for text in texts
    ]


def _parse_numbers(text: str) -> Floats:
    if "..." in text:
        raise ValueError('is abbreviated with "...", as NumPy prints long arrays; use tolist()')
    text = _PREFIX.sub("", text, count=1)
    if "=" in text:
        text = _KEYWORD_ARGUMENTS.split(text, maxsplit=1)[0]
    text = text.rstrip(_SUFFIX_CHARACTERS)
    cells = text.replace("null", "nan").split("," if "," in text else None)
    try:
        return np.array(list(map(float, cells)))
    except ValueError:
        index = next(index for index, cell in enumerate(cells) if not _is_number(cell))
        value = quote_value(cells[index].strip())
        raise ValueError(f"must be a flat list of numbers, got {value} at index {index}") from None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
