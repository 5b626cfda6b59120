"""The Django models."""

from recommender.models.access import ApiKey, Scope
from recommender.models.batches import BatchJob, BatchList
from recommender.models.catalogue import (
    Category,
    Deletion,
    LatestSnapshot,
    Listing,
    ListingContent,
    PendingListing,
    Revision,
    Tombstone,
)
from recommender.models.console import Cluster, EventHour, History, ListHour, TaskFailure
from recommender.models.embeddings import Embedding, EmbeddingProgress
from recommender.models.events import Alias, Erasure, Event
from recommender.models.experiments import Arm, CoverageTally, Experiment, Tally
from recommender.models.impressions import Impression, ImpressionTotal
from recommender.models.privacy import PrivacyAction, Scrub
from recommender.models.rules import Rule
from recommender.models.schedules import FixedTimeZone, TaskRun
from recommender.models.site import Site
from recommender.models.synonyms import Synonym
from recommender.models.uploads import RejectedRow, Upload
from recommender.models.versions import (
    ModelVersion,
    PublishedIndex,
    RedactionRequest,
    TrainingRun,
    TrainingStage,
)

__all__ = [
    "Alias",
    "ApiKey",
    "Arm",
    "BatchJob",
    "BatchList",
    "Category",
    "Cluster",
    "CoverageTally",
    "Deletion",
    "Embedding",
    "EmbeddingProgress",
    "Erasure",
    "Event",
    "EventHour",
    "Experiment",
    "FixedTimeZone",
    "History",
    "Impression",
    "ImpressionTotal",
    "LatestSnapshot",
    "ListHour",
    "Listing",
    "ListingContent",
    "ModelVersion",
    "PendingListing",
    "PrivacyAction",
    "PublishedIndex",
    "RedactionRequest",
    "RejectedRow",
    "Revision",
    "Rule",
    "Scope",
    "Scrub",
    "Site",
    "Synonym",
    "Tally",
    "TaskFailure",
    "TaskRun",
    "Tombstone",
    "TrainingRun",
    "TrainingStage",
    "Upload",
]
