"""Trains the rankers of a replay's windows, reusing what earlier windows computed."""

from evaluation.replay.plan import ReplayPlan
from recommender.core.model.ranker import Ranker
from recommender.core.training.example_cache import ExampleCache
from recommender.core.training.trainer import ProgressCallback, train_ranker


class RankerCache:
    """The latest ranker of `plan`, and its examples. A hit equals a new training."""

    def __init__(self, plan: ReplayPlan) -> None:
        self._plan = plan
        self._example_cache = ExampleCache()
        self._ranker_by_cutoff: dict[float, Ranker] = {}

    def get_or_train_ranker(self, window_start: float, progress: ProgressCallback) -> Ranker:
        """Return the ranker of the window that begins at `window_start`."""
        plan = self._plan
        cutoff = plan.get_ranker_cutoff(window_start)
        if cutoff not in self._ranker_by_cutoff:
            ranker = train_ranker(
                plan.dataset, cutoff, plan.parameters, progress, self._example_cache
            )
            self._ranker_by_cutoff = {cutoff: ranker}
            if cutoff == plan.ranker_cutoffs[-1]:
                self._example_cache = ExampleCache()  # no later training needs the examples
        return self._ranker_by_cutoff[cutoff]
