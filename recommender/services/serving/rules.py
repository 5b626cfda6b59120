"""Loads and caches the operator's merchandising rules."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

from django.utils import timezone

from recommender.core.postprocessing.merchandising import MerchandisingRules, RuleTarget
from recommender.models import Rule, Scrub
from recommender.services.db.table_cache import CachedQuery
from recommender.services.runtime.process import get_runtime


def get_active_rules(now: float) -> MerchandisingRules:
    """Return the rules that are active at the Unix time `now`."""
    table_caches = get_runtime().table_caches
    rules = table_caches.get(_SCHEDULE).get_active_rules(now)
    if seller_ids := table_caches.get(_TAKEDOWN_SELLER_IDS):
        return replace(rules, blocked_sellers=rules.blocked_sellers + seller_ids)
    return rules


class _ScheduledRule(NamedTuple):
    starts_at: float
    ends_at: float
    rule: Rule


class _RuleSchedule:
    """Recompiles the active rules only when one of them starts or ends."""

    def __init__(self, entries: list[_ScheduledRule]) -> None:
        self._entries = entries
        # The rules and their validity interval are one tuple, so that threads replace them at once.
        self._compiled = (inf, inf, MerchandisingRules())

    def get_active_rules(self, now: float) -> MerchandisingRules:
        valid_from, valid_until, rules = self._compiled
        if not valid_from <= now < valid_until:
            rules = _compile_rules(
                [entry.rule for entry in self._entries if entry.starts_at <= now < entry.ends_at]
            )
            self._compiled = (now, self._find_next_change(now), rules)
        return rules

    def _find_next_change(self, now: float) -> float:
        times = (time for entry in self._entries for time in (entry.starts_at, entry.ends_at))
        return min((time for time in times if time > now), default=inf)


def _load_schedule() -> _RuleSchedule:
    entries = [
        _ScheduledRule(
            starts_at=rule.starts_at.timestamp() if rule.starts_at else -inf,
            ends_at=rule.ends_at.timestamp() if rule.ends_at else inf,
            rule=rule,
        )
        for rule in Rule.objects.exclude(ends_at__lte=timezone.now()).order_by("pk")
    ]
    return _RuleSchedule(entries)


def _load_takedown_seller_ids() -> tuple[str, ...]:
    """Return the sellers whose listings are being deleted, which takes a transaction per batch."""
    scrubs = Scrub.objects.filter(steps__0=Scrub.Step.LISTINGS)
    return tuple(filter(None, scrubs.values_list("seller_id", flat=True)))


def _compile_rules(rules: list[Rule]) -> MerchandisingRules:
    blocks = [_get_target(rule) for rule in rules if rule.action == Rule.Action.BLOCK]
    pins = [rule for rule in rules if rule.action == Rule.Action.PIN]
    boosts = [rule for rule in rules if rule.action == Rule.Action.BOOST]
    return MerchandisingRules(
        blocked_items=_select_ids(blocks, Rule.Target.LISTING),
        blocked_sellers=_select_ids(blocks, Rule.Target.SELLER),
        blocked_categories=_select_ids(blocks, Rule.Target.CATEGORY),
        pins=tuple((_get_target(rule), rule.slots) for rule in pins),
        boosts=tuple((_get_target(rule), rule.factor) for rule in boosts),
    )


def _get_target(rule: Rule) -> RuleTarget:
    return RuleTarget(rule.target, rule.target_id.strip())


def _select_ids(targets: list[RuleTarget], kind: str) -> tuple[str, ...]:
    return tuple(target.id for target in targets if target.kind == kind)


_SCHEDULE = CachedQuery(_load_schedule, Rule)
# Separate, so that a scrub's checkpoints do not reload and recompile every rule.
_TAKEDOWN_SELLER_IDS = CachedQuery(_load_takedown_seller_ids, Scrub)
