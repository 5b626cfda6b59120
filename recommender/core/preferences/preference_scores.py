"""Converts the share of a user's choices that have a property into log-odds."""

import numpy as np

from recommender.core.structures.compiled import jit_helper

MIN_MATCH_COUNT = 2.5  # decayed choices with the property
_MIN_SHARE = 0.35
_PRIOR_COUNT = 2.0  # pseudo-choices at the base rate
_EVEN_ODDS_EVIDENCE = 4.0  # nats at which a preference is as likely as chance
MIN_EVIDENCE = 3.0  # nats
_MAX_MATCH_SCORE = 2.0


@jit_helper
def compute_evidence(match_count: float, count: float, base_rate: float) -> float:
    """Return the log likelihood ratio of `match_count` in `count` choices against `base_rate`.

    It is 0 unless the matches are numerous, a large share, and more than expected.
    """
    share = min(match_count / count, 1.0)
    if match_count < MIN_MATCH_COUNT or share < _MIN_SHARE or share <= base_rate:
        return 0.0
    divergence = share * np.log(share / base_rate)
    if share < 1:
        divergence += (1 - share) * np.log((1 - share) / (1 - base_rate))
    return float(count * divergence)


@jit_helper
def compute_preference_scores(
    match_count: float, count: float, base_rate: float
) -> tuple[float, float]:
    """Return the log-odds for a listing with the property (> 0), and for one without it (< 0).

    Each is the log ratio of the user's shrunk rate to the site's, discounted by the probability
    that the choices were chance. `compute_evidence` must be positive.
    """
    evidence = compute_evidence(match_count, count, base_rate)
    confidence = 1 / (1 + np.exp(_EVEN_ODDS_EVIDENCE - evidence))
    rate = (min(match_count, count) + _PRIOR_COUNT * base_rate) / (count + _PRIOR_COUNT)
    match_score = min(np.log(rate / base_rate), _MAX_MATCH_SCORE)
    mismatch_score = np.log((1 - rate) / (1 - base_rate))
    return float(confidence * match_score), float(confidence * mismatch_score)
