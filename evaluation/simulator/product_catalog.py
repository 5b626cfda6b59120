"""The category tree and the words that describe its products, read from `product_catalog.yaml`."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import yaml
from numpy.random import Generator

from evaluation.simulator.sampling import draw_zipf_ranks
from evaluation.simulator.size import Size
from recommender.core.structures.arrays import Array, Ints

NO_WORD = 0
# A model number is two of these letters and an integer.
_MODEL_LETTERS = "ABCDEFGHJKLMNPRSTVXZ"
_MODEL_INTEGERS = range(10, 910)


@cache
def _load_definitions() -> Any:
    path = files("evaluation.simulator").joinpath("product_catalog.yaml")
    return yaml.safe_load(path.read_text(encoding="utf-8"))


class WordRange(NamedTuple):
    """Consecutive word codes."""

    start: int
    length: int


@dataclass(frozen=True)
class WordRanges:
    """A WordRange for each product."""

    starts: Ints
    lengths: Ints

    def draw_words(self, rng: Generator, products: Ints) -> Ints:
        return self.starts[products] + draw_zipf_ranks(rng, self.lengths[products])


class ProductCatalog:
    """Columns by product, which is a leaf category. A word code is an index into `words`."""

    def __init__(self, size: Size, rng: Generator) -> None:
        definitions = _load_definitions()
        self.words: list[str | None] = [None]
        self.categories: list[dict[str, Any]] = []
        self._range_by_text: dict[str, WordRange] = {}
        products = []
        for department, aisles in definitions["departments"].items():
            department_id = self._add_category(department, None)
            for name, aisle in list(aisles.items())[: size.aisles]:
                aisle_id = self._add_category(name, department_id)
                products += self._add_products(aisle, aisle_id, size.products)

        def get_column(name: str) -> Array:
            return np.array([row[name] for row in products])

        def get_word_ranges(name: str) -> WordRanges:
            return WordRanges(*get_column(name).T)

        self.category = get_column("category")
        self.aisle = get_column("aisle")
        self.profile = get_column("profile")
        self.noun = get_column("noun")
        self.price = get_column("price")
        self.attribute_names = get_column("attribute_names")  # the style's, then both variants'
        self.named_share = get_column("names")
        self.numbered_share = get_column("numbers")
        self.auction_share = get_column("auction")
        self.multi_unit_share = get_column("stock")
        self.brands = get_word_ranges("brands")
        self.styles = get_word_ranges("styles")
        self.variants = (get_word_ranges("first_variant"), get_word_ranges("second_variant"))
        self.conditions = get_word_ranges("conditions")
        self.remarks = get_word_ranges("remarks")
        # The products of a product's aisle are the range [aisle_start, aisle_stop).
        self.aisle_start = np.searchsorted(self.aisle, self.aisle)
        self.aisle_stop = np.searchsorted(self.aisle, self.aisle, side="right")

        self.locations = self._intern_words(", ".join(definitions["locations"]))
        self.location_coordinates = np.array(list(definitions["locations"].values()))
        self.condition_multipliers: dict[str, float] = definitions["condition_multipliers"]
        # Of `size.invented_terms`, 2/5 are names and 3/5 are model numbers.
        name_count = size.invented_terms * 2 // 5 + 1
        number_count = size.invented_terms * 3 // 5 + 1
        self.generated_names = self._append_words(_generate_names(rng, name_count))
        self.model_numbers = self._append_words(_generate_model_numbers(rng, number_count))

    def __len__(self) -> int:
        return len(self.category)

    def draw_complements(self, rng: Generator, products: Ints) -> Ints:
        """Draw another product from the aisle of each of `products`, most often the next one."""
        starts = self.aisle_start[products]
        lengths = self.aisle_stop[products] - starts
        steps = 1 + draw_zipf_ranks(rng, np.maximum(lengths - 1, 1))
        complements: Ints = starts + (products - starts + steps) % lengths
        return complements

    def _add_category(self, name: str, parent_id: int | None) -> int:
        category_id = len(self.categories) + 1
        self.categories.append({"category_id": category_id, "parent_id": parent_id, "name": name})
        return category_id

    def _append_words(self, words: list[str]) -> WordRange:
        word_range = WordRange(len(self.words), len(words))
        self.words += words
        return word_range

    def _intern_words(self, text: str) -> WordRange:
        """Return the codes of the comma-separated words of `text`, appending them only once."""
        if text not in self._range_by_text:
            self._range_by_text[text] = self._append_words(text.split(", "))
        return self._range_by_text[text]

    def _add_products(self, aisle: Any, aisle_id: int, limit: int | None) -> list[dict[str, Any]]:
        """Add the categories of the first `limit` products of `aisle`, and return their rows."""
        definitions = _load_definitions()
        profile = definitions["profiles"][aisle["profile"]]
        style_name, styles = aisle["style"].split(": ")
        first_variant, second_variant = (definitions["variants"][key] for key in aisle["variants"])
        aisle_fields = profile | {
            "aisle": aisle_id,
            "profile": aisle["profile"],
            "brands": self._intern_words(aisle["brands"]),
            "styles": self._intern_words(styles),
            "first_variant": self._intern_words(first_variant),
            "second_variant": self._intern_words(second_variant),
            "conditions": self._intern_words(profile["conditions"]),
            "remarks": self._intern_words(profile["remarks"]),
            "attribute_names": [style_name, *(key.split("/")[0] for key in aisle["variants"])],
        }
        products = []
        for entry in aisle["products"].split(", ")[:limit]:
            noun, price = entry.rsplit(" ", 1)
            product_fields = {
                "category": self._add_category(_pluralize_noun(noun), aisle_id),
                "noun": self._intern_words(noun).start,
                "price": float(price),
            }
            products.append(aisle_fields | product_fields)
        return products


def _pluralize_noun(noun: str) -> str:
    for singular, plural in _load_definitions()["plurals"].items():
        if noun.endswith(singular):
            return f"{noun.removesuffix(singular)}{plural}"
    if noun.endswith(("ss", "us", "Lens", "ch", "sh", "x")):
        return f"{noun}es"
    if noun.endswith("y") and noun[-2] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun if noun.endswith("s") else f"{noun}s"


def _generate_names(rng: Generator, count: int) -> list[str]:
    openings, middles, endings = map(str.split, _load_definitions()["syllables"].values())
    names = [opening + ending for opening in openings for ending in endings]
    rng.shuffle(names)
    if count > len(names):
        longer_names = ["".join(syllables) for syllables in product(openings, middles, endings)]
        rng.shuffle(longer_names)
        names += longer_names
    return list(dict.fromkeys(names))[:count]


def _generate_model_numbers(rng: Generator, count: int) -> list[str]:
    shape = (len(_MODEL_LETTERS), len(_MODEL_LETTERS), len(_MODEL_INTEGERS))
    total = int(np.prod(shape))
    indexes = np.unravel_index(rng.choice(total, min(count, total), replace=False), shape)
    return [
        f"{_MODEL_LETTERS[first]}{_MODEL_LETTERS[second]}{_MODEL_INTEGERS[integer]}"
        for first, second, integer in zip(*indexes, strict=True)
    ]
