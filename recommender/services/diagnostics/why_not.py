"""Explains a listing's rank in a user's list, or finds the pipeline stage that excludes it."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.utils import timezone
from django.utils.formats import date_format

from recommender.core.context.dismissals import find_dismissed_keys
from recommender.core.context.ranking_request import Ranking
from recommender.core.context.request_context import RequestContext
from recommender.core.index.filters import ItemFilter
from recommender.core.index.listing_index import ListingIndex
from recommender.core.postprocessing.merchandising import MerchandisingRules, RuleTarget
from recommender.core.postprocessing.rule_ranker import RuleRanker
from recommender.core.recommenders.content_based import ContentBasedRecommender
from recommender.core.recommenders.hybrid.candidates.generation import (
    build_hybrid_context,
    generate_candidates,
    merge_candidates,
)
from recommender.core.recommenders.query_profile import QueryProfile
from recommender.core.recommenders.registry import get_recommender
from recommender.core.vectors.sparse import SparseSpace
from recommender.core.vectors.vector_space import VectorSpace
from recommender.models import Listing
from recommender.services.diagnostics.user_inspection import (
    LIST_LENGTH,
    build_preview_query,
    get_assigned_recommender,
    select_category_candidates,
)
from recommender.services.live import live
from recommender.services.serving.list_context import ListContext
from recommender.services.serving.pipeline import build_filter, load_context
from recommender.services.serving.rankers import PersonalRanker

_LONG_LIST_LENGTH = 200  # of the list in which an outranked listing is looked up


class Diagnosis(NamedTuple):
    kind: str
    text: str


def explain_listing_rank(user_id: str, item_id: str, recommender: str) -> Diagnosis:
    """Explain why `item_id` is, or is not, in the list that `recommender` gives `user_id`."""
    if (listing := Listing.objects.filter(pk=item_id).first()) is None:
        return Diagnosis("unknown", "No listing has this id. It was never sent, or it was deleted.")
    if diagnosis := _diagnose_status(listing):
        return diagnosis
    if listing.seller_id == user_id:
        return Diagnosis("own", "This user is its seller, and sellers are not shown their own.")
    # An experiment arm's parameters apply only to a query that names no recommender.
    is_assigned = recommender == get_assigned_recommender(user_id)
    query = build_preview_query(user_id, "" if is_assigned else recommender)
    context = load_context("recommendations", query)
    with live() as replica:
        replica.catch_up()
        if (row := replica.index.get_row(item_id)) < 0:
            return Diagnosis("unindexed", "It is live, but this process's index does not hold it.")
        if diagnosis := _diagnose_blocks(context.rules, replica.index, row):
            return diagnosis
        dismissed_keys = find_dismissed_keys(replica.artifact.state, context.user.dismissals)
        if replica.index.content.key[row] in dismissed_keys:
            return Diagnosis(
                "dismissed", "The user dismissed it, an earlier listing of it or a duplicate."
            )
        item_filter = build_filter(context, replica.artifact.state)
        ranker = PersonalRanker(recommender)
        served = ranker.rank_list(context, replica, item_filter)
        rule_ranker = ranker.build_rule_ranker(context, replica)
        diagnosis = _diagnose_rank(context, rule_ranker, item_filter, served, row)
    if served.recommender == recommender:
        return diagnosis
    prefix = f"{recommender} is not trained, so {served.recommender} answers."
    return Diagnosis(diagnosis.kind, f"{prefix} {diagnosis.text}")


def _diagnose_status(listing: Listing) -> Diagnosis | None:
    """Return why `listing` is not live, or None if it is."""
    match listing.get_status():
        case "closed" if closed_at := listing.effective_closed_at:
            return Diagnosis("closed", f"It was sold or withdrawn on {_format_time(closed_at)}.")
        case "ended" if listing.ends_at:
            return Diagnosis("ended", f"It ended on {_format_time(listing.ends_at)}.")
        case "sold out":
            return Diagnosis("closed", "Its quantity is 0.")
        case "upcoming" if listed_at := listing.listed_at:
            return Diagnosis("upcoming", f"It does not open until {_format_time(listed_at)}.")
    return None


def _format_time(timestamp: datetime) -> str:
    return date_format(timezone.localtime(timestamp), "j M Y, H:i")


def _diagnose_blocks(rules: MerchandisingRules, index: ListingIndex, row: int) -> Diagnosis | None:
    blocked_ids_by_kind = {
        "listing": rules.blocked_items,
        "seller": rules.blocked_sellers,
        "category": rules.blocked_categories,
    }
    for kind, target_ids in blocked_ids_by_kind.items():
        for target_id in target_ids:
            if RuleTarget(kind, target_id).match_rows(index, np.array([row]))[0]:
                return Diagnosis("blocked", f"A rule blocks the {kind} “{target_id}”.")
    return None


def _diagnose_rank(
    context: ListContext, ranker: RuleRanker, item_filter: ItemFilter, served: Ranking, row: int
) -> Diagnosis:
    """Look `row` up in the `served` list, in the list before rules, and in a longer list."""
    name = served.recommender
    if rank := _find_rank(served, row):
        return Diagnosis("shown", f"It is in the list, at place {rank}.")
    request = context.build_request_context(ranker.engine, item_filter)
    if rank := _find_rank(ranker.rank_without_rules(item_filter, LIST_LENGTH), row):
        kind, cause = _diagnose_rules(context, request.index, row)
        return Diagnosis(kind, f"{name} puts it at place {rank}, but {cause}")
    if rank := _find_rank(ranker.rank_without_rules(item_filter, _LONG_LIST_LENGTH), row):
        rank_text = f"In a list of {_LONG_LIST_LENGTH}, {name} puts it at place {rank}."
    else:
        rank_text = f"Nor would a list of {_LONG_LIST_LENGTH} hold it."
    kind, cause = _diagnose_recommender(name, request, row)
    return Diagnosis(kind, f"{cause} {rank_text}")


def _find_rank(ranking: Ranking, row: int) -> int | None:
    """Return the 1-based rank of `row` in `ranking`."""
    positions = np.flatnonzero(ranking.rows == row)
    return int(positions[0]) + 1 if len(positions) else None


def _diagnose_rules(context: ListContext, index: ListingIndex, row: int) -> Diagnosis:
    """Return which rule removed `row` from the recommender's own list."""
    if index.content.key[row] in context.user.fatigue.ignored_keys:
        return Diagnosis("ignored", "the user has seen and ignored it on earlier visits.")
    if context.rules.pins or context.rules.boosts:
        return Diagnosis("displaced", "the pins and boosts in force push it off the list.")
    return Diagnosis("displaced", "not once the listings the user ignored have given way.")


