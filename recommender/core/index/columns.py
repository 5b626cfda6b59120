"""The per-row columns of the listing index, and the hashes that identify duplicates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from recommender.core.data.dataset import Listings
from recommender.core.data.embedding_sketch import hash_sketches
from recommender.core.data.timeline import compute_asking_prices
from recommender.core.structures.arrays import Floats, Ints, Keys, Mask, Times
from recommender.core.structures.compiled import kernel
from recommender.core.structures.hashing import NO_KEY, combine_hashes, hash_ids
from recommender.core.structures.table import Table
from recommender.core.text.designators import extract_number_sequence


@dataclass(frozen=True)
class MutableColumns(Table):
    """The fields that a revision updates in place."""

    listed_at: Times
    ends_at: Times  # the scheduled end
    live_until: Times  # may be a future closed_at, so no feature may read it before it has passed
    promoted_until: Times
    price: Floats
    asking_price: Floats  # when the listing was posted
    seller_rating: Floats
    format: Ints
    is_unique: Mask

    @classmethod
    def from_listings(cls, listings: Listings) -> Self:
        return cls(
            listed_at=listings.listed_at,
            ends_at=listings.ends_at,
            live_until=listings.live_until,
            promoted_until=listings.promoted_until,
            price=listings.price,
            asking_price=compute_asking_prices(listings).astype(np.float32),
            seller_rating=listings.seller_rating.astype(np.float32),
            format=listings.format.astype(np.int8),
            is_unique=listings.is_unique,
        )

    def update_rows(self, rows: Ints, new_values: MutableColumns) -> None:
        """Set `rows` to `new_values`. Skip equal cells, since each write copies a shared page."""
        for column, new_column in zip(vars(self).values(), vars(new_values).values(), strict=True):
            unsigned = f"u{column.itemsize}"  # compare bit patterns, so that NaN equals NaN
            differs = column[rows].view(unsigned) != new_column.astype(column.dtype).view(unsigned)
            if differs.any():
                column[rows[differs]] = new_column[differs]


@dataclass(frozen=True)
class ContentColumns(Table):
    """The fields that are immutable for a row. A listing that changes one moves to a new row."""

    key: Keys
    content_hash: Keys  # see `compute_content_hashes`
    title_hash: Keys  # of the set of the title's terms
    product_hash: Keys  # see `compute_product_hashes`
    inverse_norm: Floats  # of the title's TF-IDF vector
    category: Ints  # a code of the taxonomy
    seller: Ints  # a seller code, or MISSING
    location: Ints  # a facet code, or MISSING
    condition: Ints  # a facet code, or MISSING

    @classmethod
    def create_empty(cls) -> Self:
        keys = np.zeros(0, np.int64)
        codes = np.zeros(0, np.int32)
        return cls(
            key=keys,
            content_hash=keys,
            title_hash=keys,
            product_hash=keys,
            inverse_norm=np.zeros(0, np.float32),
            category=codes,
            seller=codes,
            location=codes,
            condition=codes,
        )


def compute_content_hashes(listings: Listings) -> Keys:
    """Hash each listing's text fields, attributes, embedding, category and seller."""
    text_fields = zip(
        listings.title, listings.attributes, listings.location, listings.condition, strict=True
    )
    digests = map(xxh3_64_intdigest, map(orjson.dumps, text_fields))
    text_hashes = np.fromiter(digests, np.uint64).view(np.int64)
    text_hashes ^= hash_ids(listings.description) ^ hash_sketches(listings.embedding)
    return combine_hashes(combine_hashes(text_hashes, listings.category), listings.seller)


def sum_keys_by_row(keys: Keys, offsets: Ints) -> Keys:
    """Return the wrapping sum of each `keys[offsets[i] : offsets[i + 1]]`: a hash of that set."""
    prefix_sums = np.concatenate([np.zeros(1, np.int64), np.cumsum(keys)])
    sums: Keys = prefix_sums[offsets[1:]] - prefix_sums[offsets[:-1]]
    return sums


def compute_product_hashes(
    listings: Listings, title_hashes: Keys | int, attribute_hashes: Keys | int
) -> Keys:
    """Hash `title_hashes` and `attribute_hashes` with the seller and the title's numbers.

    The two come from `sum_keys_by_row`. A listing without a seller has no duplicates, so it gets
    its own key.
    """
    hashes = combine_hashes(combine_hashes(listings.seller, title_hashes), attribute_hashes)
    hashes = combine_hashes(hashes, hash_ids(map(extract_number_sequence, listings.title)))
    return np.where(listings.seller == NO_KEY, listings.key, hashes)


@kernel
def compute_duplicate_keys(product_hash: Keys, price: Floats, rows: Ints) -> Keys:
    """Return a key of `product_hash[row]` and `price[row]` for each of `rows`."""
    keys = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        amount = np.float64(np.fmax(price[row], -1.0))  # one bit pattern for every NaN
        keys[index] = product_hash[row] ^ amount.view(np.int64)
    return keys
