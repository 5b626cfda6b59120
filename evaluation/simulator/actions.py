"""Buyer actions as rows of a structured array. Those that the market accepts become events."""

from enum import IntEnum
from typing import Any

import numpy as np

from recommender.core.data.dataset import EventType
from recommender.core.structures.arrays import Array, Mask

NONE = -1


class SearchFilter(IntEnum):
    NONE = 0
    VARIANT = 1  # the first variant attribute
    CONDITION = 2


ACTION_DTYPE = np.dtype(
    [
        ("time", np.int64),
        ("user", np.int32),
        ("type", np.int8),  # an EventType
        ("lot", np.int32),  # for a search or a category view, the target lot
        ("item", np.int32),  # the lot's listing at that time
        ("amount", np.int32),  # cents; the buyer's maximum until the market accepts the action
        ("group_kind", np.int8),  # a GroupKind, which selects the words of a search
        ("filter", np.int8),  # a SearchFilter
        ("category", np.int16),
        ("session", np.int32),
    ]
)


def build_actions(event_type: Any, time: Any, user: Any, lot: Any, **fields: Any) -> Array:
    """Return one action for each entry of `time`. Other arguments are scalars or arrays."""
    actions = np.zeros(len(time), dtype=ACTION_DTYPE)
    actions["item"] = NONE
    columns = {"type": event_type, "time": time, "user": user, "lot": lot, **fields}
    for name, values in columns.items():
        actions[name] = values
    return actions


def concatenate_actions(batches: list[Array]) -> Array:
    # As raw bytes, because NumPy copies structured rows field by field.
    return np.concatenate([batch.view(np.uint8) for batch in batches]).view(ACTION_DTYPE)


def sort_by_time(actions: Array) -> Array:
    return actions.take(np.argsort(actions["time"], kind="stable"))


def is_listing_action(actions: Array) -> Mask:
    types = actions["type"]
    mask: Mask = (types != EventType.SEARCH) & (types != EventType.CATEGORY_VIEW)
    return mask


def map_event_types(value_by_type: dict[EventType, float], types: Array) -> Array:
    """Return the value of each of `types`, or 0 for a type that `value_by_type` lacks."""
    return np.array([value_by_type.get(event_type, 0) for event_type in EventType]).take(types)
