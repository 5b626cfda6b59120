"""The second stage of ranking: a linear model over features of the best hits."""

import numpy as np

from recommender.core.index.listing_index import ListingIndex
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.query.concepts import FormKind
from recommender.core.search.query_plan import (
    FIELD_COUNT,
    MIN_TITLE_WEIGHT,
    PROMINENT_FIELDS,
    Field,
    SearchPlan,
)
from recommender.core.search.retrieval import Hits
from recommender.core.structures.arrays import Floats, Ints
from recommender.core.structures.compiled import kernel
from recommender.core.structures.grouped_sums import find_first_occurrences
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.text.languages import PREPOSITIONS
from recommender.core.vectors.semantic import SemanticSpace
from recommender.core.vectors.soft_matching import compute_word_cosines

# Each feature is in [0, 1]. A "share" is of the query's concepts, weighted by IDF unless noted.
FEATURE_WEIGHTS = {
    "title_share": 3.0,  # times the weight of the form
    "title_share_unweighted": 2.5,
    "category_share": 6.0,
    "attribute_share": 4.0,  # of the concepts that the title lacks
    "description_share": 1.0,  # likewise
    "title_precision": 3.5,  # the share of the title's terms that match
    "bigram_share": 0.4,  # of the query's adjacent concepts, those adjacent in the title
    "joined_share": 2.5,  # likewise, of the pairs that some titles write as one word: "game boy"
    "head_presence": 1.0,  # a field other than the description has the query's head
    "head_match": 0.4,  # the query's head is the title's last term before any preposition
    "before_preposition": 0.5,  # the share matched before it: "iPhone", not "case for iPhone"
    "first_term_match": 0.7,
    "soft_share": 7.0,  # each concept counts the cosine of its nearest title term
    "category_feedback": 6.0,  # the root of the share of the top hits in the same category
}
_WEIGHTS = np.array(list(FEATURE_WEIGHTS.values()))
(
    _TITLE_SHARE,
    _TITLE_SHARE_UNWEIGHTED,
    _CATEGORY_SHARE,
    _ATTRIBUTE_SHARE,
    _DESCRIPTION_SHARE,
    _TITLE_PRECISION,
    _BIGRAM_SHARE,
    _JOINED_SHARE,
    _HEAD_PRESENCE,
    _HEAD_MATCH,
    _BEFORE_PREPOSITION,
    _FIRST_TERM_MATCH,
    _SOFT_SHARE,
    _CATEGORY_FEEDBACK,
) = range(_FEATURE_COUNT := len(FEATURE_WEIGHTS))
_FEEDBACK_TEMPERATURE = 2.5  # of the softmax over the scores without feedback
_TITLE_FIELDS = 1 << Field.TITLE | 1 << Field.TITLE_VARIANT
_CATEGORY_FIELD = 1 << Field.CATEGORY
_ATTRIBUTE_FIELD = 1 << Field.ATTRIBUTE
_DESCRIPTION_FIELD = 1 << Field.DESCRIPTION


def compute_relevance(
    index: ListingIndex, semantic: SemanticSpace | None, plan: SearchPlan, hits: Hits
) -> Floats:
    """Return the relevance of each of `hits`, in [0, 1]."""
    relevance: Floats = compute_features(index, semantic, plan, hits) @ _WEIGHTS / _WEIGHTS.sum()
    return relevance


def compute_features(
    index: ListingIndex, semantic: SemanticSpace | None, plan: SearchPlan, hits: Hits
) -> Floats:
    """Return the features of `hits`, which must not be empty: a column for each weight."""
    titles = index.title_terms.row_terms.take_rows(hits.rows)
    forms = [
        (code, position, form.weight)
        for position, concept in enumerate(plan.concepts)
        for form in concept.forms
        for code in form.codes
    ]
    form_table = np.array(forms, np.float64).reshape(-1, 3)
    preposition_codes = index.term_cache.get_current(
        ("preposition codes", ""), lambda: index.title_terms.get_codes(sorted(PREPOSITIONS))
    )
    joined_ends = _find_joined_ends(plan)
    features, strengths = _compute_word_features(
        titles,
        hits.field_masks,
        form_table,
        preposition_codes,
        plan.weights,
        plan.head,
        joined_ends,
    )
    if semantic and strengths.min() < MIN_TITLE_WEIGHT:
        _add_soft_matches(semantic, plan, titles, strengths)
    features[:, _SOFT_SHARE] = strengths @ plan.weights
    categories = index.content.category[hits.rows].astype(np.int64)
    features[:, _CATEGORY_FEEDBACK] = _compute_feedback(categories, features @ _WEIGHTS)
    return features


