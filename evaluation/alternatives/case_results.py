"""Collects the metric values of each test case, and summarizes them with bootstrap intervals."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from evaluation.alternatives.metrics import compute_coverage, compute_jaccard
from evaluation.alternatives.summary import BASELINE, CaseList, ProtocolSummary
from evaluation.replay.bootstrap import bootstrap_ratios, compute_interval
from evaluation.replay.metrics import Ratio
from recommender.core.data import names
from recommender.core.structures.hashing import hash_ids


@dataclass
class CaseResults:
    protocol: str
    queries: list[str] = field(default_factory=list)  # by case
    # By (recommender, metric): a value for each case, NaN where the metric is undefined.
    values: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    lists: list[CaseList] = field(default_factory=list)  # excluding the baseline's

    def add_list(self, case_list: CaseList, titles: dict[str, str], **other_metrics: float) -> None:
        """Record the coverage, Jaccard index and `other_metrics`. `titles` is by item id."""
        list_titles = [titles[item_id] for item_id in case_list.item_ids]
        metrics = {
            "coverage": compute_coverage(case_list.query, list_titles),
            "jaccard": compute_jaccard(titles[case_list.seed_item_id], list_titles),
            **other_metrics,
        }
        for metric, value in metrics.items():
            self.values[case_list.recommender, metric].append(value)
        if case_list.recommender != BASELINE:
            self.lists.append(case_list)

    def summarize(self, random_seed: int) -> ProtocolSummary:
        """Return each metric's mean, with an interval from resampling the queries."""
        columns = {key: np.array(values) for key, values in self.values.items()}
        ratios = {
            key: Ratio(np.nan_to_num(values), 1.0 - np.isnan(values))
            for key, values in columns.items()
        }
        resamples = bootstrap_ratios(hash_ids(self.queries), ratios, random_seed)
        means: dict[str, dict[str, float | None]] = defaultdict(dict)
        intervals: dict[str, dict[str, list[float] | None]] = defaultdict(dict)
        for (name, metric), values in columns.items():
            means[name][metric] = None if np.isnan(values).all() else float(np.nanmean(values))
            intervals[name][metric] = compute_interval(resamples[name, metric])

        gains: dict[str, float | None] = {}
        gain_intervals = {}
        for metric, sir_mean in means["sir"].items():
            gains[metric] = (means["nuq"][metric] or 0) / sir_mean - 1 if sir_mean else None
            denominators = np.where(resamples["sir", metric], resamples["sir", metric], np.nan)
            gain_intervals[metric] = compute_interval(resamples["nuq", metric] / denominators - 1)

        summary = ProtocolSummary(
            protocol=self.protocol,
            cases=len(self.queries),
            queries=len(set(self.queries)),
            results={name: means[name] for name in names.ALTERNATIVES},
            baselines={name: means[name] for name in means if name == BASELINE},
            intervals=dict(intervals),
            gain_over_sir=gains,
            gain_intervals=gain_intervals,
        )
        if (hits := columns.get(("nuq", "next_view"))) is not None:
            summary["cases_with_next_view"] = int(np.count_nonzero(~np.isnan(hits)))
        return summary
