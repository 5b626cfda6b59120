"""What each merchandising rule does now, and which rules apply to a listing."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from django.db.models import Q
from django.utils import timezone

from recommender.core.index.filters import NO_FILTER, compute_allowed_mask
from recommender.core.index.listing_index import ListingIndex
from recommender.core.structures.arrays import Ints
from recommender.core.structures.hashing import hash_id
from recommender.core.structures.key_map import MISSING
from recommender.core.structures.tree import iter_ancestors
from recommender.models import Category, Listing, Rule
from recommender.services.diagnostics.lookups import load_listings_by_id
from recommender.services.live import live
from recommender.services.serving.blocklist import Blocklist
from recommender.services.serving.rules import get_active_rules


class RuleEffect(NamedTuple):
    rule: Rule
    target_name: str | None  # a title, a category's name or a seller id; None if there is none
    state: str  # live, no effect, upcoming or ended
    note: str  # how many listings it affects, or why it has no effect


class _Coverage(NamedTuple):
    """Counts of the listings that a rule's target has."""

    indexed_count: int  # live or not
    live_count: int
    unblocked_count: int


def describe_rule_effects(rules: Sequence[Rule]) -> list[RuleEffect]:
    """Return the effect of each of `rules`, given the live listings and the blocks in force."""
    if not rules:
        return []
    now = timezone.now()
    listings = load_listings_by_id(_select_target_ids(rules, Rule.Target.LISTING))
    categories = Category.objects.in_bulk(_select_target_ids(rules, Rule.Target.CATEGORY))
    item_filter = get_active_rules(now.timestamp()).apply_blocks(NO_FILTER)
    coverages = []
    with live() as replica:
        replica.catch_up()
        index = replica.index
        is_live = index.get_live_mask(now.timestamp())
        is_allowed = compute_allowed_mask(index, item_filter, now.timestamp())
        for rule in rules:
            rows = _find_target_rows(index, rule)
            coverages.append(
                _Coverage(len(rows), int(is_live[rows].sum()), int(is_allowed[rows].sum()))
            )
    effects = []
    for rule, coverage in zip(rules, coverages, strict=True):
        listing = listings.get(rule.target_id) if rule.target == Rule.Target.LISTING else None
        category = categories.get(rule.target_id) if rule.target == Rule.Target.CATEGORY else None
        name = str(target) if (target := listing or category) else None
        has_target = bool(target or coverage.indexed_count)
        if rule.target == Rule.Target.SELLER:
            name = rule.target_id
            has_target = has_target or Listing.objects.filter(seller_id=name).exists()
        state, note = _describe_state(rule, listing, coverage, now, has_target=has_target)
        effects.append(RuleEffect(rule, name, state, note))
    return effects


def list_listing_rules(listing: Listing) -> list[Rule]:
    """Return the unended rules on `listing`, its seller, its category or an ancestor of that."""
    category_ids = []
    if listing.category_id:
        category_ids = list(iter_ancestors(listing.category_id, _load_parent_id))
    is_target = (
        Q(target=Rule.Target.LISTING, target_id=listing.item_id)
        | Q(target=Rule.Target.SELLER, target_id=listing.seller_id or "")
        | Q(target=Rule.Target.CATEGORY, target_id__in=category_ids)
    )
    return list(Rule.objects.filter(is_target).exclude(ends_at__lte=timezone.now()).order_by("pk"))


def find_blocked_ids(listings: Iterable[Listing]) -> set[str]:
    """Return the item ids of those of `listings` that a block rule hides now."""
    rules = get_active_rules(timezone.now().timestamp())
    with live() as replica:
        blocklist = Blocklist.from_rules(rules, replica.index.taxonomy)
    return {
        listing.item_id
        for listing in listings
        if blocklist.is_blocked_by_id(listing.item_id, listing.category_id, listing.seller_id)
    }


def _load_parent_id(category_id: str) -> str | None:
    return Category.objects.filter(pk=category_id).values_list("parent_id", flat=True).first()


def _select_target_ids(rules: Iterable[Rule], target: Rule.Target) -> list[str]:
    return [rule.target_id for rule in rules if rule.target == target]


def _find_target_rows(index: ListingIndex, rule: Rule) -> Ints:
    key = hash_id(rule.target_id.strip())
    if rule.target == Rule.Target.CATEGORY:
        return index.category_postings.get_rows(index.taxonomy.get_subtree_codes([key]))
    if rule.target == Rule.Target.SELLER:
        codes = index.sellers.codes.get(np.array([key]))
        return index.seller_postings.get_rows(codes[codes != MISSING])
    rows = index.get_rows(np.array([key]))
    indexed_rows: Ints = rows[rows != MISSING]
    return indexed_rows


def _describe_state(
    rule: Rule, listing: Listing | None, coverage: _Coverage, now: datetime, *, has_target: bool
) -> tuple[str, str]:
    """Return the `state` and the `note` of a `RuleEffect`.

    `has_target` is whether the target exists. A block then has an effect without a live listing.
    """
    if rule.ends_at and rule.ends_at <= now:
        return "ended", ""
    is_effective_block = rule.action == Rule.Action.BLOCK and has_target
    cause = "" if is_effective_block else _find_no_effect_cause(rule, listing, coverage)
    if rule.starts_at and rule.starts_at > now:
        return "upcoming", cause
    if cause:
        return "no effect", cause
    if is_effective_block and not coverage.live_count:
        return "live", "No live listing. It keeps ended ones out of reasons and comparable sales."
    if rule.target == Rule.Target.LISTING:
        return "live", ""
    count = coverage.live_count if rule.action == Rule.Action.BLOCK else coverage.unblocked_count
    return "live", f"Applies to {count:,} live listing{'' if count == 1 else 's'}."


def _find_no_effect_cause(rule: Rule, listing: Listing | None, coverage: _Coverage) -> str:
    if rule.action == Rule.Action.BOOST and rule.factor == 1:
        return "A factor of 1 changes no rank."
    if rule.action == Rule.Action.PIN and rule.target != Rule.Target.LISTING and not rule.slots:
        return "It has no slots."
    if rule.target != Rule.Target.LISTING:
        if not coverage.live_count:
            return f"No live listing has the {rule.target} id “{rule.target_id}”."
    elif listing is None:
        return f"No listing has the id “{rule.target_id}”."
    elif (status := listing.get_status()) != "live":
        return f"The listing is not live: {status}."
    if rule.action != Rule.Action.BLOCK and not coverage.unblocked_count:
        return "A block rule overrides it."
    return ""
