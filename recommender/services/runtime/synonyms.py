"""The operators' synonyms, at most a second old in every process."""

from recommender.core.text.synonyms import Synonyms
from recommender.models import Synonym
from recommender.services.db.table_cache import CachedQuery
from recommender.services.runtime.process import get_runtime


def get_synonyms() -> Synonyms:
    return get_runtime().table_caches.get(_SYNONYMS)


def _load_synonyms() -> Synonyms:
    return Synonyms(pair for row in Synonym.objects.order_by("pk") for pair in row.iter_pairs())


_SYNONYMS = CachedQuery(_load_synonyms, Synonym)
