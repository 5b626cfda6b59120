"""SQL expressions for a row of `recommender_listing` as it is served.

`models.catalogue.Listing` has the same rules in Python, and `core.data.liveness` for arrays.
"""

# The subquery hides the keys from the planner, which would otherwise estimate each of them.
WHERE_KEY_IN = "WHERE key = ANY((SELECT %b::bigint[])::bigint[])"
LISTING_WITH_CONTENT = "recommender_listing LEFT JOIN recommender_listingcontent USING (key)"
CURRENT_PRICE = "greatest(price, top_bid)"
# A superseded state has no sold_at, since replay derives it from the events.
REPORTED_CLOSED_AT = "least(closed_at, missing_since)"
EFFECTIVE_CLOSED_AT = "least(closed_at, missing_since, sold_at)"


def build_not_ended_condition(at: str = "now()") -> str:
    """Return a condition for a listing that is live or upcoming at the SQL expression `at`."""
    return f"(least(ends_at, {EFFECTIVE_CLOSED_AT}) <= {at} OR quantity = 0) IS NOT TRUE"


def build_live_condition(at: str = "now()") -> str:
    return f"({build_not_ended_condition(at)} AND (listed_at >= {at}) IS NOT TRUE)"
