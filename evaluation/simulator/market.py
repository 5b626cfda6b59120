"""The simulated site: it lists lots, processes bids and purchases, closes listings and relists."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from evaluation.simulator.actions import (
    NONE,
    build_actions,
    concatenate_actions,
    is_listing_action,
    sort_by_time,
)
from evaluation.simulator.lots import Lots, round_prices
from evaluation.simulator.sampling import draw_bernoulli
from recommender.core.data.dataset import EventType, ListingFormat
from recommender.core.structures.arrays import DAY, HOUR, Array, Ints, Mask

NEVER = np.iinfo(np.int64).max
EXTENSION_SECONDS = 300  # an auction ends no sooner than this after a bid
MAX_JUMP_BID_SHARE = 0.4  # of the difference between the minimum bid and the bidder's maximum
BID_EXPOSURE_FACTOR = 1.5

RELISTED_SHARE = 0.6  # of unsold listings
MEAN_RELIST_DELAY = 12 * HOUR
RELIST_DISCOUNT_SHARE = 0.4
RELIST_PRICE_FACTOR = 0.9
MARKDOWN_SHARE = 0.12  # of fixed-price listings
MARKDOWN_PRICE_FACTOR = 0.85
PROMOTED_SHARE = 0.03
PROMOTION_SECONDS = 7 * int(DAY)

LISTING_DTYPE = np.dtype(
    [(name, np.int64) for name in ("lot", "listed_at", "ends_at", "price", "promoted_until")]
)
# (item, time, price, ends_at, closed_at), with 0 for an unchanged value
type Revision = tuple[int, int, int, int, int]


@dataclass
class PeriodResult:
    events: Array
    wins: list[tuple[int, int]] = field(default_factory=list)  # (user, lot)
    losses: list[tuple[int, int]] = field(default_factory=list)  # (user, lot): outbid, or lost


class Market:
    """Holds each lot's latest listing, and keeps the number of live listings constant."""

    def __init__(self, lots: Lots, live_count: int, start: int, rng: Generator) -> None:
        """List the first `live_count` lots, at random ages as of `start`."""
        self.lots = lots
        self.listings: list[Array] = []  # batches of LISTING_DTYPE, in item order
        self.revisions: list[Revision] = []
        self._target_live_count = live_count
        self._rng = rng
        self._item_count = 0
        self._unlisted_lots = np.arange(live_count, len(lots))  # a queue
        self._bids: dict[int, dict[int, int]] = {}  # lot -> user -> amount, in ascending order
        # By lot:
        self.item = np.full(len(lots), NONE)
        self.listed_at = np.zeros(len(lots), dtype=np.int64)
        self.ends_at = np.zeros(len(lots), dtype=np.int64)
        self.price = np.zeros(len(lots), dtype=np.int64)
        self.promoted_until = np.zeros(len(lots), dtype=np.int64)
        self._revised_at = np.zeros(len(lots), dtype=np.int64)
        self._remaining_units = lots.quantity.copy()
        self._asking_price = lots.asking_price.copy()
        self._relist_at = np.full(len(lots), NEVER)
        self._markdown_at = np.full(len(lots), NEVER)

        initial_lots = np.arange(live_count)
        ages = 1 + rng.random(live_count) * (lots.duration[initial_lots] - 2)
        self._create_listings(initial_lots, start - ages.astype(np.int64))
        self._markdown_at[self._markdown_at < start] = NEVER

    def is_live(self, lots: Ints, times: Array) -> Mask:
        return (self.listed_at[lots] < times) & (times < self.ends_at[lots])

    def compute_exposure(self, start: int, stop: int) -> Array:
        """Return each lot's weight in results, higher if it is new, ending, promoted or bid on."""
        prominence = (
            np.int8(1)
            + (self.listed_at > start - int(DAY))
            + (self.ends_at < stop + int(DAY))
            + (self.promoted_until > start) * np.int8(2)
        )
        exposure: Array = self.lots.popularity * (prominence * (self.ends_at > start))
        exposure[list(self._bids)] *= BID_EXPOSURE_FACTOR
        return exposure

    def replenish_listings(self, start: int, stop: int) -> None:
        """List enough lots in [start, stop) to replace those that will have ended by `stop`."""
        deficit = self._count_deficit(stop)
        relisted = np.flatnonzero(self._relist_at < stop)[:deficit]
        new_lots, self._unlisted_lots = np.split(self._unlisted_lots, [deficit - len(relisted)])
        self._relist_at[relisted] = NEVER
        discounted = relisted[draw_bernoulli(self._rng, RELIST_DISCOUNT_SHARE, len(relisted))]
        discounted_prices = self._asking_price[discounted] * RELIST_PRICE_FACTOR
        self._asking_price[discounted] = round_prices(discounted_prices)
        self._asking_price[new_lots] = self.lots.asking_price[new_lots]
        lots = np.append(relisted, new_lots)
        self._create_listings(lots, self._rng.integers(start, stop, len(lots)))

    def replace_final_sales(self, now: int) -> None:
        """Replace the listings sold in the last period, which `replenish_listings` preceded."""
        lots = self._unlisted_lots[: self._count_deficit(now)]
        self._create_listings(lots, self._rng.integers(now - int(HOUR), now, len(lots)))

    def process_actions(self, actions: Array, start: int, stop: int) -> PeriodResult:
        """Apply the `actions` of the period [start, stop), dropping the invalid ones."""
        actions = sort_by_time(concatenate_actions([actions, self._pop_markdowns(stop)]))
        result = PeriodResult(actions)
        offer_rows = np.flatnonzero(np.isin(actions["type"], [EventType.BID, EventType.PURCHASE]))
        offer_columns = (
            actions[name][offer_rows].tolist() for name in ("type", "time", "user", "lot", "amount")
        )
        actions["amount"][offer_rows] = [
            self._process_offer(result, *offer) for offer in zip(*offer_columns, strict=True)
        ]
        is_accepted = np.ones(len(actions), dtype=bool)
        is_accepted[offer_rows] = actions["amount"][offer_rows] > 0
        has_listing = is_listing_action(actions)
        is_accepted &= ~has_listing | self.is_live(actions["lot"], actions["time"])
        actions["item"] = np.where(has_listing, self.item[actions["lot"]], NONE)
        purchases = self._close_listings(result, start, stop)
        result.events = sort_by_time(
            concatenate_actions([actions.compress(is_accepted), purchases])
        )
        return result

    def _count_deficit(self, time: int) -> int:
        return max(self._target_live_count - int(np.count_nonzero(self.ends_at > time)), 0)

    def _create_listings(self, lots: Ints, times: Ints) -> None:
        count = len(lots)
        order = np.argsort(times, kind="stable")
        lots = lots[order]
        times = times[order]
        durations = self.lots.duration[lots]
        self.item[lots] = self._item_count + np.arange(count)
        self._item_count += count
        self.listed_at[lots] = times
        self.ends_at[lots] = times + durations
        self.price[lots] = self._asking_price[lots]
        self._remaining_units[lots] = self.lots.quantity[lots]
        is_promoted = draw_bernoulli(self._rng, PROMOTED_SHARE, count)
        self.promoted_until[lots] = np.where(is_promoted, times + PROMOTION_SECONDS, 0)
        is_fixed_price = self.lots.format[lots] == ListingFormat.FIXED_PRICE
        has_markdown = is_fixed_price & draw_bernoulli(self._rng, MARKDOWN_SHARE, count)
        self._markdown_at[lots] = np.where(has_markdown, times + durations * 4 // 7, NEVER)
        columns = [lots, times, self.ends_at[lots], self.price[lots], self.promoted_until[lots]]
        self.listings.append(np.column_stack(columns).view(LISTING_DTYPE).ravel())

    def _pop_markdowns(self, stop: int) -> Array:
        """Return the price cuts due before `stop` as bids by NONE, to be ordered with offers."""
        lots = np.flatnonzero(self._markdown_at < stop)
        times = self._markdown_at[lots]
        self._markdown_at[lots] = NEVER
        prices = round_prices(self.price[lots] * MARKDOWN_PRICE_FACTOR)
        return build_actions(EventType.BID, times, NONE, lots, amount=prices)

    def _process_offer(
        self, result: PeriodResult, event_type: int, time: int, user: int, lot: int, max_amount: int
    ) -> int:
        """Return the amount bid or paid, or 0 for a rejected offer or a markdown."""
        if not self.listed_at[lot] < time < self.ends_at[lot]:
            return 0
        if self._revised_at[lot] >= time:  # two revisions in one second would be unordered
            return 0
        if user == NONE:
            if max_amount < self.price[lot]:
                self.price[lot] = max_amount
                self._record_revision(lot, time, price=max_amount)
            return 0
        if event_type == EventType.BID:
            return self._process_bid(result, time, user, lot, max_amount)
        return self._process_purchase(result, time, user, lot, max_amount)

    def _process_bid(
        self, result: PeriodResult, time: int, user: int, lot: int, max_amount: int
    ) -> int:
        bids = self._bids.get(lot, {})
        price = int(self.price[lot])
        unit_count = int(self._remaining_units[lot])
        increment = _get_bid_increment(price)
        min_amount = price + increment if bids else price
        leaders = list(bids)[-unit_count:]
        if max_amount < min_amount or user in leaders:
            return 0
        if len(leaders) == unit_count:
            result.losses.append((leaders[0], lot))
        jump = int((max_amount - min_amount) * self._rng.random() * MAX_JUMP_BID_SHARE)
        amount = min_amount + jump // increment * increment
        bids.pop(user, None)
        self._bids[lot] = bids | {user: amount}
        self.price[lot] = amount
        extended_end = 0
        if time + EXTENSION_SECONDS > self.ends_at[lot]:
            extended_end = time + EXTENSION_SECONDS
            self.ends_at[lot] = extended_end
        self._record_revision(lot, time, price=amount, ends_at=extended_end)
        return amount

    def _process_purchase(
        self, result: PeriodResult, time: int, user: int, lot: int, max_amount: int
    ) -> int:
        price = int(self.lots.buy_now_price[lot] or self.price[lot])
        if max_amount < price or lot in self._bids:
            return 0
        result.wins.append((user, lot))
        self._remaining_units[lot] -= 1
        if not self._remaining_units[lot]:
            self.ends_at[lot] = time + 1
            self._record_revision(lot, time + 1, price=price, closed_at=time + 1)
        return price

    def _record_revision(
        self, lot: int, time: int, *, price: int, ends_at: int = 0, closed_at: int = 0
    ) -> None:
        self._revised_at[lot] = time
        self.revisions.append((int(self.item[lot]), time, price, ends_at, closed_at))

    def _close_listings(self, result: PeriodResult, start: int, stop: int) -> Array:
        """Close the listings that end in (start, stop], and return the winners' purchases."""
        ended_lots = np.flatnonzero((start < self.ends_at) & (self.ends_at <= stop))
        sales = []
        for lot in filter(self._bids.__contains__, ended_lots.tolist()):
            bids = list(self._bids.pop(lot).items())
            ends_at = int(self.ends_at[lot])
            is_reserve_met = bids[-1][1] >= self.lots.reserve_price[lot]
            winning_bids = bids[-self._remaining_units[lot] :] if is_reserve_met else []
            result.losses += [(user, lot) for user, _ in bids[: len(bids) - len(winning_bids)]]
            result.wins += [(user, lot) for user, _ in winning_bids]
            if winning_bids:
                price = winning_bids[0][1]  # in a Dutch auction, all pay the lowest winning bid
                sales += [(ends_at - 1, user, lot, price) for user, _ in winning_bids]
                self._remaining_units[lot] = 0
                self._record_revision(lot, ends_at, price=0, closed_at=ends_at)

        is_relisted = self._remaining_units[ended_lots] > 0
        is_relisted &= draw_bernoulli(self._rng, RELISTED_SHARE, len(ended_lots))
        delays = self._rng.exponential(MEAN_RELIST_DELAY, int(is_relisted.sum())).astype(np.int64)
        self._relist_at[ended_lots[is_relisted]] = stop + delays
        self._markdown_at[ended_lots] = NEVER
        self._unlisted_lots = np.append(self._unlisted_lots, ended_lots[~is_relisted])
        times, users, sold_lots, amounts = np.array(sales, dtype=np.int64).reshape(-1, 4).T
        return build_actions(
            EventType.PURCHASE, times, users, sold_lots, amount=amounts, item=self.item[sold_lots]
        )


def _get_bid_increment(price: int) -> int:
    """Return the minimum raise over `price`. Both are in cents."""
    if price < 500:
        return 20
    if price < 2000:
        return 50
    return 100 if price < 10_000 else 500
