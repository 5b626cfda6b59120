"""The argument of every scrubbing step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from recommender.core.structures.hashing import hash_id
from recommender.models import Scrub
from recommender.services.analytics.impressions import RemovedListings
from recommender.services.privacy.rejected_row_filter import RejectedRowFilter


@dataclass
class ScrubGroup:
    """Scrubs at the same step. There are several only where they share the scan of a table."""

    scrubs: list[Scrub]

    @property
    def leader(self) -> Scrub:
        """The scrub with the lowest position."""
        return self.scrubs[0]

    @cached_property
    def item_keys(self) -> set[int]:
        return {hash_id(item_id) for scrub in self.scrubs for item_id in scrub.item_ids}

    @cached_property
    def removed_listings(self) -> RemovedListings:
        return RemovedListings(self.scrubs)

    @cached_property
    def rejected_row_filter(self) -> RejectedRowFilter:
        return RejectedRowFilter(self.scrubs)


# Processes the batch after the leader's position, in the caller's transaction.
# Returns the new position, or None if that batch was the last.
type ScrubStep = Callable[[ScrubGroup], int | None]
