"""One benchmark result, with its baseline, its targets and a correctness check."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    """The field names are keys in the output of `benchmark --json`."""

    name: str
    value: float
    unit: str  # higher is better if it ends in "/s", and lower otherwise
    baseline: float | None = None  # in the same unit
    baseline_name: str = ""
    bound: float | None = None  # the worst `value` that meets the target
    least_ratio: float | None = None  # the minimum `ratio` that meets the target
    check: str = ""  # the correctness check's findings
    sound: bool = True  # whether that check passed

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def ratio(self) -> float | None:
        """The speed-up over the baseline: 0.5 means twice its time, or half its rate."""
        if not (self.baseline and self.value):
            return None
        return self.value / self.baseline if self.is_rate else self.baseline / self.value

    @property
    def meets_target(self) -> bool | None:
        """False if the check failed, whatever the value. Otherwise None if there is no target."""
        if not self.sound:
            return False
        outcomes = []
        if self.bound is not None:
            outcomes.append(self.value >= self.bound if self.is_rate else self.value <= self.bound)
        if self.least_ratio is not None:
            outcomes.append((self.ratio or 0) >= self.least_ratio)
        return all(outcomes) if outcomes else None
