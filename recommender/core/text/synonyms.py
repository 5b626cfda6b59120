"""An operator's synonyms, as sequences of terms."""

from collections.abc import Iterable, Iterator, Sequence

from recommender.core.text.stemming import stem_word
from recommender.core.text.tokenizer import tokenize_text

type Phrase = tuple[str, ...]


class Synonyms:
    """Maps a phrase of a query to the phrases that it also finds. Rules are not transitive."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        """Each of `pairs` is a query's phrase and a title's phrase, as they were typed."""
        self._targets: dict[Phrase, list[Phrase]] = {}
        for source, target in pairs:
            stems = tuple(map(stem_word, tokenize_text(source)))
            if stems and (terms := tuple(tokenize_text(target))):
                self._targets.setdefault(stems, []).append(terms)
        self._lengths = sorted({len(stems) for stems in self._targets})

    def find_matches(self, terms: Sequence[str]) -> Iterator[tuple[range, Phrase]]:
        """Yield the positions of each phrase in `terms` that has a synonym, and that synonym.

        >>> list(Synonyms([("mobile phone", "cell")]).find_matches(["old", "mobile", "phones"]))
        [(range(1, 3), ('cell',))]
        """
        stems = tuple(map(stem_word, terms)) if self._targets else ()
        for length in self._lengths:
            for start in range(len(stems) - length + 1):
                for target in self._targets.get(stems[start : start + length], ()):
                    yield range(start, start + length), target
