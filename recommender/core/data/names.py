"""Recommender names with a fixed role. `recommenders.registry` lists the front-page ones."""

from enum import StrEnum

DEFAULT = "hybrid"
UNTRAINED_FALLBACK = "tfidf"  # answers for a recommender that the model was not trained for

DENSE = ("lsi", "lsiub", "ldaub", "w2v")  # the thesis's dense vector spaces
THESIS = ("lastitems", "randomized", "tfidf", *DENSE)

ALTERNATIVES = ("sir", "nuq")
DEFAULT_ALTERNATIVES = "nuq"

DEFAULT_RELATED = "associations"
UNTRAINED_RELATED = "content"  # uses titles, the taxonomy and popularity, but no learned table
RELATED = (DEFAULT_RELATED, UNTRAINED_RELATED)

DEFAULT_RERANK = DEFAULT
ORIGINAL_ORDER = "original"  # keeps the caller's order: the control of an experiment
RERANK = (DEFAULT_RERANK, ORIGINAL_ORDER)


class RelatedKind(StrEnum):
    ALSO_VIEWED = "also_viewed"
    COMPLEMENTS = "complements"
