"""Removes the text of deleted data from every stored model version and index, without training."""

import time
from dataclasses import replace
from functools import cache
from itertools import chain

from recommender.conf import get_settings
from recommender.core.alternatives.options import ClusterOptions
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.data.timeline import Timeline
from recommender.core.model.artifacts import ArtifactError
from recommender.core.model.model import Model
from recommender.core.pricing.price_model import PriceModel
from recommender.core.structures.string_array import StringArray
from recommender.core.text.tokenizer import tokenize_text
from recommender.core.training.clusters.cluster_learning import learn_clusters
from recommender.core.training.prices.price_training import train_price_model
from recommender.models import ModelVersion, PublishedIndex, RedactionRequest, Site, TrainingStage
from recommender.options import DataRetention
from recommender.services.changefeed.stored_dataset import load_bounded_dataset
from recommender.services.db.locks import LockId, acquire_lock
from recommender.services.registry import artifact_store, versions
from recommender.services.registry.artifact_types import ModelArtifact
from recommender.services.registry.compaction import load_best_model, load_model, publish_index


def redact_versions() -> None:
    """Rewrite every version and index if data may have been deleted since the last call.

    Raise ArtifactError if a version is unreadable. The others are redacted regardless, and the
    requests stay pending for the next call.
    """
    # A concurrent training or compaction would publish text that it had read earlier.
    with acquire_lock(LockId.TRAINING), acquire_lock(LockId.COMPACTION):
        request_ids = list(RedactionRequest.objects.values_list("pk", flat=True))
        if not request_ids and not get_settings(DataRetention).event_retention_days:
            return
        TrainingStage.objects.all().delete()  # any are a killed training's, and may hold queries
        versions.prune_versions()
        try:
            with acquire_lock(LockId.STORING, shared=True):
                _rewrite_artifacts()
        finally:
            versions.prune_versions()
        RedactionRequest.objects.filter(pk__in=request_ids).delete()


def _rewrite_artifacts() -> None:
    log, cursor, _ = load_bounded_dataset()
    errors = _rewrite_models(log) if ModelVersion.objects.exists() else []
    for version in {index.version for index in PublishedIndex.objects.select_related("version")}:
        try:
            publish_index(version, load_best_model(version), log, cursor)
        except ArtifactError:  # `errors` has it; its indexes may still hold deleted text
            PublishedIndex.objects.filter(version=version).delete()
    if errors:
        raise ArtifactError("; ".join(errors))


def _rewrite_models(log: Dataset) -> list[str]:
    """Replace the artifact of each version, and return an error for each unreadable one."""
    stored_terms = set(log.title_cache.encode_titles(log.listings.title)[1])
    for events in log.iter_event_batches(with_text=True):
        stored_terms.update(chain.from_iterable(map(tokenize_text, set(events.query))))
    # Clusters hold whole queries, phrases and attribute values, so they are learned again.
    timeline = Timeline(log)
    clusters = learn_clusters(
        log, time.time(), get_settings(Parameters), get_settings(ClusterOptions), timeline
    )
    # So is the price model, which holds sales and hashes of their words, if a version has one.
    train_prices = cache(lambda: train_price_model(timeline, log.categories, time.time()))
    time_offset = Site.get_current().time_offset or 0
    errors = []
    for version in ModelVersion.objects.all():
        try:
            model = load_model(version).model
        except ArtifactError as error:
            errors.append(f"{version} cannot be redacted: {error}")
            continue
        prices = model.prices and train_prices()
        model = replace(
            model, prices=prices and _shift_sales(prices, version.time_offset - time_offset)
        )
        redacted = ModelArtifact(_redact_vocabulary(model, stored_terms), clusters)
        versions.replace_artifact(
            version, artifact_store.store_artifact(redacted, artifact_store.MODEL_KIND)
        )
    return errors


def _shift_sales(prices: PriceModel, seconds: int) -> PriceModel:
    """Add `seconds` to the times of the sales, which a version holds at its own `time_offset`."""
    sales = prices.comparables.sales.shift_times(seconds)
    return replace(prices, comparables=replace(prices.comparables, sales=sales))


def _redact_vocabulary(model: Model, stored_terms: set[str]) -> Model:
    """Replace each term outside `stored_terms` with a placeholder that no text tokenises to.

    The vocabulary is the only text in `model`. Every term keeps its code, so the weights stay
    valid and the rankings of the stored data do not change.
    """
    terms = StringArray()
    terms.append(
        [
            term if term in stored_terms else f"#{code}"
            for code, term in enumerate(model.vocabulary.terms.to_list())
        ]
    )
    return replace(model, vocabulary=replace(model.vocabulary, terms=terms))
