"""Trains the alternatives recommenders, and runs them on each test case."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from evaluation.alternatives.case_results import CaseResults
from evaluation.alternatives.click_cases import extract_click_cases, get_split_time
from evaluation.alternatives.judged_cases import Judgments, build_search_events, split_judgments
from evaluation.alternatives.metrics import LIST_LENGTH, extract_words
from evaluation.alternatives.summary import BASELINE, AlternativesSummary, CaseList, NoCasesError
from evaluation.alternatives.tfidf_baseline import TfidfBaseline
from recommender.conf import get_settings
from recommender.core.alternatives.finder import AlternativesFinder
from recommender.core.alternatives.options import AlternativesOptions, ClusterOptions
from recommender.core.alternatives.request import AlternativesRequest
from recommender.core.data import names
from recommender.core.data.dataset import Dataset, Listings
from recommender.core.data.parameters import Parameters
from recommender.core.data.timeline import find_last_occurrences
from recommender.core.structures.hashing import NO_KEY
from recommender.core.training.clusters.cluster_learning import learn_clusters
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model
from recommender.core.vectors.text_encoder import TextEncoder
from recommender.services.registry.text_model import fetch_text_encoder


@dataclass(frozen=True)
class AlternativesEvaluator:
    parameters: Parameters
    cluster_options: ClusterOptions
    options: AlternativesOptions
    text_encoder: TextEncoder | None = None

    @classmethod
    def from_settings(cls, report: Callable[[str], object]) -> Self:
        """Fetch the text model if necessary, and `report` whether it is used."""
        return cls(
            get_settings(Parameters),
            get_settings(ClusterOptions),
            get_settings(AlternativesOptions),
            fetch_text_encoder(report),
        )

    def run(
        self, dataset: Dataset, judgments: Judgments, source: str
    ) -> tuple[AlternativesSummary, list[CaseList]]:
        """Evaluate each protocol that has cases. Return the summary and the first one's lists.

        `source` names the dataset. Raise NoCasesError if neither protocol has a case.
        """
        protocols = (self.evaluate_judgments(dataset, judgments), self.evaluate_clicks(dataset))
        all_results = [results for results in protocols if results.queries]
        if not all_results:
            raise NoCasesError(
                f"{source} has no test cases. It needs judgments with a test query (an even "
                "CRC-32 and 3 relevant listings), or searches followed by views in the newest "
                "20% of its events."
            )
        first, *others = (results.summarize(self.parameters.seed) for results in all_results)
        summary = cast("AlternativesSummary", {"source": source, **first})
        if others:
            summary["clicks"] = others[0]
        return summary, all_results[0].lists

    def evaluate_judgments(self, dataset: Dataset, judgments: Judgments) -> CaseResults:
        """Treat every listing as live. Events are ignored, since they may contain test queries."""
        results = CaseResults("judgments")
        titles = _get_titles_by_id(dataset)
        cases, training_queries = split_judgments(judgments, titles)
        if not cases:
            return results
        listings = make_always_live(dataset.listings)
        searches = build_search_events(training_queries, time=0)
        now = 1.0
        _, finder = self.train_finder(Dataset(dataset.categories, listings, searches), now)
        index = finder.state.index
        baseline = TfidfBaseline([titles[item_id] for item_id in index.item_ids.to_list()])
        for query, seed_id, relevant_ids in cases:
            seed_row = index.get_row(seed_id)
            request = AlternativesRequest(seed_row, now, LIST_LENGTH, query)
            rows_by_name = {
                name: finder.recommend(name, request).ranking.rows for name in names.ALTERNATIVES
            }
            is_not_seed = np.arange(len(index)) != seed_row
            rows_by_name[BASELINE] = baseline.find_nearest(
                titles[seed_id], LIST_LENGTH, is_not_seed
            )
            results.queries.append(query)
            for name, rows in rows_by_name.items():
                case_list = CaseList(name, query, seed_id, index.item_ids.get_strings(rows))
                precision = len(relevant_ids.intersection(case_list.item_ids)) / LIST_LENGTH
                results.add_list(case_list, titles, precision=precision)
        return results

    def evaluate_clicks(self, dataset: Dataset) -> CaseResults:
        """Issue each request at the time of its view, against the data from before that time."""
        results = CaseResults("clicks")
        titles = _get_titles_by_id(dataset)
        for finder, request, next_view_key in self._iter_click_requests(dataset):
            index = finder.state.index
            results.queries.append(request.query)
            seed_id = index.item_ids.get_strings(np.array([request.seed]))[0]
            for name in names.ALTERNATIVES:
                result = finder.recommend(name, request)
                rows = result.ranking.rows
                is_hit = next_view_key in index.content.key[rows]
                results.add_list(
                    CaseList(name, request.query, seed_id, index.item_ids.get_strings(rows)),
                    titles,
                    quality=float(result.quality.sum()) / LIST_LENGTH,
                    next_view=np.nan if next_view_key == NO_KEY else is_hit,
                )
        return results

    def _iter_click_requests(
        self, dataset: Dataset
    ) -> Iterator[tuple[AlternativesFinder, AlternativesRequest, int]]:
        """Yield each case's finder, request and next viewed key, advancing the replay in step."""
        events = dataset.events.select_interactions()
        if not len(events):
            return
        split_time = get_split_time(events)
        cases = extract_click_cases(events.slice_by_time(split_time, np.inf), self.parameters.seed)
        cases = [case for case in cases if extract_words(case.query)]
        if not cases:
            return
        replayer, finder = self.train_finder(dataset, split_time)
        for case in cases:
            replayer.advance_to(case.time)
            state = replayer.engine.state
            if (row := state.index.row_by_key.get_one(case.seed_key)) >= 0:
                request = AlternativesRequest(
                    row, case.time, LIST_LENGTH, case.query, user=case.user
                )
                yield replace(finder, state=state), request, case.next_view_key

    def train_finder(self, dataset: Dataset, now: float) -> tuple[Replayer, AlternativesFinder]:
        """Train on the part of `dataset` before `now`, and start a replay there."""
        history = PointInTimeDataset(dataset)
        model = train_model(history, now, (), self.parameters, text_encoder=self.text_encoder)
        replayer = Replayer(history, model, self.parameters, now)
        clusters = learn_clusters(
            history.get_dataset_before(now), now, self.parameters, self.cluster_options
        )
        return replayer, AlternativesFinder(replayer.engine.state, clusters, self.options)


def make_always_live(states: Listings) -> Listings:
    """Return the last of the `states` of each listing, without its start, end or zero quantity."""
    listings = states[find_last_occurrences(states.key)]
    infinity = np.full(len(listings), np.inf)
    return replace(
        listings,
        valid_from=-infinity,
        listed_at=-infinity,
        ends_at=infinity,
        closed_at=infinity,
        quantity=np.where(listings.quantity == 0, np.nan, listings.quantity),
    )


def _get_titles_by_id(dataset: Dataset) -> dict[str, str]:
    return dict(zip(dataset.listings.item_id, dataset.listings.title, strict=True))
