"""The buyers' preferences and state.

A preference is represented by a target lot, which need not be for sale. It specifies a product,
brand, model, style, variant, price level and seller at once. A buyer has several permanent
interests, and at times a goal: a target that takes priority for a few days.
"""

import numpy as np
from numpy.random import Generator

from evaluation.simulator.actions import NONE, map_event_types
from evaluation.simulator.lots import Lots
from evaluation.simulator.market import PeriodResult
from evaluation.simulator.sampling import (
    compute_prefix_sums,
    draw_bernoulli,
    draw_from_ranges,
    draw_weighted,
    draw_zipf_ranks,
)
from recommender.core.data.dataset import FEEDBACK_TYPES, EventType
from recommender.core.structures.arrays import DAY, Array, Ints, Mask

SELLER_SHARE = 0.1  # of users
LOCAL_BUYER_SHARE = 0.2  # of users, who prefer the sellers of one city
MIN_INTERESTS = 2
MAX_INTERESTS = 6
RELATED_INTEREST_SHARE = 0.5  # of users, whose second interest is a complement of the first
# One uniform draw selects each target: a complement below the first, a random lot above the second.
COMPLEMENT_THRESHOLD = 0.15
RANDOM_TARGET_THRESHOLD = 0.8

MEAN_GOAL_DAYS = 3
NEW_GOAL_PROBABILITY = 0.6  # that a random target becomes a goal
GOAL_TARGET_PROBABILITY = 0.6  # that an active goal is the next target
SUBSTITUTE_GOAL_PROBABILITY = 0.7  # after losing an auction
COMPLEMENT_GOAL_PROBABILITY = 0.5  # after a purchase

# The probability of following a lot after an event of each type.
FOLLOW_PROBABILITIES = {
    EventType.VIEW: 0.2,
    EventType.WATCH: 1,
    EventType.BID: 1,
    EventType.PURCHASE: 0.7,
    EventType.DISMISS: 1,  # these two supersede the pair's follow, and are then dropped
    EventType.UNWATCH: 1,
}
MEAN_FOLLOW_DAYS_AFTER_VIEW = 3
MEAN_FOLLOW_DAYS = 14
FOLLOW_DTYPE = np.dtype(
    [("user", np.int32), ("lot", np.int32), ("type", np.int8), ("expires_at", np.int64)]
)


