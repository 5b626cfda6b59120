"""Runs the pending scrubs in short transactions, each of which also stores their checkpoint.

The `Scrub` rows are the queue, so no work depends on a broker message or on a process surviving.
"""

import time
from math import inf

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest
from django.utils import timezone

from recommender.models import PrivacyAction, Scrub
from recommender.services.db.locks import LockId, try_lock
from recommender.services.db.sql import CATALOGUE_LOCK, lock_transaction
from recommender.services.privacy.scrub_group import ScrubGroup
from recommender.services.privacy.scrub_steps import STEPS

_SCAN_STEPS = (Scrub.Step.BATCH_LISTS, Scrub.Step.REJECTED_ROWS, Scrub.Step.IMPRESSION_ITEMS)
_MAX_GROUP_SIZE = 1000
_PAUSE_PER_BUSY_SECOND = 3.0  # so that scrubbing takes at most a quarter of a core
_MAX_PAUSE_SECONDS = 2.0  # a batch may have spent its time waiting for a lock


def run_scrubs(max_seconds: float = inf) -> None:
    """Run throttled batches until none remains or `max_seconds` pass, unless another worker is."""
    deadline = time.monotonic() + max_seconds
    with try_lock(LockId.SCRUBBING) as is_acquired:
        while is_acquired and time.monotonic() < deadline and (group := _load_next_group()):
            while (started_at := time.monotonic()) < deadline and _run_batch(group):
                busy_seconds = time.monotonic() - started_at
                time.sleep(min(busy_seconds * _PAUSE_PER_BUSY_SECOND, _MAX_PAUSE_SECONDS))


def start_scrub(scrub: Scrub) -> None:
    """Run the steps of a new `scrub` up to the first that needs more than one batch.

    Listings are deleted however many batches they need, since their readers have no filter.
    """
    while current := Scrub.objects.filter(pk=scrub.pk).first():
        group = ScrubGroup([current])
        if current.steps[0] == Scrub.Step.LISTINGS:
            _finish_step(group)
        elif _run_batch(group):
            return


def finish_scrubs(scrubs: QuerySet[Scrub]) -> None:
    """Run `scrubs` to their end, without pauses."""
    while scrub := scrubs.first():
        _finish_step(ScrubGroup([scrub]))


def _finish_step(group: ScrubGroup) -> None:
    while _run_batch(group):
        pass


def _load_next_group() -> ScrubGroup | None:
    """Return the oldest scrub of the most urgent step, with those that can share its scan."""
    for step in Scrub.Step:
        scrubs = Scrub.objects.filter(steps__0=step).order_by("pk")
        if (leader := scrubs.first()) is None:
            continue
        if step not in _SCAN_STEPS:
            return ScrubGroup([leader])
        if leader.position is not None:
            scrubs = scrubs.filter(position__gte=leader.position)
        return ScrubGroup([leader, *scrubs.filter(pk__gt=leader.pk)[: _MAX_GROUP_SIZE - 1]])
    return None


def _run_batch(group: ScrubGroup) -> bool:
    """Return True if the step has more batches, and False if `group` must be loaded again."""
    leader = group.leader
    # The row locks assign the txid, and `ImpressionQueue` needs deletions to commit in txid order.
    deletes_listings = leader.steps[0] == Scrub.Step.LISTINGS
    with lock_transaction(CATALOGUE_LOCK) if deletes_listings else transaction.atomic():
        stored = Scrub.objects.filter(pk__in=[scrub.pk for scrub in group.scrubs])
        checkpoints = stored.select_for_update().order_by("pk").values_list("steps", "position")
        if list(checkpoints) != [(scrub.steps, scrub.position) for scrub in group.scrubs]:
            return False  # another process has advanced one of them
        position = STEPS[leader.steps[0]](group)
        if position is None:
            for scrub in group.scrubs:
                _complete_step(scrub)
            return False
        stored.update(position=Greatest(F("position"), position))
    for scrub in group.scrubs:
        scrub.position = position if scrub.position is None else max(scrub.position, position)
    return True


def _complete_step(scrub: Scrub) -> None:
    stored = Scrub.objects.filter(pk=scrub.pk)
    if remaining_steps := scrub.steps[1:]:
        stored.update(steps=remaining_steps, position=None)
    else:
        PrivacyAction.objects.filter(scrub=scrub).update(finished_at=timezone.now())
        stored.delete()