def _diagnose_recommender(name: str, request: RequestContext, row: int) -> Diagnosis:
    if name == "trending":
        return Diagnosis("outranked", "Others are more popular right now, or as popular and newer.")
    if not len(request.history):
        return Diagnosis(
            "no_history", "Nothing is known of this user, so the list is not personal."
        )
    if name == "lastitems" and row not in request.interacted_rows:
        return Diagnosis(
            "unvisited", "The user has not visited it lately, which is what lastitems goes by."
        )
    if name == "randomized":
        return Diagnosis(
            "chance", "randomized draws by chance from the user's first few categories."
        )
    if name == "hybrid":
        return _diagnose_hybrid(request, row)
    if isinstance(recommender := get_recommender(name), ContentBasedRecommender):
        return _diagnose_content_based(recommender.get_space(request), request, row)
    return Diagnosis("outranked", "It is live and allowed, but others come first.")


def _diagnose_hybrid(request: RequestContext, row: int) -> Diagnosis:
    candidates_by_source = generate_candidates(build_hybrid_context(request))
    count = len(merge_candidates(candidates_by_source))
    sources = [source for source, rows in candidates_by_source.items() if row in rows]
    if not sources:
        return Diagnosis(
            "not_proposed", f"It is not among the {count} candidates that the sources proposed."
        )
    return Diagnosis(
        "outranked",
        f"It is one of {count} candidates, proposed by {', '.join(sources)}. Others scored "
        "higher, or it gave way to the page's rules on sellers, duplicates and variety.",
    )


def _diagnose_content_based(space: VectorSpace, request: RequestContext, row: int) -> Diagnosis:
    index = request.index
    profile = QueryProfile.from_context(request).select_diverse_queries(
        space, request.parameters.n_searches
    )
    scope = select_category_candidates(request, profile.categories)
    if not scope.category_mask[index.content.category[row]]:
        return Diagnosis(
            "category",
            f"Its category is not searched: the {len(scope.categories):,} that rank higher "
            f"for this user already hold {scope.listing_count:,} candidates.",
        )
    if not isinstance(space, SparseSpace):
        return Diagnosis(
            "outranked", "It is a candidate, but others are closer to the user's word queries."
        )
    term_codes = index.title_terms.row_terms.get_row(row)
    shared_codes = term_codes[np.isin(term_codes, profile.queries.codes)]
    if not (shared_terms := index.title_terms.terms.get_strings(shared_codes)):
        return Diagnosis(
            "no_words", "It is a candidate, but has no word of the user's word queries."
        )
    return Diagnosis(
        "outranked",
        f"It is a candidate and shares “{' '.join(shared_terms)}” with the user's word queries, "
        "but others match them better.",
    )