def _find_joined_ends(plan: SearchPlan) -> int:
    """Return the mask of the concepts that share a spelling with the previous one."""
    spellings = [
        {form.codes for form in concept.forms if form.kind == FormKind.SPELLING}
        for concept in plan.concepts
    ]
    return sum(1 << end for end in range(1, len(spellings)) if spellings[end - 1] & spellings[end])


def _add_soft_matches(
    semantic: SemanticSpace, plan: SearchPlan, titles: RaggedArray, strengths: Floats
) -> None:
    """Raise each of `strengths` without a close form to the cosine of the nearest title term."""
    is_missing = strengths < MIN_TITLE_WEIGHT
    hits = is_missing.any(axis=1).nonzero()[0]
    terms = [concept.term for concept in plan.concepts]
    cosines = compute_word_cosines(semantic, terms, titles.take_rows(hits))
    strengths[hits] = np.maximum(strengths[hits], cosines * is_missing[hits])


@kernel
def _compute_word_features(
    titles: RaggedArray,
    field_masks: Ints,
    form_table: Floats,
    preposition_codes: Ints,
    weights: Floats,
    head: int,
    joined_ends: int,
) -> tuple[Floats, Floats]:
    """Return the features, and the weight of each title's best form of each concept.

    A row of `form_table` has a term code, its concept and its weight.
    """
    concept_count = len(weights)
    features = np.zeros((len(field_masks), _FEATURE_COUNT))
    strengths = np.zeros((len(field_masks), concept_count))
    for hit, field_mask in enumerate(field_masks):
        title = titles.codes[titles.offsets[hit] : titles.offsets[hit + 1]]
        matched_count = 0
        previous_concepts = 0
        bigram_ends = 0
        leading_concepts = 0
        head_concepts = 0
        is_leading = True
        for position, code in enumerate(title):
            concepts = 0
            for form in range(len(form_table)):
                concept = int(form_table[form, 1])
                # The mask shows whether the title has all terms of a form that has several.
                if (
                    form_table[form, 0] == code
                    and field_mask >> FIELD_COUNT * concept & _TITLE_FIELDS
                ):
                    concepts |= 1 << concept
                    strengths[hit, concept] = max(strengths[hit, concept], form_table[form, 2])
            is_preposition = False
            for preposition_code in preposition_codes:
                is_preposition |= preposition_code == code
            if is_preposition and not concepts and position:
                is_leading = False
                continue
            matched_count += concepts != 0
            bigram_ends |= (previous_concepts | concepts) << 1 & concepts
            previous_concepts = concepts
            if is_leading:
                leading_concepts |= concepts
                head_concepts = concepts
            if not position:
                features[hit, _FIRST_TERM_MATCH] = concepts != 0
        features[hit, _TITLE_PRECISION] = matched_count / max(len(title), 1)
        features[hit, _HEAD_PRESENCE] = field_mask >> FIELD_COUNT * head & PROMINENT_FIELDS != 0
        features[hit, _HEAD_MATCH] = head_concepts >> head & 1
        for concept, weight in enumerate(weights):
            fields = field_mask >> FIELD_COUNT * concept
            strength = strengths[hit, concept]
            features[hit, _TITLE_SHARE] += weight * strength
            features[hit, _TITLE_SHARE_UNWEIGHTED] += strength / concept_count
            bigram_share = (bigram_ends >> concept & 1) / max(concept_count - 1, 1)
            features[hit, _BIGRAM_SHARE] += bigram_share
            features[hit, _JOINED_SHARE] += bigram_share * (joined_ends >> concept & 1)
            features[hit, _BEFORE_PREPOSITION] += weight * (leading_concepts >> concept & 1)
            features[hit, _CATEGORY_SHARE] += weight * (fields & _CATEGORY_FIELD != 0)
            if fields & _ATTRIBUTE_FIELD:
                features[hit, _ATTRIBUTE_SHARE] += weight * (1 - strength)
            elif fields & _DESCRIPTION_FIELD:
                features[hit, _DESCRIPTION_SHARE] += weight * (1 - strength)
    return features, strengths


@kernel
def _compute_feedback(categories: Ints, scores: Floats) -> Floats:
    """Return the root of each hit's category's share of the softmax of `scores`.

    A listing without a category gets the mean, so that it is neither favored nor buried.
    """
    groups = find_first_occurrences(categories)
    masses = np.zeros(len(scores))
    max_score = scores.max()
    for hit, score in enumerate(scores):
        if categories[hit] != UNCATEGORIZED:
            masses[groups[hit]] += np.exp((score - max_score) / _FEEDBACK_TEMPERATURE)
    total_mass = masses.sum()
    feedback = np.zeros(len(scores))
    if total_mass:
        mean_share = (masses * masses).sum() / total_mass**2
        for hit, group in enumerate(groups):
            is_categorized = categories[hit] != UNCATEGORIZED
            feedback[hit] = np.sqrt(masses[group] / total_mass if is_categorized else mean_share)
    return feedback
