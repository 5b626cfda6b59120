"""Finds the users who were lately outbid on an auction like the seed, or lost one."""

from collections.abc import Callable

import numpy as np

from recommender.core.audience.similar_listings import SimilarListings
from recommender.core.context.bid_status import SUBSTITUTE_WINDOW, classify_trades
from recommender.core.data.dataset import Events
from recommender.core.index.taxonomy import UNCATEGORIZED
from recommender.core.model.serving_state import ServingState
from recommender.core.structures.arrays import Keys, Mask

# Returns the bids and purchases on those listings from a Unix time on, sorted by time.
type LoadTrades = Callable[[Keys, float], Events]

_MIN_COSINE = 0.5
_MAX_LOT_COUNT = 200


def find_missed_bids(
    state: ServingState, seed: int, similar: SimilarListings, now: float, load_trades: LoadTrades
) -> tuple[Events, Mask]:
    """Return each user's last bid on each lot that they do not lead, and whether that lot is live.

    The bids are newest first. A user who has since bought one of the lots is left out.
    """
    index = state.index
    counters = state.activity.counters
    since = now - SUBSTITUTE_WINDOW
    categories = index.content.category
    lacks_category = (categories[similar.rows] == UNCATEGORIZED) | (
        categories[seed] == UNCATEGORIZED
    )
    is_alike = (similar.cosines >= _MIN_COSINE) & (lacks_category | (similar.category_weights > 0))
    rows = index.get_rows(index.content.key[similar.rows[is_alike]])  # a listing may have moved
    last_bid_at = state.activity.bids.columns.values.last_bid_at[counters.bid_index[rows]]
    # A sale without bids matters only as its buyer's purchase.
    is_sold = counters.is_sold[rows] & index.mutable.is_unique[rows]
    traded_rows = np.append(rows[last_bid_at > since], rows[is_sold & (last_bid_at <= since)])
    trades = load_trades(index.content.key[traded_rows[:_MAX_LOT_COUNT]], since)
    status = classify_trades(state, trades, now)
    missed = np.sort(np.append(status.outbid, status.lost))[::-1]
    purchases = trades[np.sort(status.won)]
    bought_at = dict(zip(purchases.user.tolist(), purchases.time.tolist(), strict=True))
    user_bought_at = [bought_at.get(user, -np.inf) for user in trades.user[missed].tolist()]
    missed = missed[trades.time[missed] > np.array(user_bought_at)]
    return trades[missed], np.isin(missed, status.outbid)
