"""The sentences that summarize a replay, in the terminal, the admin and the report."""

from evaluation.replay.protocol import HEADLINE_CUTOFF
from evaluation.replay.summary import HEADLINE_METRIC, ReplaySummary
from evaluation.report.tables import rank_recommenders


def rank_without_fallbacks(summary: ReplaySummary) -> list[str]:
    """Rank the recommenders, omitting those that fell back on every request unless all did."""
    names = rank_recommenders(summary)
    return [name for name in names if summary["results"][name]["fallback_share"] != 1] or names


def describe_winner(summary: ReplaySummary) -> str:
    """Name the best recommender, and say whether its lead over the second is significant."""
    best_name, *other_names = rank_without_fallbacks(summary)
    recall = summary["results"][best_name][HEADLINE_METRIC] or 0
    result = f"first {HEADLINE_CUTOFF} listings held {recall:.2%} of what users went on to touch"
    if not other_names:
        return f"{best_name} had no rival here: its {result}."
    second_name = other_names[0]
    lead = summary["differences"][HEADLINE_METRIC][best_name][second_name]
    if not lead["value"]:
        return f"{best_name} and {second_name} tied: their {result}."
    prefix = (
        f"{best_name} did best: its {result}. "
        f"Its lead of {100 * lead['value']:.2f} points over {second_name}"
    )
    if lead["interval"] is None:
        return f"{prefix} may be chance: {summary['users']} users are too few to tell."
    low, high = (100 * bound for bound in lead["interval"])
    significance = "is real" if low > 0 else "may be chance"
    return f"{prefix} {significance} (95% interval {low:.2f} to {high:.2f})."


def describe_scope(summary: ReplaySummary) -> str:
    """Give the number of requests and users, the test period and the request schedule."""
    protocol = summary["protocol"]
    day_count = protocol["test_days"]
    duration = "1 day" if day_count == 1 else f"{day_count} days"
    start = protocol["test_start"].removesuffix("T00:00:00Z")
    exclusion = ", without the listings already seen" if protocol.get("exclude_seen") else ""
    return (
        f"{summary['requests']:,} requests from {summary['users']:,} returning users, in the "
        f"{duration} from {start}, on the {protocol['clock']} clock{exclusion}."
    )


def describe_fallbacks(summary: ReplaySummary) -> list[str]:
    """Return a footnote for each recommender that `format_label` marks with an asterisk."""
    return [
        f"* {name} had too little to learn from, so {fallback_name} answered "
        f"{summary['results'][name]['fallback_share']:.0%} of its requests."
        for name, fallback_name in summary["fallbacks"].items()
    ]
