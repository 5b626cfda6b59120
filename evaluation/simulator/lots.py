"""The sellers and their inventory. Each time that a lot is listed, it gets a new item id."""

import numpy as np
from numpy.random import Generator

from evaluation.simulator.product_catalog import NO_WORD, ProductCatalog, WordRange
from evaluation.simulator.sampling import (
    compute_prefix_sums,
    draw_bernoulli,
    draw_from_ranges,
    draw_weighted,
    draw_zipf_ranks,
)
from evaluation.simulator.size import Size
from recommender.core.data.dataset import ListingFormat
from recommender.core.structures.arrays import DAY, Array, Ints, Mask

LISTINGS_PER_MODEL = 4
LISTINGS_PER_SELLER = 15
MODELS_PER_GENERATED_BRAND = 40
INVENTORY_TURNOVER_DAYS = 26
DUPLICATE_SHARE = 0.02
REMARK_SHARE = 0.35  # of lots
BUY_NOW_SHARE = 0.3  # of English auctions
VARIANT_IN_TITLE_SHARES = (0.8, 0.4)  # of lots, for the first and the second variant
SELLER_SCATTER_DEGREES = 0.08  # the standard deviation around the center of a seller's city
TITLE_TEMPLATE_SHARES = (0.65, 0.25, 0.1)  # of sellers
AUCTION_FORMAT_SHARES = {
    ListingFormat.ENGLISH: 0.83,
    ListingFormat.RESERVE: 0.14,
    ListingFormat.DUTCH: 0.03,
}
# Cumulative shares of lots whose seller specializes in that product, or in a product of that aisle.
PRODUCT_SPECIALIST_SHARE = 0.4
AISLE_SPECIALIST_SHARE = 0.9


def round_prices(cents: Array) -> Ints:
    """Round to a retail price: one ending in 99 below 5000 cents, else a multiple of 500.

    >>> round_prices(np.array([20, 1234, 18730])).tolist()
    [99, 1199, 18500]
    """
    low_prices = np.maximum(np.round(cents / 100), 1) * 100 - 1
    return np.where(cents < 5000, low_prices, np.round(cents / 500) * 500).astype(np.int64)


class Sellers:
    """Columns by seller. Each specializes in one product, and inventory sizes are log-normal."""

    def __init__(self, catalog: ProductCatalog, demand: Array, count: int, rng: Generator) -> None:
        """Create one seller for each product, and `count` more in proportion to `demand`."""
        specialties = np.sort(np.append(np.arange(len(catalog)), draw_weighted(rng, demand, count)))
        count = len(specialties)
        self._catalog = catalog
        self._product_offsets = np.searchsorted(specialties, np.arange(len(catalog) + 1))
        self._inventory_prefix_sums = compute_prefix_sums(rng.lognormal(0, 1.4, count))
        self.rating = np.round(rng.beta(25, 1.1, count), 3)
        location_ranks = draw_zipf_ranks(rng, np.full(count, catalog.locations.length))
        self.location = catalog.locations.start + location_ranks
        scatter = rng.spawn(1)[0].normal(0, SELLER_SCATTER_DEGREES, (count, 2))
        self.coordinates = np.round(catalog.location_coordinates[location_ranks] + scatter, 4)
        self.title_template = rng.choice(len(TITLE_TEMPLATE_SHARES), count, p=TITLE_TEMPLATE_SHARES)

    def __len__(self) -> int:
        return len(self.rating)

    def draw_sellers(self, rng: Generator, products: Ints) -> Ints:
        """Draw a seller for each of `products`: a specialist in it, in its aisle, or any."""
        catalog = self._catalog
        draws = rng.random(len(products))
        scopes = [draws < PRODUCT_SPECIALIST_SHARE, draws < AISLE_SPECIALIST_SHARE]
        starts = np.select(scopes, [products, catalog.aisle_start[products]], 0)
        stops = np.select(scopes, [products + 1, catalog.aisle_stop[products]], len(catalog))
        offsets = self._product_offsets
        return draw_from_ranges(rng, self._inventory_prefix_sums, offsets[starts], offsets[stops])


class ProductModels:
    """Columns by model: a brand's name or model number in one style. A lot is an instance."""

    def __init__(self, catalog: ProductCatalog, demand: Array, count: int, rng: Generator) -> None:
        """Create one model for each product, and `count` more in proportion to `demand`."""
        products = np.append(np.arange(len(catalog)), draw_weighted(rng, demand, count))
        count = len(products)
        self.product = products
        self.style = catalog.styles.draw_words(rng, products)
        self.brand = self._draw_brands(catalog, rng)
        has_name = draw_bernoulli(rng, catalog.named_share[products], count)
        has_number = draw_bernoulli(rng, catalog.numbered_share[products], count)
        self.name = _assign_words(rng, has_name, catalog.generated_names)
        self.number = _assign_words(rng, has_number, catalog.model_numbers)
        brand_premium = rng.lognormal(0, 0.25, len(catalog.words))[self.brand]
        self.value = 100 * catalog.price[products] * brand_premium * rng.lognormal(0, 0.35, count)
        self.supply = rng.lognormal(0, 1.0, count)
        self.popularity = rng.lognormal(0, 0.6, count)

    def _draw_brands(self, catalog: ProductCatalog, rng: Generator) -> Ints:
        """Rank the listed brands first, then generated ones in proportion to the aisle's size."""
        aisles = catalog.aisle[self.product]
        listed_counts = catalog.brands.lengths[self.product]
        generated_counts = np.bincount(aisles)[aisles] // MODELS_PER_GENERATED_BRAND
        allows_generated = catalog.named_share[self.product] > 0
        ranks = draw_zipf_ranks(rng, listed_counts + generated_counts * allows_generated)
        names = catalog.generated_names
        aisle_offsets = rng.integers(names.length, size=aisles.max() + 1)
        generated = names.start + (aisle_offsets[aisles] + ranks) % names.length
        listed = catalog.brands.starts[self.product] + ranks
        brands: Ints = np.where(ranks < listed_counts, listed, generated)
        return brands


