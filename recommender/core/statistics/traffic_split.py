"""Hashes users into buckets, and tests the arms for a sample ratio mismatch."""

from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

BUCKET_COUNT = 100  # so that a bucket is 1% of the users
_MIN_EXPECTED_COUNT = 5  # for the chi-squared approximation


def compute_bucket(account: str, salt: int) -> int:
    """Return a bucket below BUCKET_COUNT: equal in every process, and independent by `salt`."""
    return xxh3_64_intdigest(f"{salt} {account}".encode()) % BUCKET_COUNT


def compute_sample_ratio_p_value(user_counts: Sequence[int], shares: Sequence[int]) -> float | None:
    """Test `user_counts` against `shares` with Pearson's chi-squared; None with too few users."""
    from scipy.stats import chisquare  # slow to import

    expected_counts = [sum(user_counts) * share / sum(shares) for share in shares]
    if min(expected_counts) < _MIN_EXPECTED_COUNT:
        return None
    return float(chisquare(user_counts, expected_counts).pvalue)
