"""Prints what each candidate generator and feature group adds to `hybrid`, as a Markdown table."""

import argparse
import sys
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evaluation.report.markdown import format_markdown_table
from evaluation.report.tables import TextTable
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.recommenders.hybrid.candidates.registry import (
    CANDIDATE_GENERATORS,
    list_optional_generators,
)
from recommender.core.recommenders.hybrid.features.registry import FEATURE_GROUPS
from recommender.core.structures.arrays import Floats
from recommender.core.training.network_fitting import fit_network
from recommender.core.training.ranker_examples import CandidateSelection
from recommender.core.training.ranker_fitting import compute_recalls, rank_candidates
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.trainer import build_ranker_examples
from recommender.files.folder import read_log

_TRAINING_SHARE = 0.75
_STEP_FRACTION = 0.3  # of a real training's steps, since each table cell needs its own network


class RecallEstimate(NamedTuple):
    mean: float
    standard_error: float


def compute_contributions(dataset: Dataset, until: float) -> dict[str, RecallEstimate]:
    """Return the recall@20 of the full model, and what each part adds to it, by row label.

    Each network is trained on the earlier ranker examples before `until`, and ranks the rest.
    """
    parameters = Parameters()
    examples = build_ranker_examples(PointInTimeDataset(dataset), until, parameters)
    split = int(len(examples) * _TRAINING_SHARE)
    training_examples = [example for example in examples[:split] if example.labels.any()]
    test_examples = examples[split:]
    if not training_examples:
        raise ValueError("The dataset has too few sessions before that date to train a ranker.")

    def measure_recalls(generators: Collection[str], masked_groups: Collection[str] = ()) -> Floats:
        selection = CandidateSelection.from_names(generators, masked_groups)
        network = fit_network(training_examples, selection, parameters.seed, _STEP_FRACTION)
        rankings = rank_candidates(network, test_examples, selection)
        return compute_recalls(test_examples, rankings, selection).at_20

    all_names = set(CANDIDATE_GENERATORS)
    required_names = all_names.difference(list_optional_generators())
    full_recalls = measure_recalls(all_names)
    required_recalls = measure_recalls(required_names)
    samples = {"Everything": full_recalls, "All optional sources": full_recalls - required_recalls}
    for name in _list_generators_in_table_order():
        selection = CandidateSelection.from_names([name])
        if name not in required_names:  # optional generators overlap, so each is added alone
            gains = measure_recalls(required_names | {name}) - required_recalls
        elif any(selection.match_candidates(example).any() for example in test_examples):
            gains = full_recalls - measure_recalls(all_names - {name})
        else:
            gains = np.zeros_like(full_recalls)
        samples[f"source `{name}`"] = gains
    for group in FEATURE_GROUPS:
        if group not in FEATURE_GROUPS.required_generators:  # else measured with its generator
            samples[f"features `{group}`"] = full_recalls - measure_recalls(all_names, [group])
    return {
        label: RecallEstimate(values.mean(), values.std() / len(values) ** 0.5)
        for label, values in samples.items()
    }


def _list_generators_in_table_order() -> list[str]:
    """Return the required personalized generators, the optional ones, and then the rest."""
    personalized_names = [
        name
        for name, generator in CANDIDATE_GENERATORS.items()
        if generator.requires_history and not generator.pruning
    ]
    names = [*personalized_names, *list_optional_generators(), *CANDIDATE_GENERATORS]
    return list(dict.fromkeys(names))


def _format_percentage(estimate: RecallEstimate) -> str:
    return f"{100 * estimate.mean:z.1f} ± {100 * estimate.standard_error:.1f}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="DATA@DATE", help="only days before DATE count")
    columns = {}
    for argument in parser.parse_args(arguments).sets:
        directory, _, date = argument.rpartition("@")
        try:
            until = datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()
            columns[Path(directory).name] = compute_contributions(read_log(directory), until)
        except ValueError as error:
            parser.error(f"{argument}: {error}")
    rows = [
        [label, *(_format_percentage(column[label]) for column in columns.values())]
        for label in next(iter(columns.values()))
    ]
    sys.stdout.write(format_markdown_table(TextTable(["", *columns], rows)))


if __name__ == "__main__":
    main()
