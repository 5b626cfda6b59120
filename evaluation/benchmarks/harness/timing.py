"""Times one call for each of many distinct cases."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class TimedCalls[Result](NamedTuple):
    results: list[Result]
    times_ms: list[float]

    @property
    def median_ms(self) -> float:
        return float(np.median(self.times_ms))

    @property
    def tail_summary(self) -> str:
        return f"p90 {np.percentile(self.times_ms, 90):.3g} ms over {len(self.times_ms)} cases"


def time_calls[Case, Result](
    function: Callable[[Case], Result],
    cases: Sequence[Case],
    warmup_cases: Sequence[Case],
    clock: Callable[[], float] = time.thread_time,
) -> TimedCalls[Result]:
    """Time `function` on each of `cases` by `clock`, which defaults to this thread's CPU seconds.

    `warmup_cases` run first and untimed, to load the code and map the index. They should differ
    from `cases`, so that no timed call finds its data in a CPU cache.
    """
    for case in warmup_cases:
        function(case)
    results = []
    times_ms = []
    for case in cases:
        started_at = clock()
        results.append(function(case))
        times_ms.append((clock() - started_at) * 1000)
    return TimedCalls(results, times_ms)
