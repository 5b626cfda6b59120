"""Builds serving states from the rows that `datasets` makes."""

import numpy as np

from tests.support.datasets import build_dataset, build_replayer


def build_state(listings=(), events=(), categories=()):
    """Return the state at NOW, with a model trained on the same data."""
    return build_replayer(build_dataset(listings, events, categories)).engine.state


def get_masked_item_ids(index, mask):
    """Return the sorted item ids of the rows at which `mask` is true."""
    return sorted(index.item_ids.get_strings(np.flatnonzero(mask)))
