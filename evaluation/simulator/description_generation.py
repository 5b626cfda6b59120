"""Generates the descriptions of lots from the sentences in `descriptions.yaml`."""

from importlib.resources import files
from itertools import zip_longest
from string import Formatter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from numpy.random import Generator

from evaluation.simulator.lots import Lots
from evaluation.simulator.product_catalog import NO_WORD, WordRange
from recommender.core.structures.arrays import Floats, Ints, Keys
from recommender.core.structures.hashing import combine_hashes, hash_id

DESCRIBED_SHARE = 0.92  # of lots
_UNIFORM_BITS = 30


class _LotWords(NamedTuple):
    """The word code that fills each placeholder, by lot."""

    none: Ints
    brand: Ints
    style: Ints
    noun: Ints
    first_variant: Ints
    second_variant: Ints
    condition: Ints
    location: Ints
    complement: Ints  # the noun of the next product in the aisle
    related_name: Ints
    reference: Ints


class _Slot:
    """A slot's sentences, each split into alternating literals and placeholders."""

    def __init__(self, definition: Any, profiles: list[str]) -> None:
        self.chosen_by: str = definition["chosen_by"]
        self._share: float = definition["share"]
        sentences = definition["sentences"]
        groups = [
            sentences[name] if isinstance(sentences, dict) else sentences for name in profiles
        ]
        self._counts = np.array([len(group) for group in groups])
        self._starts = np.cumsum(self._counts) - self._counts
        parsed = [Formatter().parse(sentence) for group in groups for sentence in group]
        self._pieces = [
            (
                pa.array([piece[0] for piece in pieces]),
                np.array([_LotWords._fields.index(piece[1] or "none") for piece in pieces]),
            )
            for pieces in zip_longest(*parsed, fillvalue=("", None))
        ]

    def build_sentences(self, draws: Floats, profiles: Ints, word_codes: Ints, words: Any) -> Any:
        """Return a sentence or null for each of the uniform `draws`.

        `profiles` is parallel to `draws`, and `word_codes` is a stacked `_LotWords`.
        """
        offsets = (draws / self._share % 1 * self._counts[profiles]).astype(np.int64)
        choices = self._starts[profiles] + offsets
        parts = []
        for literals, fields in self._pieces:
            codes = word_codes[fields[choices], np.arange(len(choices))]
            parts += [literals.take(choices), words.take(codes)]
        sentences = pc.binary_join_element_wise(*parts, "", null_handling="replace")
        return pc.if_else(draws < self._share, sentences, None)


class DescriptionGenerator:
    """Draws by hashing, so that a lot's relistings and duplicates have its description."""

    def __init__(self, lots: Lots, rng: Generator) -> None:
        path = files("evaluation.simulator").joinpath("descriptions.yaml")
        definitions = yaml.safe_load(path.read_text(encoding="utf-8"))
        self._lots = lots
        self._salt = int(rng.integers(2**62))
        self._words = pa.array(lots.catalog.words)
        profiles, self._profile_by_product = np.unique(lots.catalog.profile, return_inverse=True)
        self._slots = [_Slot(slot, profiles.tolist()) for slot in definitions["slots"]]
        layouts = definitions["layouts"]
        self._layout_bounds = np.cumsum([layout["share"] for layout in layouts])[:-1]
        self._layout_parts = [
            pa.array(parts) for parts in zip(*(layout["parts"] for layout in layouts), strict=True)
        ]

    def generate_descriptions(self, lot_ids: Ints) -> Any:
        """Return an Arrow string array that is parallel to `lot_ids`, null for no description."""
        lots = self._lots
        keys = {"model": lots.model[lot_ids], "seller": lots.seller[lot_ids]}
        offer_keys = combine_hashes(keys["seller"], lots.asking_price[lot_ids])
        keys["lot"] = combine_hashes(offer_keys, keys["model"])
        profiles = self._profile_by_product[lots.product[lot_ids]]
        word_codes = np.stack(self._get_words(lot_ids))
        sentences = [
            slot.build_sentences(
                self._draw_uniform(keys[slot.chosen_by], f"slot {index}"),
                profiles,
                word_codes,
                self._words,
            )
            for index, slot in enumerate(self._slots)
        ]
        layouts = self._layout_bounds.searchsorted(self._draw_uniform(keys["seller"], "layout"))
        prefix, separator, suffix = (parts.take(layouts) for parts in self._layout_parts)
        text = pc.binary_join_element_wise(*sentences, separator, null_handling="skip")
        is_described = self._draw_uniform(keys["lot"], "is described") < DESCRIBED_SHARE
        return pc.if_else(is_described, pc.binary_join_element_wise(prefix, text, suffix, ""), None)

    def _get_words(self, lot_ids: Ints) -> _LotWords:
        lots = self._lots
        catalog = lots.catalog
        models = lots.model[lot_ids]
        products = lots.product[lot_ids]
        is_last_in_aisle = products + 1 == catalog.aisle_stop[products]
        complements = np.where(is_last_in_aisle, catalog.aisle_start[products], products + 1)

        def draw_words(words: WordRange, stream: str) -> Ints:
            ranks: Ints = (self._draw_uniform(models, stream) * words.length).astype(np.int64)
            return words.start + ranks

        return _LotWords(
            none=np.full(len(lot_ids), NO_WORD),
            brand=lots.models.brand[models],
            style=lots.models.style[models],
            noun=catalog.noun[products],
            first_variant=lots.variants[lot_ids, 0],
            second_variant=lots.variants[lot_ids, 1],
            condition=lots.condition[lot_ids],
            location=lots.sellers.location[lots.seller[lot_ids]],
            complement=catalog.noun[complements],
            related_name=draw_words(catalog.generated_names, "related name"),
            reference=draw_words(catalog.model_numbers, "reference"),
        )

    def _draw_uniform(self, keys: Keys, stream: str) -> Floats:
        """Return a number in [0, 1) for each of `keys`, independent between values of `stream`."""
        salts = np.full(len(keys), self._salt ^ hash_id(stream))
        hashes = combine_hashes(combine_hashes(salts, keys), salts)
        draws: Floats = (hashes.view(np.uint64) >> (64 - _UNIFORM_BITS)) / 2**_UNIFORM_BITS
        return draws
