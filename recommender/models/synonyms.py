"""Synonyms that operators add to the analysis of queries."""

import re
from collections.abc import Iterator
from itertools import permutations, product

from django.core.exceptions import ValidationError
from django.db import models

from recommender.core.text.tokenizer import tokenize_text

MAX_PHRASES = 20  # in one field
MAX_PHRASE_TERMS = 6
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)")  # any comma but a decimal one


def split_phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in _SEPARATOR.split(text) if phrase.strip()]


def validate_phrases(text: str) -> None:
    """Raise ValidationError unless `text` is a comma-separated list within the limits."""
    phrases = split_phrases(text)
    if not 1 <= len(phrases) <= MAX_PHRASES:
        raise ValidationError(f"Enter 1 to {MAX_PHRASES} phrases, not {len(phrases)}.")
    for phrase in phrases:
        if not (term_count := len(tokenize_text(phrase))):
            raise ValidationError(f"“{phrase}” has no letter or digit.")
        if term_count > MAX_PHRASE_TERMS:
            raise ValidationError(
                f"“{phrase}” has {term_count} words, and the limit is {MAX_PHRASE_TERMS}. "
                "Separate phrases with commas."
            )


class Synonym(models.Model):
    phrases = models.CharField(
        max_length=500,
        validators=[validate_phrases],
        help_text="Separated by commas, such as “couch, sofa, settee”. Each finds the others.",
    )
    also_finds = models.CharField(
        max_length=500,
        blank=True,
        validators=[validate_phrases],
        help_text="For one direction only: the phrases above find these, and not each other.",
    )
    note = models.CharField(max_length=500, blank=True)

    def __str__(self) -> str:
        return f"{self.phrases} → {self.also_finds}" if self.also_finds else self.phrases

    def clean(self) -> None:
        if self.phrases and all(
            tokenize_text(source) == tokenize_text(target) for source, target in self.iter_pairs()
        ):
            raise ValidationError(
                "Enter at least two phrases that differ by more than case, accents or punctuation."
            )

    def iter_pairs(self) -> Iterator[tuple[str, str]]:
        """Yield each phrase of a query with each phrase that it also finds."""
        phrases = split_phrases(self.phrases)
        if self.also_finds:
            return product(phrases, split_phrases(self.also_finds))
        return permutations(phrases, 2)
