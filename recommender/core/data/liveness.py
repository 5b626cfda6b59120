"""When a listing is live: the engine's only definition of the rule.

The database layer has the same rule in SQL, and in `Listing.get_status`. Times are seconds since
the epoch, and the predicates take arrays or scalars, in Python or in a kernel. `live_until`
comes from `Listings.live_until`, whose module the admin loads and so must not import numba.
"""

from typing import Any

from recommender.core.structures.compiled import jit_inline


@jit_inline
def has_ended(live_until: Any, now: float) -> Any:
    """Return whether the listing has ended or closed at or before `now`."""
    return live_until <= now


@jit_inline
def is_live(listed_at: Any, live_until: Any, now: float) -> Any:
    """Return whether `listed_at < now < live_until`."""
    return (listed_at < now) & (now < live_until)
