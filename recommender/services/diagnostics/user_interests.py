"""What `hybrid` infers from a user's history: interests and attribute affinities."""

from typing import NamedTuple

import numpy as np

from recommender.core.preferences.attributes import AttributeAffinity, describe_attribute_affinities
from recommender.core.recommenders.hybrid.interests.description import (
    InterestDescription,
    InterestProfile,
)
from recommender.core.structures.hashing import hash_id, hash_ids
from recommender.core.structures.key_map import MISSING
from recommender.services.diagnostics.user_inspection import build_preview_query
from recommender.services.lists import ItemList
from recommender.services.live import live
from recommender.services.serving.pipeline import build_filter, load_context

RECOMMENDER = "hybrid"


class InterestSummary(NamedTuple):
    description: InterestDescription
    category_name: str  # empty if unknown
    page_count: int  # the listings of the page that belong to it


class UserPreferences(NamedTuple):
    interests: list[InterestSummary]
    affinities: list[AttributeAffinity]
    page_length: int
    unassigned_count: int  # the listings of the page that belong to no interest


def summarize_preferences(user_id: str, page: ItemList) -> UserPreferences:
    """`page` is the list that `RECOMMENDER` gives `user_id` now."""
    context = load_context("recommendations", build_preview_query(user_id))
    if not len(context.user.history):
        return UserPreferences([], [], len(page.items), len(page.items))
    with live() as replica:
        item_filter = build_filter(context, replica.artifact.state)
        request = context.build_request_context(context.build_engine(replica), item_filter)
        profile = InterestProfile(request)
        rows = replica.index.get_rows(hash_ids(item.item_id for item in page.items))
        rows = rows[rows != MISSING]
        assigned = profile.assign_rows(rows) if len(profile) and len(rows) else np.zeros(0)
        taxonomy = replica.index.taxonomy
        interests = [
            InterestSummary(
                description,
                category_name=taxonomy.get_name(
                    taxonomy.get_code(hash_id(description.category_id))
                ),
                page_count=int(np.count_nonzero(assigned == interest)),
            )
            for interest, description in enumerate(profile.describe_interests())
        ]
        affinities = describe_attribute_affinities(request)
    unassigned_count = len(page.items) - sum(interest.page_count for interest in interests)
    return UserPreferences(interests, affinities, len(page.items), unassigned_count)
