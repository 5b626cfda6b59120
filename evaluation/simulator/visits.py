"""Generates the actions of buyers' visits.

A visit starts with revisits of followed lots, and continues with one or more intents. An intent
opens a group of lots by a search, a category page or a link, and clicks on some of them.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evaluation.simulator.actions import (
    NONE,
    SearchFilter,
    build_actions,
    concatenate_actions,
    map_event_types,
)
from evaluation.simulator.buyers import Buyers
from evaluation.simulator.lot_groups import GroupKind, LotGroups
from evaluation.simulator.market import Market
from evaluation.simulator.sampling import compute_grouped_cumsum, draw_bernoulli, draw_weighted
from recommender.core.data.dataset import EventType, ListingFormat
from recommender.core.structures.arrays import Array, Ints, Mask

CANDIDATES_PER_CLICK = 4
MEAN_CLICK_INTERVAL = 75  # seconds

# By GroupKind: its probability for an interest and for a goal, and that it is opened by a search.
INTEREST_GROUP_PROBABILITIES = np.array([0.36, 0.17, 0.08, 0.16, 0.11, 0.12])
GOAL_GROUP_PROBABILITIES = np.array([0.25, 0.22, 0.28, 0.2, 0.05, 0])
SEARCH_PROBABILITIES = np.array([0.3, 0.8, 0.8, 0.8, 0.8, 0])
FILTER_PROBABILITIES = np.array([0.8, 0.14, 0.06])  # by SearchFilter
ALL_CATEGORIES_PROBABILITY = 0.7  # that a search is not restricted to a category
CATEGORY_VIEW_PROBABILITY = 0.8  # for an intent without a search

# By the event that started a follow: the probability of a revisit, and its propensity multiplier.
REVISIT_PROBABILITIES = {
    EventType.VIEW: 0.2,
    EventType.WATCH: 0.3,
    EventType.BID: 0.5,
    EventType.PURCHASE: 0.2,
}
REVISIT_MULTIPLIERS = {
    EventType.VIEW: 2.0,
    EventType.WATCH: 5.0,
    EventType.BID: 16.0,
    EventType.PURCHASE: 12.0,
}
MAX_UNDILUTED_FOLLOWS = 4  # with more live follows, revisit probabilities fall in proportion
SNIPE_PROBABILITY = 0.3
SNIPE_MULTIPLIER = 16

# After a view, at a propensity of 1:
PURCHASE_PROBABILITY = 0.015
BID_PROBABILITY = 0.05
WATCH_PROBABILITY = 0.04
DISMISS_PROBABILITY = 0.005  # if nothing else follows, and whatever the propensity
UNWATCH_PROBABILITY = 0.05  # likewise, for a watched lot
BUY_NOW_PROBABILITY = 0.3  # that an offer takes the buy-now price, where there is one

# The utility of a candidate that shares this property with the target lot.
VARIANT_UTILITY = 0.8
BRAND_UTILITY = 0.8
STYLE_UTILITY = 0.6
SELLER_UTILITY = 1.0
HOME_UTILITY = 3.0  # of a candidate in a local buyer's city
PRICE_PENALTY = 1.5  # for each unit of log distance from the buyer's preferred price


@dataclass(frozen=True)
class SessionIntents:
    """Columns by intent."""

    user: Ints
    time: Ints
    target_lot: Ints
    group_kind: Ints
    search_filter: Ints  # a SearchFilter, or NONE if the intent has no search
    click_count: Ints
    is_goal: Mask


class VisitGenerator:
    def __init__(self, market: Market, buyers: Buyers, rng: Generator) -> None:
        self._market = market
        self._lots = market.lots
        self._buyers = buyers
        self._rng = rng
        self._groups = LotGroups(market.lots)

    def generate_actions(self, users: Ints, start: int, stop: int) -> Array:
        """Return the actions of visits by `users` that begin in [start, stop). Some end later."""
        self._groups.set_weights(self._market.compute_exposure(start, stop))
        # A user who is drawn twice makes one longer visit instead of two concurrent ones.
        users, draw_counts = np.unique(users, return_counts=True)
        arrival_times = self._rng.integers(start, stop, len(users))
        revisits, revisit_end_times = self._generate_revisits(users, arrival_times)
        intents = self._draw_intents(users, draw_counts, revisit_end_times, start)
        return concatenate_actions(
            [
                revisits,
                self._generate_entry_actions(intents),
                self._generate_clicks(intents),
                self._generate_snipes(start, stop),
            ]
        )

    def _generate_revisits(self, users: Ints, arrival_times: Ints) -> tuple[Array, Ints]:
        """Return the actions on followed lots, and the time at which each user finishes them."""
        rng = self._rng
        follows = self._buyers.follows
        visit_by_user = np.full(len(self._buyers), NONE)
        visit_by_user[users] = np.arange(len(users))
        follows = follows.compress(visit_by_user[follows["user"]] != NONE)
        visits = visit_by_user[follows["user"]]
        is_live = self._market.is_live(follows["lot"], arrival_times[visits])
        dilution = np.maximum(np.bincount(visits, is_live)[visits] / MAX_UNDILUTED_FOLLOWS, 1)
        probabilities = map_event_types(REVISIT_PROBABILITIES, follows["type"]) / dilution
        selected = np.flatnonzero(is_live & draw_bernoulli(rng, probabilities, len(follows)))
        # Group by visit, in random order within each.
        selected = selected[np.argsort(visits[selected] + rng.random(len(selected)))]
        follows = follows.take(selected)
        visits = visits[selected]
        intervals = rng.integers(16, 2 * MEAN_CLICK_INTERVAL, len(visits))
        actions = self._generate_views(
            times=arrival_times[visits] + compute_grouped_cumsum(intervals, visits) - intervals,
            users=follows["user"],
            lots=follows["lot"],
            multipliers=map_event_types(REVISIT_MULTIPLIERS, follows["type"]),
            can_watch=follows["type"] == EventType.VIEW,
            can_unwatch=follows["type"] == EventType.WATCH,
        )
        return actions, arrival_times + np.bincount(visits, intervals, len(users)).astype(np.int64)

    def _generate_snipes(self, start: int, stop: int) -> Array:
        """Return the actions of watchers and bidders in the last minutes of an auction."""
        rng = self._rng
        follows = self._buyers.follows
        end_times = self._market.ends_at[follows["lot"]]
        is_ending = (start < end_times) & (end_times <= stop)
        follows = follows.compress(is_ending & (follows["type"] != EventType.VIEW))
        is_auction = self._lots.format[follows["lot"]] != ListingFormat.FIXED_PRICE
        is_sniped = is_auction & draw_bernoulli(rng, SNIPE_PROBABILITY, len(follows))
        follows = follows.compress(is_sniped)
        lead_seconds = 20 + rng.exponential(400, len(follows)).astype(np.int64)
        end_times = self._market.ends_at[follows["lot"]]
        return self._generate_views(
            times=end_times - lead_seconds % (end_times - start),
            users=follows["user"],
            lots=follows["lot"],
            multipliers=np.full(len(follows), SNIPE_MULTIPLIER),
            can_watch=np.zeros(len(follows), dtype=bool),
        )

    def _draw_intents(
        self, users: Ints, draw_counts: Ints, start_times: Ints, now: int
    ) -> SessionIntents:
        rng = self._rng
        intent_counts = draw_counts + rng.negative_binomial(draw_counts, 0.6)
        visits = np.repeat(np.arange(len(users)), intent_counts)
        count = len(visits)
        target_lots, is_goal = self._buyers.draw_targets(users[visits], now)
        goal_kinds = draw_weighted(rng, GOAL_GROUP_PROBABILITIES, count)
        interest_kinds = draw_weighted(rng, INTEREST_GROUP_PROBABILITIES, count)
        kinds = np.where(is_goal, goal_kinds, interest_kinds)
        kinds[~self._groups.has_live_lots(kinds, target_lots)] = GroupKind.PRODUCT
        click_counts = rng.geometric(0.27, count) - draw_bernoulli(rng, 0.3, count)
        durations = (click_counts + 1) * MEAN_CLICK_INTERVAL
        filters = draw_weighted(rng, FILTER_PROBABILITIES, count)
        has_search = draw_bernoulli(rng, SEARCH_PROBABILITIES[kinds], count)
        return SessionIntents(
            user=users[visits],
            time=start_times[visits] + compute_grouped_cumsum(durations, visits) - durations,
            target_lot=target_lots,
            group_kind=kinds,
            search_filter=np.where(has_search, filters, NONE),
            click_count=click_counts,
            is_goal=is_goal,
        )

    def _generate_entry_actions(self, intents: SessionIntents) -> Array:
        """Return the search or category view that starts each intent, unless a link starts it."""
        catalog = self._lots.catalog
        count = len(intents.user)
        has_search = intents.search_filter != NONE
        products = self._lots.product[intents.target_lot]
        is_theme = intents.group_kind == GroupKind.THEME
        categories = np.where(is_theme, catalog.aisle[products], catalog.category[products])
        is_unrestricted = has_search & draw_bernoulli(self._rng, ALL_CATEGORIES_PROBABILITY, count)
        actions = build_actions(
            np.where(has_search, EventType.SEARCH, EventType.CATEGORY_VIEW),
            intents.time,
            intents.user,
            intents.target_lot,
            group_kind=intents.group_kind,
            filter=np.maximum(intents.search_filter, SearchFilter.NONE),
            category=np.where(is_unrestricted, 0, categories),
        )
        has_category_view = intents.group_kind != GroupKind.SELLER
        has_category_view &= draw_bernoulli(self._rng, CATEGORY_VIEW_PROBABILITY, count)
        return actions.compress(has_search | has_category_view)

    def _generate_clicks(self, intents: SessionIntents) -> Array:
        """Select each click from CANDIDATES_PER_CLICK lots, by a multinomial logit model."""
        rng = self._rng
        lots = self._lots
        intent_rows = np.repeat(np.arange(len(intents.user)), intents.click_count)
        click_count = len(intent_rows)
        users = intents.user[intent_rows]
        targets = intents.target_lot[intent_rows]
        ordinals = compute_grouped_cumsum(np.ones_like(intent_rows), intent_rows)
        jitter = rng.integers(0, 60, click_count)
        times = intents.time[intent_rows] + ordinals * MEAN_CLICK_INTERVAL - jitter

        kinds = intents.group_kind[intent_rows]
        candidates = self._groups.draw_lots(rng, kinds, targets, CANDIDATES_PER_CLICK)
        is_same_variant = lots.variants[candidates, 0] == lots.variants[targets, :1]
        is_same_condition = lots.condition[candidates] == lots.condition[targets, None]
        filters = intents.search_filter[intent_rows, None]
        is_shown = (
            self._market.is_live(candidates, times[:, None])
            & (is_same_variant | (filters != SearchFilter.VARIANT))
            & (is_same_condition | (filters != SearchFilter.CONDITION))
        )
        utilities = (
            self._compute_utilities(users, targets, candidates)
            + VARIANT_UTILITY * is_same_variant
            + rng.gumbel(size=candidates.shape)
        )
        best = (np.arange(click_count), np.where(is_shown, utilities, -np.inf).argmax(axis=1))
        clicked_lots = candidates[best]
        clicks = np.flatnonzero(is_shown[best])
        # Keep only the first click on a lot within one intent.
        pairs = intent_rows[clicks] * len(lots) + clicked_lots[clicks]
        clicks = clicks[np.unique(pairs, return_index=True)[1]]
        return self._generate_views(
            times=times[clicks],
            users=users[clicks],
            lots=clicked_lots[clicks],
            multipliers=1 + intents.is_goal[intent_rows[clicks]],
            can_watch=np.ones(len(clicks), dtype=bool),
        )

    def _compute_utilities(self, users: Ints, targets: Ints, candidates: Ints) -> Array:
        """Return the utility of `candidates`, which has a row for each user and target lot."""
        lots = self._lots
        models = lots.models
        candidate_models = lots.model[candidates]
        target_models = lots.model[targets, None]
        product_prices = lots.catalog.price[models.product[target_models]]
        typical_values = np.sqrt(models.value[target_models] * 100 * product_prices)
        log_price_ratios = np.log(lots.value[candidates] / typical_values)
        locations = lots.sellers.location[lots.seller[candidates]]
        utilities: Array = (
            BRAND_UTILITY * (models.brand[candidate_models] == models.brand[target_models])
            + STYLE_UTILITY * (models.style[candidate_models] == models.style[target_models])
            + SELLER_UTILITY * (lots.seller[candidates] == lots.seller[targets, None])
            + HOME_UTILITY * (locations == self._buyers.home[users, None])
            - PRICE_PENALTY * np.abs(log_price_ratios - self._buyers.log_price_offset[users, None])
        )
        return utilities

    def _generate_views(
        self,
        times: Ints,
        users: Ints,
        lots: Ints,
        multipliers: Array,
        can_watch: Mask,
        *,
        can_unwatch: Mask | bool = False,
    ) -> Array:
        """Return a view for each entry, and the other action that follows some of them.

        `multipliers` scale the users' propensities. Entries for a user's own lot are dropped.
        """
        rng = self._rng
        buyers = self._buyers
        count = len(times)
        propensities = buyers.propensity[users] * multipliers
        is_fixed_price = self._lots.format[lots] == ListingFormat.FIXED_PRICE
        has_buy_now = self._lots.buy_now_price[lots] > 0
        uses_buy_now = has_buy_now & draw_bernoulli(rng, BUY_NOW_PROBABILITY, count)
        is_purchase = is_fixed_price | uses_buy_now
        offer_probabilities = np.where(is_purchase, PURCHASE_PROBABILITY, BID_PROBABILITY)
        is_offer = draw_bernoulli(rng, propensities * offer_probabilities, count)
        is_watch = ~is_offer & can_watch
        is_watch &= draw_bernoulli(rng, WATCH_PROBABILITY * propensities, count)
        draws = np.where(is_offer | is_watch, 1, rng.random(count))
        is_dismiss = can_watch & (draws < DISMISS_PROBABILITY)
        is_unwatch = can_unwatch & (draws < UNWATCH_PROBABILITY)
        event_types = np.select(
            [is_watch, is_dismiss, is_unwatch, is_purchase],
            [EventType.WATCH, EventType.DISMISS, EventType.UNWATCH, EventType.PURCHASE],
            EventType.BID,
        )
        premiums = rng.lognormal(0.15 + buyers.log_price_offset[users] / 3, 0.25)
        max_amounts = np.where(is_offer, self._lots.value[lots] * premiums, 0)
        follow_up_times = times + rng.integers(3, 15, count)
        follow_ups = build_actions(event_types, follow_up_times, users, lots, amount=max_amounts)
        views = build_actions(EventType.VIEW, times, users, lots)
        is_other_seller = self._lots.seller[lots] != buyers.seller[users]
        return concatenate_actions(
            [
                views.compress(is_other_seller),
                follow_ups.compress(
                    is_other_seller & (is_offer | is_watch | is_dismiss | is_unwatch)
                ),
            ]
        )
