"""The baseline: titles nearest to the seed's by TF-IDF cosine, from a full SciPy scan."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from evaluation.alternatives.metrics import tokenize_words
from recommender.core.structures.arrays import Ints, Mask


class TfidfBaseline:
    def __init__(self, titles: Sequence[str]) -> None:
        self._vectorizer = TfidfVectorizer(analyzer=tokenize_words, dtype=np.float32)
        self._matrix = self._vectorizer.fit_transform(titles)

    def find_nearest(self, title: str, count: int, allowed: Mask) -> Ints:
        """Return the indexes of up to `count` `allowed` titles, by descending cosine to `title`."""
        cosines = self._matrix @ self._vectorizer.transform([title]).toarray()[0]
        cosines[~allowed] = -1
        top_indexes = np.argpartition(-cosines, min(count, len(cosines) - 1))[:count]
        top_indexes = top_indexes[np.lexsort((top_indexes, -cosines[top_indexes]))]
        allowed_indexes: Ints = top_indexes[allowed[top_indexes]]
        return allowed_indexes