def _assign_words(rng: Generator, needs_word: Mask, words: WordRange) -> Ints:
    """Assign each of `words` once where `needs_word` is set, then draw them by Zipf rank."""
    ordinals = np.cumsum(needs_word) - 1
    repeated_ranks = draw_zipf_ranks(rng, np.full(len(needs_word), words.length))
    ranks = np.where(ordinals < words.length, ordinals, repeated_ranks)
    return np.where(needs_word, words.start + ranks, NO_WORD)


class Lots:
    """Columns by lot. Amounts are in cents, and durations in seconds."""

    def __init__(self, catalog: ProductCatalog, size: Size, rng: Generator) -> None:
        demand = _draw_product_demand(catalog, rng)
        self.catalog = catalog
        self.sellers = Sellers(catalog, demand, size.live_listings // LISTINGS_PER_SELLER, rng)
        self.models = ProductModels(catalog, demand, size.live_listings // LISTINGS_PER_MODEL, rng)
        model_count = len(self.models.product)
        extra_count = round(size.live_listings * (1.1 + size.days / INVENTORY_TURNOVER_DAYS))
        extra_models = draw_weighted(rng, self.models.supply, extra_count)
        self.model = np.append(np.arange(model_count), extra_models)
        self.product = self.models.product[self.model]
        self.seller = self.sellers.draw_sellers(rng, self.product)
        self._draw_attributes(rng)
        self._draw_sale_terms(rng)
        self._create_duplicates(rng, first_lot=model_count)
        price_factor = (self.value / self.asking_price).clip(0.5, 2) ** 0.5
        rating_factor = self.sellers.rating[self.seller] ** 4
        noise = rng.lognormal(0, 1.0, len(self))
        self.popularity = self.models.popularity[self.model] * price_factor * rating_factor * noise

    def __len__(self) -> int:
        return len(self.model)

    def _draw_attributes(self, rng: Generator) -> None:
        catalog = self.catalog
        count = len(self)
        self.variants = np.column_stack(
            [variant.draw_words(rng, self.product) for variant in catalog.variants]
        )
        self.is_variant_in_title = rng.random((count, 2)) < VARIANT_IN_TITLE_SHARES
        self.condition = catalog.conditions.draw_words(rng, self.product)
        has_remark = draw_bernoulli(rng, REMARK_SHARE, count)
        self.remark = np.where(has_remark, catalog.remarks.draw_words(rng, self.product), NO_WORD)
        multipliers = np.array(
            [catalog.condition_multipliers.get(word or "", 1) for word in catalog.words]
        )
        noise = rng.lognormal(0, 0.12, count)
        self.value = self.models.value[self.model] * multipliers[self.condition] * noise

    def _draw_sale_terms(self, rng: Generator) -> None:
        catalog = self.catalog
        count = len(self)
        is_auction = draw_bernoulli(rng, catalog.auction_share[self.product], count)
        auction_formats = rng.choice(
            list(AUCTION_FORMAT_SHARES), count, p=list(AUCTION_FORMAT_SHARES.values())
        )
        self.format = np.where(is_auction, auction_formats, ListingFormat.FIXED_PRICE)

        is_multi_unit = draw_bernoulli(rng, catalog.multi_unit_share[self.product], count)
        fixed_price_quantities = rng.choice([3, 5, 10, 20, 50], count)
        dutch_quantities = rng.integers(2, 5, count)
        self.quantity = np.select(
            [~is_auction & is_multi_unit, self.format == ListingFormat.DUTCH],
            [fixed_price_quantities, dutch_quantities],
            1,
        )

        auction_markups = rng.uniform(0.25, 0.85, count)
        fixed_price_markups = rng.lognormal(0.08, 0.15, count)
        markups = np.where(is_auction, auction_markups, fixed_price_markups)
        self.asking_price = round_prices(self.value * markups)
        self.reserve_price = np.where(self.format == ListingFormat.RESERVE, 0.9 * self.value, 0)
        is_english = self.format == ListingFormat.ENGLISH
        has_buy_now = is_english & draw_bernoulli(rng, BUY_NOW_SHARE, count)
        self.buy_now_price = np.where(has_buy_now, round_prices(self.value * 1.15 + 100), 0)

        auction_days = rng.choice([7, 10, 14], count)
        fixed_price_days = rng.choice([14, 21, 30, 30], count)
        self.duration = np.where(is_auction, auction_days, fixed_price_days) * int(DAY)

    def _create_duplicates(self, rng: Generator, first_lot: int) -> None:
        """Overwrite a few lots with the previous lot, which is listed at about the same time."""
        is_duplicate = draw_bernoulli(rng, DUPLICATE_SHARE, len(self) - first_lot)
        duplicates = first_lot + np.flatnonzero(is_duplicate)
        for column in vars(self).values():
            if isinstance(column, np.ndarray):
                column[duplicates] = column[duplicates - 1]


def _draw_product_demand(catalog: ProductCatalog, rng: Generator) -> Array:
    """Return a weight for each product, which falls with its rank and with its aisle's."""
    product_ranks = np.arange(len(catalog)) - catalog.aisle_start
    _, aisle_ranks = np.unique(catalog.aisle, return_inverse=True)
    noise = rng.lognormal(0, 0.3, len(catalog))
    demand: Array = noise / (1 + product_ranks) ** 0.4 / (1 + aisle_ranks) ** 0.3
    return demand
