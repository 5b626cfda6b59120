"""Trains a model on the part of a dataset that precedes a given time."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from recommender.core.data.parameters import Parameters
from recommender.core.data.replay_requests import ReplayRequest
from recommender.core.model.model import Model, TrainedArrays
from recommender.core.model.ranker import Ranker
from recommender.core.model.serving_state import ServingState
from recommender.core.recommenders.base import (
    Recommender,
    TermVectorSpec,
    TrainingContext,
    TrainingRequirements,
)
from recommender.core.recommenders.hybrid.candidates.registry import (
    list_enabled_generators,
    list_optional_generators,
)
from recommender.core.recommenders.registry import RECOMMENDERS, get_recommender
from recommender.core.structures.progress import track_progress
from recommender.core.training.category_similarity import train_category_similarity
from recommender.core.training.collaborative_filtering import train_collaborative_model
from recommender.core.training.corpus import Corpus
from recommender.core.training.example_cache import ExampleCache
from recommender.core.training.prices.price_training import (
    MAX_REPLAY_SALE_COUNT,
    train_price_model,
)
from recommender.core.training.ranker_examples import (
    RankingExample,
    generate_examples,
)
from recommender.core.training.ranker_fitting import MIN_EXAMPLE_COUNT, fit_ranker
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.term_vectors import train_term_vectors
from recommender.core.training.training_requests import sample_training_periods
from recommender.core.vectors.text_encoder import TextEncoder

ProgressCallback = Callable[[str], None]  # receives the name of each stage as it starts

_NUMERIC_DTYPE_KINDS = "biuf"
_MAX_EXAMPLE_LAG = 60.0  # seconds, within which training requests share one update of the index


def train_model(
    dataset: PointInTimeDataset,
    until: float,
    recommenders: Collection[str],
    parameters: Parameters,
    progress: ProgressCallback = lambda _: None,
    *,
    ranker: Ranker | None = None,
    text_encoder: TextEncoder | None = None,
) -> Model:
    """Train the registered `recommenders` on the part of `dataset` before `until` (Unix seconds).

    The shared components that they require are trained first, and then each one's own arrays.
    Pass a `ranker` that was recently trained on the same dataset to skip training another.
    The pretrained `text_encoder` becomes part of the model.
    """
    RECOMMENDERS.validate_names(recommenders)
    if needs_ranker(recommenders):
        ranker = ranker or train_ranker(dataset, until, parameters, progress)
    model = train_content_model(dataset, until, recommenders, parameters, progress)
    model = replace(model, text_encoder=text_encoder, ranker=ranker or Ranker())
    return complete_model(model, dataset, until, recommenders, parameters, progress)


def needs_ranker(recommenders: Collection[str]) -> bool:
    return any(get_recommender(name).requirements.ranker for name in recommenders)


def train_content_model(
    dataset: PointInTimeDataset,
    until: float,
    recommenders: Collection[str],
    parameters: Parameters,
    progress: ProgressCallback,
) -> Model:
    """Train the components that an index is built from. They do not depend on the ranker."""
    selected = _select_recommenders(recommenders)
    specs = {each.name: spec for each in selected if (spec := each.requirements.term_vectors)}
    model = _train_text_model(dataset, until, specs, parameters, progress)
    progress("Training the price model")
    return replace(model, prices=train_price_model(dataset.timeline, dataset.categories, until))


def complete_model(
    model: Model,
    dataset: PointInTimeDataset,
    until: float,
    recommenders: Collection[str],
    parameters: Parameters,
    progress: ProgressCallback,
    state: ServingState | None = None,
) -> Model:
    """Train what `model`, a result of `train_content_model` with its ranker, still lacks.

    A `state` of that result at `until` saves building an index. It is not changed.
    """
    selected = _select_recommenders(recommenders)
    tables = {table for each in selected for table in each.requirements.collaborative_tables}
    if needs_ranker(recommenders):
        tables.update(list_enabled_generators(model.ranker))
    if needs_ranker(recommenders) or tables:
        if state is None:
            progress("Indexing the listings")
            state = ServingState.build(
                Model(model.vocabulary),
                dataset.without_descriptions().get_dataset_before(until),
                until,
            )
        progress("Training the collaborative model")
        events = dataset.events.slice_by_time(-np.inf, until)
        collaborative = train_collaborative_model(
            state, events, {*tables, "related"}, parameters.seed
        )
        model = replace(model, collaborative=collaborative)
        del state
    trained_names = tuple(
        name for name in RECOMMENDERS if name in recommenders or _needs_only_tables(name, tables)
    )
    model = replace(model, recommender_names=trained_names)

    context = TrainingContext(
        events=dataset.events.slice_by_time(-np.inf, until),
        load_dataset=partial(dataset.get_dataset_before, until),
        model=model,
        parameters=parameters,
        until=until,
    )
    arrays = {each.name: result for each in selected if (result := _train_arrays(each, context))}
    return replace(model, recommender_arrays=arrays)


def build_ranker_examples(
    dataset: PointInTimeDataset,
    until: float,
    parameters: Parameters,
    progress: ProgressCallback = lambda _: None,
    example_cache: ExampleCache | None = None,
) -> list[RankingExample]:
    """Replay a sample of the requests before `until`, and return one example for each.

    As in serving, an example's features come from models that were trained on earlier data only.
    """
    events = dataset.events.slice_by_time(-np.inf, until)
    periods = sample_training_periods(events, until, parameters.seed)
    if sum(map(len, periods)) < MIN_EXAMPLE_COUNT:
        return []
    dataset = dataset.with_complete_histories(request.user for request in chain(*periods))

    def replay_period(requests: list[ReplayRequest]) -> Iterator[RankingExample]:
        start = requests[0].time
        progress("Training the text model for replay")
        text_model = _train_text_model(dataset, start, {}, parameters, lambda _: None)
        timeline = dataset.without_descriptions().timeline
        prices = train_price_model(timeline, dataset.categories, start, MAX_REPLAY_SALE_COUNT)
        text_model = replace(text_model, prices=prices)
        progress("Building the index for replay")
        replayer = Replayer(
            dataset.without_descriptions(), text_model, parameters, start, _MAX_EXAMPLE_LAG
        )
        progress("Training the collaborative model for replay")
        state = replayer.engine.state
        earlier_events = dataset.events.slice_by_time(-np.inf, start)
        state.set_collaborative_model(
            train_collaborative_model(
                state, earlier_events, list_optional_generators(), parameters.seed
            )
        )
        progress("Replaying recent sessions")
        return generate_examples(replayer, track_progress(requests, "requests"))

    return (example_cache or ExampleCache()).collect_examples(periods, replay_period)


def train_ranker(
    dataset: PointInTimeDataset,
    until: float,
    parameters: Parameters,
    progress: ProgressCallback,
    example_cache: ExampleCache | None = None,
) -> Ranker:
    """Train the ranker on the part of `dataset` before `until`.

    Successive trainings on `dataset` with equal `parameters` may share an `example_cache`, which
    changes no result.
    """
    examples = build_ranker_examples(dataset, until, parameters, progress, example_cache)
    progress("Training the ranker")
    return fit_ranker(examples, dataset.timeline.count_listings(until), parameters.seed)


def _train_text_model(
    dataset: PointInTimeDataset,
    until: float,
    specs: Mapping[str, TermVectorSpec],
    parameters: Parameters,
    progress: ProgressCallback,
) -> Model:
    """Train the vocabulary, the category similarities and a vector space for each of `specs`."""
    progress("Building the corpus")
    corpus = Corpus.from_dataset(dataset.get_dataset_before(until), parameters)
    progress("Training category similarities")
    similarity = train_category_similarity(corpus.event_sessions, corpus.event_categories)
    spaces = {}
    for name, spec in specs.items():
        progress(f"Training {name}")
        if (term_vectors := train_term_vectors(spec, corpus, parameters)) is not None:
            spaces[name] = term_vectors
    return Model(corpus.vocabulary, similarity, spaces)


def _select_recommenders(names: Collection[str]) -> list[Recommender]:
    return [get_recommender(name) for name in RECOMMENDERS if name in names]


def _needs_only_tables(name: str, trained_tables: Collection[str]) -> bool:
    """Return whether `trained_tables`, trained for other recommenders, suffice for `name`."""
    requirements = get_recommender(name).requirements
    met_tables = requirements.collaborative_tables.intersection(trained_tables)
    return bool(met_tables) and requirements == TrainingRequirements(
        collaborative_tables=met_tables
    )


def _train_arrays(recommender: Recommender, context: TrainingContext) -> TrainedArrays:
    """Call `recommender.train`, and raise TypeError unless every result is a numeric array.

    Object arrays would need pickle, and text would escape the redaction of deleted data.
    """
    arrays = recommender.train(context)
    for array_name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in _NUMERIC_DTYPE_KINDS:
            actual = f"dtype {array.dtype}" if isinstance(array, np.ndarray) else type(array)
            raise TypeError(
                f"{array_name!r} of the recommender {recommender.name!r} must be a numeric "
                f"NumPy array, got {actual}"
            )
    return arrays
