"""The options of the services and the API. Read them with `recommender.conf.get_settings`.

The field `rate_limit` is the variable AUCTION_RECS_RATE_LIMIT. Every process imports this module
to validate its environment, so it must not import Django or NumPy. docs/settings.md describes
each field.
"""

import re
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from recommender.core.data import names
from recommender.core.data.option_constraints import (
    Constraint,
    Count,
    Days,
    Fraction,
    PositiveCount,
    require_one_of,
)
from recommender.core.recommenders.registry import RECOMMENDERS

RecommenderName = Annotated[str, require_one_of(RECOMMENDERS)]
TextModelName = Annotated[
    str,
    Constraint(
        "auto, off, a model's name such as minishlab/potion-base-8M, or an absolute path",
        re.compile(r"auto|off|\w[\w.-]*/[\w.-]+|/.+").fullmatch,
    ),
]
RowCount = Annotated[int, Interval(ge=0, le=10**12)]
Seconds = Annotated[float, Interval(ge=0, le=10**9)]


@dataclass(frozen=True)
class IngestOptions:
    clock_skew_seconds: Seconds = 600.0  # how far ahead an event's time may be
    snapshot_max_closed_share: Fraction = 0.5  # a snapshot that would close more looks truncated
    snapshot_grace_seconds: Seconds = 600.0  # a snapshot without taken_at spares newer requests
    import_connections: Annotated[int, Interval(ge=1, le=64)] = 2  # that write events concurrently
    unpack_megabytes: Annotated[int, Interval(ge=256, le=10**7)] = 1024  # for Parquet and workbooks


@dataclass(frozen=True)
class DataRetention:
    event_retention_days: Days = 0.0  # 0 disables deletion
    listing_retention_days: Days = 0.0  # after a listing ends or closes; 0 disables deletion


@dataclass(frozen=True)
class ImpressionRetention:
    impression_retention_days: Days = 30.0  # then they become daily totals; 0 disables that


@dataclass(frozen=True)
class UploadLimits:
    upload_max_megabytes: PositiveCount = 2048  # of one upload's files together
    upload_kept_rejects: Count = 100_000  # rejected rows stored per upload; all are counted
    upload_retention_days: Days = 30.0  # then an upload and its rejected rows are deleted


@dataclass(frozen=True)
class BodyLimits:
    max_body_bytes: Annotated[int, Interval(ge=1, le=10**12)] = 32 * 2**20
    max_batch_rows: PositiveCount = 10_000


@dataclass(frozen=True)
class KeyOptions:
    rate_limit: Count = 10_000  # requests per second, key and web process; 0 disables the limit
    track_rate_limit: Count = 200  # the same, for a publishable key
    new_visitor_rate_limit: Count = 20  # anonymous ids per second, key and node; 0 disables it


@dataclass(frozen=True)
class PagingOptions:
    max_paging_depth: Count = 1000  # listings over all pages; each adds 11 characters to a cursor


@dataclass(frozen=True)
class FatigueOptions:
    fatigue_visits: Count = 3  # a listing ignored in this many visits is demoted; 0 disables that
    fatigue_days: Days = 14.0  # the window in which those visits count


@dataclass(frozen=True)
class DefaultRecommender:
    default_recommender: RecommenderName = names.DEFAULT  # for a request that names none


@dataclass(frozen=True)
class TrainingOptions:
    small_log_listings: RowCount = 300_000  # up to both of these, every recommender is trained
    small_log_events: RowCount = 3_000_000
    also_train: tuple[RecommenderName, ...] = ()  # on a larger log, besides those in use
    # The newest events, on which models train. Older ones are streamed from disk.
    max_events_in_memory: Annotated[int, Interval(ge=100, le=10**9)] = 8_000_000
    parallel_training_events: RowCount = 300_000  # with more, idle workers take stages


@dataclass(frozen=True)
class TextModelOptions:
    text_model: TextModelName = "auto"  # "auto" chooses by title_language
    text_model_timeout_seconds: Annotated[int, Interval(ge=1, le=86_400)] = 180  # of the download


@dataclass(frozen=True)
class GateOptions:
    gate_days: Days = 2.0  # the longest period replayed; 0 disables the gate
    gate_requests: Annotated[int, Interval(ge=2, le=10**9)] = 2000  # sampled, one per user
    gate_min_requests: Annotated[int, Interval(ge=2, le=10**9)] = 50  # with fewer, it is not gated
    gate_tolerance: Fraction = 0.05  # of the live model's recall that a candidate may lose
    gate_hold_days: Annotated[float, Interval(gt=0, le=60)] = 7.0  # of rejections, then an alert

    def __post_init__(self) -> None:
        if self.gate_requests < self.gate_min_requests:
            raise ValueError(
                f"gate_requests must be >= gate_min_requests ({self.gate_min_requests}), "
                f"got {self.gate_requests}"
            )


@dataclass(frozen=True)
class VersionRetention:
    keep_versions: Count = 7  # the newest; the live one and the rollback target are always kept


@dataclass(frozen=True)
class CompactionOptions:
    compact_after_listings: RowCount = 50_000  # listings changed since the index was built
    compact_after_events: RowCount = 300_000  # or events


@dataclass(frozen=True)
class SyncSettings:
    poll_seconds: Annotated[float, Interval(gt=0, le=86_400)] = 0.2
    follow_limit: PositiveCount = 500_000  # rows of one table; with more, the index is rebuilt
    build_in_place_rows: RowCount = 500_000  # a larger log's index is built by a worker
    worker_wait_seconds: Seconds = 60.0  # after this timeout, the web process builds it
