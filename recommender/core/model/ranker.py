"""The trained part of `hybrid`: its network, and the candidate generators worth their cost."""

from dataclasses import dataclass, field

from recommender.core.model.network import RankingNetwork


@dataclass(frozen=True)
class Ranker:
    """`Ranker()` is untrained: fixed weights rank, and no generator has been pruned."""

    network: RankingNetwork | None = None
    feature_names: tuple[str, ...] = ()  # the network's inputs, in order
    enabled_generators: tuple[str, ...] | None = None  # of the optional ones; None if untrained
    novelty_boost: float = 0.0  # log-odds added to listings that are new to the user
    # Recall@20 on the validation examples, with all generators and without each optional one.
    validation_recalls: dict[str, float] = field(default_factory=dict)
