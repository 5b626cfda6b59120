"""Resolves a query's concepts to the postings lists of every field."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.query.analyzer import analyze_query
from recommender.core.query.concepts import Concept, Form, FormKind
from recommender.core.query.word_forms import find_word_forms
from recommender.core.structures.arrays import Floats
from recommender.core.structures.hashing import hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.core.text.languages import PREPOSITIONS
from recommender.core.vectors.semantic import SemanticSpace
from recommender.core.vectors.word_synonyms import find_synonym


class Field(IntEnum):
    """Where a listing has a concept. Concept `i` has bit `FIELD_COUNT * i + field` of a mask."""

    TITLE = 0
    TITLE_VARIANT = 1  # a loose form, such as a compound, or a word of similar meaning
    CATEGORY = 2  # the name of the category or of an ancestor
    ATTRIBUTE = 3
    DESCRIPTION = 4


FIELD_COUNT = len(Field)
PROMINENT_FIELDS = sum(1 << field for field in Field if field != Field.DESCRIPTION)
MAX_CONCEPTS = 63 // FIELD_COUNT  # of a longer query, the rarest are kept
MIN_TITLE_WEIGHT = 0.8  # a form that weighs less is a TITLE_VARIANT

# A word in fewer titles than this is expanded to words of similar meaning.
_RARE_WORD_COUNT = 10
_SIMILAR_WORD_COUNT = 3
_MIN_COSINE = 0.6
_SIMILAR_WORD_WEIGHT = 0.5
_MIN_VARIANT_WEIGHT = 0.6  # of a term that matches in a field other than the title
_MIN_IDF = 1.0  # of filler that a query uses as a name


class PlannedConcept(NamedTuple):
    term: str
    forms: tuple[Form, ...]  # in titles
    category_codes: list[int]
    facet_codes: list[int]
    description_codes: list[int]


@dataclass(frozen=True)
class SearchPlan:
    corrected_query: str | None
    concepts: list[PlannedConcept]  # in the query's order, without filler
    weights: Floats  # by concept: its share of the query's IDF
    head: int  # the concept that names the product: the last one before any preposition

    @property
    def concept_mask(self) -> int:
        return (1 << len(self.concepts)) - 1


def build_search_plan(
    index: ListingIndex, semantic: SemanticSpace | None, query: str
) -> SearchPlan:
    """Analyze `query`. A word that no title or category has matches words of similar meaning.

    The head also matches its synonym, if the titles have one.
    """
    analyzed = analyze_query(index, query)
    weighted = [concept for concept in analyzed.concepts if concept.weight]
    weights = np.array([_compute_weight(index, concept) for concept in weighted])
    if len(weighted) > MAX_CONCEPTS:
        kept = np.sort(np.argsort(-weights, kind="stable")[:MAX_CONCEPTS])
        weighted = [weighted[position] for position in kept]
        weights = weights[kept]
    concepts = [_plan_concept(index, concept) for concept in weighted]
    head = _find_head(analyzed.concepts, [concept.term for concept in concepts])
    if concepts and concepts[head].forms:
        concepts[head] = _add_synonym(index, semantic, concepts[head])
    concepts = [
        concept
        if concept.forms or concept.category_codes
        else _add_similar_words(semantic, concept)
        for concept in concepts
    ]
    return SearchPlan(analyzed.corrected_text, concepts, weights / (weights.sum() or 1), head)


def expand_rare_words(
    index: ListingIndex, semantic: SemanticSpace | None, plan: SearchPlan
) -> SearchPlan:
    """Return `plan` with words of similar meaning for those that few titles have."""

    def expand(concept: PlannedConcept) -> PlannedConcept:
        codes = np.array([form.codes[0] for form in concept.forms], np.int64)
        is_rare = 0 < index.count_listings(codes).sum() < _RARE_WORD_COUNT
        return _add_similar_words(semantic, concept) if is_rare else concept

    return replace(plan, concepts=list(map(expand, plan.concepts)))


def _compute_weight(index: ListingIndex, concept: Concept) -> float:
    """Return the weight of `concept` times the IDF of its most frequent close form."""
    idf = index.vocabulary.idf
    unknown_code = len(idf) - 1
    form_idfs = [
        max(idf.item(min(code, unknown_code)) for code in form.codes)
        for form in concept.forms
        if form.weight >= MIN_TITLE_WEIGHT
    ]
    return float(concept.weight * max(min(form_idfs, default=idf.item(unknown_code)), _MIN_IDF))


def _plan_concept(index: ListingIndex, concept: Concept) -> PlannedConcept:
    terms = [term for term, weight in concept.variants.items() if weight >= _MIN_VARIANT_WEIGHT]
    keys = hash_ids(terms)
    facet_terms = index.facet_terms
    description_codes = index.descriptions.encoder.codes.get(keys)
    return PlannedConcept(
        concept.term,
        concept.forms,
        category_codes=index.taxonomy.find_codes_by_terms(terms),
        facet_codes=facet_terms.postings.get_rows(facet_terms.encoder.codes.get(keys)).tolist(),
        description_codes=[code for code in description_codes.tolist() if code != MISSING],
    )


def _add_similar_words(semantic: SemanticSpace | None, concept: PlannedConcept) -> PlannedConcept:
    """Expand only a word that the encoder knows: the vector of any other reflects its spelling."""
    term = concept.term
    if not (semantic and term.isalpha() and semantic.encoder.is_known_word(term)):
        return concept
    known_codes = {code for form in concept.forms for code in form.codes}
    nearest = semantic.find_nearest_terms(term, _SIMILAR_WORD_COUNT + len(known_codes), _MIN_COSINE)
    codes = [code for code in nearest.codes.tolist() if code not in known_codes]
    forms = [Form((code,), _SIMILAR_WORD_WEIGHT, FormKind.SYNONYM) for code in codes]
    return concept._replace(forms=(*concept.forms, *forms[:_SIMILAR_WORD_COUNT]))


def _add_synonym(
    index: ListingIndex, semantic: SemanticSpace | None, concept: PlannedConcept
) -> PlannedConcept:
    synonym = find_synonym(semantic, concept.term) if semantic else None
    forms = [
        Form(form.codes, _SIMILAR_WORD_WEIGHT, FormKind.SYNONYM)
        for form in (find_word_forms(index, synonym) if synonym else ())
        if form.weight >= MIN_TITLE_WEIGHT
    ]
    return concept._replace(forms=(*concept.forms, *forms))


def _find_head(all_concepts: list[Concept], kept_terms: list[str]) -> int:
    head = -1
    for concept in all_concepts:
        if concept.term in PREPOSITIONS and head >= 0:
            break
        if concept.term in kept_terms:
            head = kept_terms.index(concept.term)
    return head