class Buyers:
    """Columns by user, and the lots that each user follows."""

    def __init__(self, lots: Lots, count: int, rng: Generator) -> None:
        self._lots = lots
        self._rng = rng
        self._lots_by_product = np.argsort(lots.product, kind="stable")
        self._product_offsets = np.append(0, np.cumsum(np.bincount(lots.product)))
        self._popularity_prefix_sums = compute_prefix_sums(lots.popularity[self._lots_by_product])

        self.activity = rng.lognormal(0, 1.2, count)
        self.log_price_offset = rng.normal(0, 0.35, count)  # preferred price over the typical one
        self.propensity = rng.lognormal(-0.1, 0.5, count)  # to watch, bid and buy
        self.seller = np.full(count, NONE)
        seller_count = min(int(count * SELLER_SHARE), len(lots.sellers) // 2)
        sellers = rng.choice(len(lots.sellers), seller_count, replace=False)
        self.seller[count - seller_count :] = sellers

        home_rng = rng.spawn(1)[0]
        homes = home_rng.choice(lots.sellers.location, count)
        self.home = np.where(draw_bernoulli(home_rng, LOCAL_BUYER_SHARE, count), homes, NONE)

        self._interests = self._draw_random_lots(count * MAX_INTERESTS).reshape(count, -1)
        is_related = draw_bernoulli(rng, RELATED_INTEREST_SHARE, count)
        self._interests[is_related, 1] = self._draw_complements(self._interests[is_related, 0])
        self._interest_count = rng.integers(MIN_INTERESTS, MAX_INTERESTS + 1, count)
        self._goal_lot = np.zeros(count, dtype=np.int64)
        self._goal_expires_at = np.zeros(count, dtype=np.int64)
        self.follows = np.zeros(0, dtype=FOLLOW_DTYPE)

    def __len__(self) -> int:
        return len(self.activity)

    def draw_visitors(self, count: int, now: int) -> Ints:
        """Draw `count` users with replacement. An active goal doubles a user's weight."""
        return draw_weighted(self._rng, self.activity * (1 + (self._goal_expires_at > now)), count)

    def draw_targets(self, users: Ints, now: int) -> tuple[Ints, Mask]:
        """Return a target lot for each entry of `users`, and whether it is that user's goal."""
        rng = self._rng
        count = len(users)
        targets = self._interests[users, draw_zipf_ranks(rng, self._interest_count[users])]
        draws = rng.random(count)
        is_complement = draws < COMPLEMENT_THRESHOLD
        is_random = draws > RANDOM_TARGET_THRESHOLD
        targets[is_complement] = self._draw_complements(targets[is_complement])
        targets[is_random] = self._draw_random_lots(int(is_random.sum()))

        is_new_goal = is_random & (self._goal_expires_at[users] <= now)
        is_new_goal &= draw_bernoulli(rng, NEW_GOAL_PROBABILITY, count)
        self._start_goals(users[is_new_goal], targets[is_new_goal], now)
        has_goal = self._goal_expires_at[users] > now
        is_goal = is_new_goal | (has_goal & draw_bernoulli(rng, GOAL_TARGET_PROBABILITY, count))
        return np.where(is_goal, self._goal_lot[users], targets), is_goal

    def apply_result(self, result: PeriodResult, now: int) -> None:
        """Give losers a substitute goal and winners a complement goal, and update `follows`."""
        losers, lost_lots = np.array(result.losses, dtype=np.int64).reshape(-1, 2).T
        has_goal = draw_bernoulli(self._rng, SUBSTITUTE_GOAL_PROBABILITY, len(losers))
        self._start_goals(losers[has_goal], lost_lots[has_goal], now)

        winners, won_lots = np.array(result.wins, dtype=np.int64).reshape(-1, 2).T
        self._goal_expires_at[winners] = 0
        has_goal = draw_bernoulli(self._rng, COMPLEMENT_GOAL_PROBABILITY, len(winners))
        self._start_goals(winners[has_goal], self._draw_complements(won_lots[has_goal]), now)

        self._update_follows(result.events, winners, won_lots, now)

    def _update_follows(self, events: Array, winners: Ints, won_lots: Ints, now: int) -> None:
        """Add follows for some `events`. Drop expired ones, and those of won single-unit lots."""
        lots = self._lots
        probabilities = map_event_types(FOLLOW_PROBABILITIES, events["type"])
        is_followed = draw_bernoulli(self._rng, probabilities, len(events))
        is_followed &= (events["type"] != EventType.PURCHASE) | (lots.quantity[events["lot"]] > 1)
        new_follows = np.zeros(int(is_followed.sum()), dtype=FOLLOW_DTYPE)
        for name in ("user", "lot", "type"):
            new_follows[name] = events[name][is_followed]
        is_view = new_follows["type"] == EventType.VIEW
        mean_days = np.where(is_view, MEAN_FOLLOW_DAYS_AFTER_VIEW, MEAN_FOLLOW_DAYS)
        new_follows["expires_at"] = now + self._rng.exponential(mean_days * DAY)

        active_follows = self.follows.compress(self.follows["expires_at"] > now)
        follows = np.concatenate([active_follows, new_follows])
        pairs = follows["user"].astype(np.int64) * len(lots) + follows["lot"]
        # Keep one row for each (user, lot) pair: the latest with the highest event type.
        order = np.argsort(pairs * len(EventType) + follows["type"], kind="stable")
        last_rows = order[np.diff(pairs[order], append=-1) != 0]
        last_rows = last_rows[~np.isin(follows["type"][last_rows], FEEDBACK_TYPES)]
        won_pairs = (winners * len(lots) + won_lots)[lots.quantity[won_lots] == 1]
        self.follows = follows.take(last_rows[~np.isin(pairs[last_rows], won_pairs)])

    def _draw_complements(self, lots: Ints) -> Ints:
        products = self._lots.catalog.draw_complements(self._rng, self._lots.product[lots])
        return self._draw_lots(self._product_offsets[products], self._product_offsets[products + 1])

    def _draw_random_lots(self, count: int) -> Ints:
        return self._draw_lots(np.zeros(count, dtype=np.int64), np.full(count, len(self._lots)))

    def _draw_lots(self, starts: Ints, stops: Ints) -> Ints:
        """Draw by popularity from each range of `_lots_by_product`."""
        indexes = draw_from_ranges(self._rng, self._popularity_prefix_sums, starts, stops)
        return self._lots_by_product[indexes]

    def _start_goals(self, users: Ints, target_lots: Ints, now: int) -> None:
        self._goal_lot[users] = target_lots
        self._goal_expires_at[users] = now + self._rng.exponential(MEAN_GOAL_DAYS * DAY, len(users))
