"""The values of `reason.kind` in API responses."""

from enum import StrEnum
from typing import Self


class ReasonKind(StrEnum):
    """Why a listing is in a list. Scores are comparable only within one kind."""

    description: str

    def __new__(cls, value: str, description: str = "") -> Self:
        member = str.__new__(cls, value)
        member._value_ = value
        member.description = description
        return member

    # From the user's history
    REVISIT = "revisit", "The user has interacted with this listing."
    RELISTED = "relisted", "A relisting of a listing that the user interacted with."
    SIMILAR = "similar", "Its text or photo is like that of a listing, a search or the seed."
    FURTHER_MATCH = "further_match", "A weaker text match, used to fill a short list."
    COVISIT = "covisit", "Co-visited with one of the user's listings, or similar to one that was."
    TASTE = "taste", "Collaborative filtering scores it highly for the user."
    SELLER = "seller", "From the seller of a listing that the user interacted with."
    CATEGORY = "category", "From a category that the user browsed, a related one, or the seed's."

    # From the user's bids and purchases
    OUTBID = "outbid", "A live auction on which the user was outbid."
    ENDING = "ending", "A listing that the user follows, and that ends within a day."
    SUBSTITUTE = "substitute", "Similar to an auction that the user lost or was outbid on."
    SEQUEL = "sequel", "Goes with the lot that the user last won."

    # From a search query
    SEARCH = "search", "It matches the words of the search query that the text quotes."
    FOLLOWS_SEARCH = "follows_search", "An alternative that matches the user's search."

    # From other users' baskets
    ALSO_VIEWED = "also_viewed", "Viewed on the same day as the seed, or as listings like it."
    COMPLEMENT = "complement", "Bought with the seed, or with or after listings like it."

    # Not personalized
    ORIGINAL_ORDER = "original_order", "A hit that `rerank` had no reason to move up."
    TRENDING = "trending", "Ranked by the number of distinct users who recently interacted with it."
    NEWEST = "newest", "Among the newest listings."
    AVAILABLE = "available", "A live listing to which no other kind applies."
    RANDOM = "random", "Sampled at random to fill a short list."
    ENDING_SOON = "ending_soon", "On the shelf of listings that end within a day."
    BARGAIN = "bargain", "An auction that is about to close well under its expected price."
    PROMOTED = "promoted", "On the shelf of listings that their sellers paid to promote."
    PINNED = "pinned", "Placed first by an operator's pin rule."

    # Only from the baselines of `evaluate`
    FREQUENT = "frequent", "Among the listings that the user interacted with most often."
    COLLABORATIVE = "collaborative", "Ranked by the `als` or `itemknn` baseline."


# The kinds with which a ranking is filled where nothing ties a listing to the request
NON_PERSONALIZED_KINDS = frozenset(
    {ReasonKind.TRENDING, ReasonKind.NEWEST, ReasonKind.AVAILABLE, ReasonKind.PINNED}
)
