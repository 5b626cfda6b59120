"""Finds a word's synonym among the terms of titles, with the pretrained text encoder."""

from recommender.core.text.stemming import stem_word
from recommender.core.vectors.semantic import SemanticSpace

_MIN_SYNONYM_COSINE = 0.65
_NEIGHBOR_COUNT = 8  # enough for a word and its inflections


def find_synonym(semantic: SemanticSpace, word: str, *, is_mutual: bool = True) -> str | None:
    """Return the title word nearest to `word`. With `is_mutual`, `word` must be the nearest to it.

    That holds for "couch" and "sofa", but not for "camera" and "photograph", which has "photo".
    """
    if not word.isalpha():
        return None
    return semantic.index.term_cache.get_durable(
        ("synonym", word, is_mutual), lambda: _find_neighbor(semantic, word, is_mutual=is_mutual)
    )


def _find_neighbor(semantic: SemanticSpace, word: str, *, is_mutual: bool) -> str | None:
    neighbor = _find_nearest_word(semantic, word) if semantic.encoder.is_known_word(word) else None
    if not (neighbor and is_mutual):
        return neighbor
    reverse_neighbor = _find_nearest_word(semantic, neighbor) or ""
    return neighbor if stem_word(reverse_neighbor) == stem_word(word) else None


def _find_nearest_word(semantic: SemanticSpace, word: str) -> str | None:
    """Skip the words that contain `word` or are part of it, since the analyzer decides on those."""
    nearest = semantic.find_nearest_terms(word, _NEIGHBOR_COUNT, _MIN_SYNONYM_COSINE)
    stem = stem_word(word)
    for term in semantic.index.title_terms.terms.get_strings(nearest.codes):
        if stem not in stem_word(term) and stem_word(term) not in stem:
            return term
    return None
