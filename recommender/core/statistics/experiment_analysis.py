"""Compares an experiment's arms with the control, and states the verdict.

`ExperimentAnalysis` is stored as JSON, so its field names and those of its parts are fixed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from recommender.core.statistics.confidence_intervals import (
    MIN_CONVERTED_COUNT,
    MIN_USER_COUNT,
    ConfidenceInterval,
    RateSample,
    compute_difference_interval,
    compute_rate_interval,
)
from recommender.core.statistics.traffic_split import compute_sample_ratio_p_value

METRICS = {"clicked": "click rate", "bid": "bid rate", "purchased": "purchase rate"}
_MISMATCH_P_VALUE = 0.001


class AnalysisStage(Enum):
    INTERIM = "early"
    STOPPED_EARLY = "cut short"  # possibly because of its results, so it is tested as interim
    FINAL = "final"


@dataclass(frozen=True)
class ArmObservations:
    name: str
    share: int  # percent of users
    samples: Mapping[str, RateSample]  # by key of METRICS

    @property
    def user_count(self) -> int:
        return self.samples["clicked"].user_count


@dataclass(frozen=True)
class ArmRate:
    arm: str
    mean: float
    converted: int
    interval: ConfidenceInterval | None
    difference: ConfidenceInterval | None  # from the control
    lift: float | None  # the difference, relative to the control's rate
    finding: str  # "better" or "worse" if significant, else ""


@dataclass(frozen=True)
class Verdict:
    kind: str  # mismatch, too_few, better, worse or undecided
    headline: str
    explanation: str


@dataclass(frozen=True)
class ExperimentAnalysis:
    verdict: Verdict
    rates: dict[str, list[ArmRate]]  # by key of METRICS
    sample_ratio_p: float | None


_MISMATCH_VERDICT = Verdict(
    "mismatch",
    "Do not trust these results: the arms are not the size that they should be.",
    "Chance does not explain the split. Look for requests that fail in one arm, or for "
    "user ids that depend on what was served, and then run the experiment again.",
)
_UNDECIDED_HEADLINES = {
    AnalysisStage.INTERIM: "No clear difference in the {} yet.",
    AnalysisStage.STOPPED_EARLY: "Stopped early, with no clear difference in the {}.",
    AnalysisStage.FINAL: "No difference in the {} was found.",
}


def analyze_experiment(
    arms: Sequence[ArmObservations], goal: str, stage: AnalysisStage
) -> ExperimentAnalysis:
    """Compare each of `arms` with the first, the control. Only the metric `goal` is decisive."""
    rates = {metric: _compute_arm_rates(arms, metric, stage) for metric in METRICS}
    user_counts = [arm.user_count for arm in arms]
    p_value = compute_sample_ratio_p_value(user_counts, [arm.share for arm in arms])
    if p_value is not None and p_value < _MISMATCH_P_VALUE:
        verdict = _MISMATCH_VERDICT
    else:
        verdict = _build_verdict(rates[goal], METRICS[goal], stage)
    return ExperimentAnalysis(verdict, rates, p_value)


def _compute_arm_rates(
    arms: Sequence[ArmObservations], metric: str, stage: AnalysisStage
) -> list[ArmRate]:
    control = arms[0].samples[metric]
    rates = []
    for index, arm in enumerate(arms):
        sample = arm.samples[metric]
        difference = None
        if index > 0:
            difference = compute_difference_interval(
                sample, control, len(arms) - 1, is_final=stage is AnalysisStage.FINAL
            )
        rates.append(
            ArmRate(
                arm=arm.name,
                mean=sample.mean,
                converted=sample.converted_count,
                interval=compute_rate_interval(sample),
                difference=difference,
                lift=difference.estimate / control.mean if difference and control.mean else None,
                finding=_classify_difference(difference),
            )
        )
    return rates


def _classify_difference(difference: ConfidenceInterval | None) -> str:
    if difference and difference.low > 0:
        return "better"
    if difference and difference.high < 0:
        return "worse"
    return ""


def _build_verdict(rates: list[ArmRate], metric_label: str, stage: AnalysisStage) -> Verdict:
    if any(rate.finding for rate in rates):
        return _build_significant_verdict(rates, metric_label, stage)
    if not any(rate.difference for rate in rates):
        return Verdict(
            "too_few",
            f"Too little data to compare the {metric_label}.",
            f"A comparison needs {MIN_USER_COUNT} users in each arm, and about "
            f"{MIN_CONVERTED_COUNT} in each who did what is measured.",
        )
    notes = ["That does not make the arms equal: any difference inside the intervals may be real."]
    if stage is AnalysisStage.INTERIM:
        notes.append("Wait for the final verdict.")
    return Verdict("undecided", _UNDECIDED_HEADLINES[stage].format(metric_label), " ".join(notes))


def _build_significant_verdict(
    rates: list[ArmRate], metric_label: str, stage: AnalysisStage
) -> Verdict:
    better_arms = [rate.arm for rate in rates if rate.finding == "better"]
    worse_arms = [rate.arm for rate in rates if rate.finding == "worse"]
    sentences = [
        f"{_quote_names(names)} {'has' if len(names) == 1 else 'have'} a {direction} "
        f"{metric_label} than “{rates[0].arm}”."
        for names, direction in ((better_arms, "higher"), (worse_arms, "lower"))
        if names
    ]
    notes = ["Chance is an unlikely cause, even allowing for repeated looks and for every arm."]
    if stage is not AnalysisStage.FINAL:
        notes.append("A difference that is found early tends to be overstated.")
    if len(better_arms) > 1:
        notes.append("The arms were compared with the control, and not with each other.")
    return Verdict("better" if better_arms else "worse", " ".join(sentences), " ".join(notes))


def _quote_names(names: list[str]) -> str:
    return " and ".join(f"“{name}”" for name in names)
