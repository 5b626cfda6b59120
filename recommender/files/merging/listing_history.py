"""Derives a listing's states from its writes. The result depends only on the set of writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from recommender.core.data.dataset import AUCTION_FORMATS, BIDDABLE_FORMATS, MIN_RELISTING_DELAY
from recommender.files.merging.listing_writes import DATE_FIELDS, ListingWrite, WriteKind
from recommender.files.merging.rows import Row
from recommender.files.parsing.values import MICROSECONDS_PER_SECOND
from recommender.files.schema import REVISION_FIELDS, UNREVISED_FIELDS

# Kept with each state; `models.catalogue.ListingState` describes them.
DERIVED_TIMES = ("missing_since", "relisted_at", "bids_from", "sales_from")
HAS_DEFAULT_LISTED_AT = "has_default_listed_at"

MAX_REDUNDANT_WRITES = 16  # per state; dropping more costs only precision in the revisions
_CONTENT_FIELDS = (*(name for name in REVISION_FIELDS if name not in DATE_FIELDS), "missing_since")
_AUCTION_NAMES = frozenset(member.name.lower() for member in AUCTION_FORMATS)
_BIDDABLE_NAMES = frozenset(member.name.lower() for member in BIDDABLE_FORMATS)


@dataclass(slots=True)
class StateWithWrites:
    values: Row  # without a title until some write has given one
    writes: list[
        ListingWrite
    ]  # those that began it and those that changed no content, oldest first


def replay_writes(
    base: StateWithWrites, writes: Iterable[ListingWrite], default_listed_at: int | None
) -> list[StateWithWrites]:
    """Apply `writes`, which are sorted and later than those of `base`. Return all the states."""
    states = [StateWithWrites(base.values, list(base.writes))]
    for write in writes:
        state = states[-1]
        values = _apply_write(state.values, write)
        if "title" not in state.values:
            if "title" in values:
                _initialize_state(values, [*state.writes, write], default_listed_at)
        elif _has_content_changed(state.values, values):
            _update_trade_windows(state.values, values, write.time)
            if write.time > state.values.get("valid_from", -inf):
                states.append(StateWithWrites(values | {"valid_from": write.time}, [write]))
                continue
        state.values = values
        state.writes.append(write)
    _move_unrevised_fields(states)
    for state in states:
        _drop_redundant_writes(state)
    return states


def _has_content_changed(old: Row, new: Row) -> bool:
    return list(map(old.get, _CONTENT_FIELDS)) != list(map(new.get, _CONTENT_FIELDS))


def _apply_write(old: Row, write: ListingWrite) -> Row:
    if write.kind is WriteKind.MISSING:
        is_open = min(old.get("ends_at", inf), old.get("closed_at", inf)) > write.time
        return {"missing_since": write.time} | old if is_open else old
    changes = dict(write.values)
    changes.pop("valid_from", None)
    if write.kind is not WriteKind.CARRIED:
        changes["missing_since"] = None
    if "listed_at" in changes:
        changes[HAS_DEFAULT_LISTED_AT] = None
    closed_at = old.get("closed_at")
    if _is_relisting(old, changes):
        closed_at = None
        changes = {"closed_at": None, "bids_from": None, "sales_from": None} | changes
        changes["relisted_at"] = write.time
    new = old | changes
    if _is_closing_of_earlier_run(new) and "closed_at" in changes:
        new["closed_at"] = closed_at
    return {name: value for name, value in new.items() if value is not None}


def _is_relisting(old: Row, changes: Row) -> bool:
    """Whether `changes` start a new run of the listing, by a later listed_at."""
    if (listed_at := changes.get("listed_at")) is None:
        return False
    old_listed_at = None if old.get(HAS_DEFAULT_LISTED_AT) else old.get("listed_at")
    if old_listed_at is not None and listed_at <= old_listed_at:
        return False
    if listed_at >= old.get("closed_at", inf):
        return True
    if (
        old_listed_at is None
        or listed_at - old_listed_at < MIN_RELISTING_DELAY * MICROSECONDS_PER_SECOND
    ):
        return False
    ends_later = (changes.get("ends_at") or -inf) > old.get("ends_at", -inf)
    return "closed_at" not in old or ends_later


def _is_closing_of_earlier_run(state: Row) -> bool:
    closed_at, listed_at, relisted_at = map(state.get, ("closed_at", "listed_at", "relisted_at"))
    if closed_at is None or listed_at is None or relisted_at is None:
        return False
    return bool(closed_at <= min(listed_at, relisted_at))


def _initialize_state(
    values: Row, writes: list[ListingWrite], default_listed_at: int | None
) -> None:
    """Complete the first state. The last of `writes` gave it its title."""
    if writes[-1].kind is WriteKind.DATED and "valid_from" not in writes[-1].values:
        values["valid_from"] = writes[-1].time
    if default_listed_at is not None and not any("listed_at" in write.values for write in writes):
        values.update({"listed_at": default_listed_at, HAS_DEFAULT_LISTED_AT: True})


def _update_trade_windows(old: Row, new: Row, time: int) -> None:
    """Exclude the bids and purchases that the change at `time` supersedes.

    `core.data.trade_outcomes.compute_trade_windows` is the same rule for arrays.
    """
    if new.get("relisted_at") != old.get("relisted_at"):
        # A listed_at before the earlier run's closing does not exclude all of that run's trades.
        if "closed_at" in old and (run_end := min(old["closed_at"], time)) > new["listed_at"]:
            new.update(bids_from=run_end + 1, sales_from=run_end + 1)
        return
    if new.get("price") != old.get("price") or old.get("format", "unknown") not in _BIDDABLE_NAMES:
        new["bids_from"] = time + 1
    was_unique = old.get("quantity") == 1 or old.get("format") in _AUCTION_NAMES
    if not was_unique or ("closed_at" in old and "closed_at" not in new):
        new["sales_from"] = time + 1


def _move_unrevised_fields(states: list[StateWithWrites]) -> None:
    """Move each unrevised field out of the superseded states, keeping its latest write's time."""
    if len(states) == 1:
        return
    *superseded, current = states
    latest_writes: dict[str, ListingWrite] = {}
    for state in superseded:
        state.values = _drop_unrevised_fields(state.values)
        for write in state.writes:
            for name in write.values.keys() & UNREVISED_FIELDS:
                latest_writes[name] = ListingWrite(
                    write.time, WriteKind.CARRIED, {name: write.values[name]}
                )
        state.writes = [
            ListingWrite(write.time, write.kind, _drop_unrevised_fields(write.values))
            for write in state.writes
            if write.kind is not WriteKind.CARRIED
        ]
    carried: dict[int, ListingWrite] = {}
    for name, write in latest_writes.items():
        if not any(name in later.values for later in current.writes):
            carried.setdefault(write.time, write).values.update(write.values)
    current.writes[:0] = [carried[time] for time in sorted(carried)]


