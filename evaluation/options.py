"""The options of evaluation runs. Like `recommender.options`, every process imports this."""

import math
from dataclasses import dataclass

from recommender.core.data.option_constraints import PositiveCount


@dataclass(frozen=True)
class ShardOptions:
    evaluation_shard_lists: PositiveCount = 20_000  # lists for which a shard is added
    evaluation_max_shards: PositiveCount = 4  # per window; each shard builds its own index

    def get_shard_count(self, list_count: int) -> int:
        """Return the number of shards for a window that produces `list_count` lists."""
        return min(self.evaluation_max_shards, math.ceil(list_count / self.evaluation_shard_lists))
