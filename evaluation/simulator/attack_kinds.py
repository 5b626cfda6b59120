"""The names of the simulated attacks. `simulate --help` imports them without the engine."""

from enum import StrEnum


class AttackKind(StrEnum):
    PLAIN_LOTS = "plain-lots"  # the control: ten lots, and no fake traffic
    FRESH_IDS = "fresh-ids"
    MANY_FRESH_IDS = "many-fresh-ids"
    BROWSING_BOTS = "browsing-bots"
    AGED_BOTS = "aged-bots"
    CRAWLERS = "crawlers"
    SHILLS = "shills"
    IDENTICAL_LISTINGS = "identical-listings"
    SIMILAR_LISTINGS = "similar-listings"
