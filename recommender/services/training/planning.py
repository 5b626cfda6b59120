"""Decides which recommenders to train, and whether the live model is up to date."""

from collections.abc import Collection
from dataclasses import asdict

from recommender.conf import get_settings
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.data.parameters import Parameters
from recommender.core.model.artifacts import ArtifactError
from recommender.core.recommenders.registry import RECOMMENDERS
from recommender.models import ModelVersion
from recommender.options import TrainingOptions
from recommender.services.changefeed.backlog import has_more_rows, is_cursor_invalid
from recommender.services.registry import artifact_store
from recommender.services.registry.recommenders_in_use import get_recommenders_in_use
from recommender.services.registry.text_model import is_text_model_outdated

_STALE_FRACTION = 0.05  # of the listings or events that the model was trained on


def select_recommenders_to_train(requested_names: Collection[str] | None) -> list[str]:
    """Return `requested_names` and the recommenders in use, which a training must never drop.

    None requests every recommender on a small dataset, and `also_train` on a large one. Raise
    ValueError for an unknown name.
    """
    if requested_names is None:
        options = get_settings(TrainingOptions)
        requested_names = options.also_train if _is_dataset_large(options) else RECOMMENDERS
    RECOMMENDERS.validate_names(requested_names)
    selected_names = get_recommenders_in_use().union(requested_names)
    return [name for name in RECOMMENDERS if name in selected_names]


def _is_dataset_large(options: TrainingOptions) -> bool:
    has_many_listings = has_more_rows(options.small_log_listings, "listing")
    return has_many_listings or has_more_rows(options.small_log_events, "event")


def get_training_settings(*, is_preliminary: bool = False) -> dict[str, object]:
    """Return the settings that affect training, as `ModelVersion.parameters` stores them."""
    values = asdict(get_settings(Parameters)) | asdict(get_settings(ClusterOptions))
    return values | {"is_preliminary": True} if is_preliminary else values


def is_up_to_date(version: ModelVersion, recommenders: Collection[str]) -> bool:
    """Return whether `version` is stored, served and current, and has `recommenders`.

    Raise StoreUnavailableError if that cannot be known.
    """
    if (
        not set(recommenders) <= set(version.recommenders)
        or version.parameters != get_training_settings()
        or _is_served_by_substitute(version)
        or any(is_text_model_outdated(index.text_model) for index in version.indexes.all()[:1])
        or is_cursor_invalid(version.cursor)
        or has_more_rows(int(version.listing_count * _STALE_FRACTION), "listing", version.cursor)
        or has_more_rows(int(version.event_count * _STALE_FRACTION), "event", version.cursor)
    ):
        return False
    try:
        artifact_store.verify_stored_copy(version.artifact)
    except ArtifactError:
        return False
    return True


def _is_served_by_substitute(version: ModelVersion) -> bool:
    index = version.indexes.first()
    return index is not None and index.model_number != version.number