def _drop_unrevised_fields(values: Row) -> Row:
    return {name: value for name, value in values.items() if name not in UNREVISED_FIELDS}


def _drop_redundant_writes(state: StateWithWrites) -> None:
    """Bound a state's writes, which nightly dumps and retries would otherwise grow for ever.

    A write is redundant when it began no state and later writes name all of its fields.
    """
    if len(state.writes) < 3:
        return
    first_index = _find_last_initial_write(state)
    kept = [state.writes[-1]]
    later_fields = set(kept[0].values)
    redundant_count = 0
    for write in reversed(state.writes[first_index + 1 : -1]):
        if later_fields.issuperset(write.values):
            redundant_count += 1
            if write.kind is not WriteKind.DATED or redundant_count > MAX_REDUNDANT_WRITES:
                continue
        kept.append(write)
        later_fields.update(write.values)
    if first_index < len(state.writes) - 1:
        state.writes[first_index + 1 :] = reversed(kept)


def _find_last_initial_write(state: StateWithWrites) -> int:
    """Return the index of the last of the writes that formed `state`, which are never dropped."""
    if (valid_from := state.values.get("valid_from")) is not None:
        return max(sum(write.time <= valid_from for write in state.writes) - 1, 0)
    return next((index for index, write in enumerate(state.writes) if "title" in write.values), 0)
