"""Prints how many of 20 slots each simulated attack gains its seller, as a Markdown table."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from evaluation.report.markdown import format_markdown_table
from evaluation.report.tables import TextTable
from evaluation.simulator.attack_kinds import AttackKind
from evaluation.simulator.attacks import ATTACKER_ID, AttackGenerator
from evaluation.simulator.marketplace import simulate
from evaluation.simulator.size import DEFAULT_END, DEMO, Size
from recommender.core.context.ranking_request import Ranking, RankingRequest
from recommender.core.context.request_context import RequestContext
from recommender.core.data.dataset import Dataset
from recommender.core.data.parameters import Parameters
from recommender.core.model.ranker import Ranker
from recommender.core.postprocessing.shelf_builder import ShelfBuilder
from recommender.core.recommenders.hybrid.recommender import HYBRID
from recommender.core.search.engine import search_listings
from recommender.core.search.request import SearchRequest
from recommender.core.structures.arrays import Keys
from recommender.core.structures.hashing import NO_KEY, hash_id
from recommender.core.training.replayer import PointInTimeDataset, Replayer
from recommender.core.training.trainer import train_model
from recommender.files.folder import read_log

_LIST_SIZE = 20
_MAX_BUYER_COUNT = 100
_QUERY_WORD_COUNT = 2
_NOW = DEFAULT_END.timestamp()


def measure_attacks(
    size: Size, seed: int, kinds: Iterable[AttackKind], ranker: Ranker | None = None
) -> dict[AttackKind, dict[str, float]]:
    """Return the attacker's slots on each list, by attack.

    The ranker is trained once, on the honest log, and the other components again for each attack.
    """
    slots_by_attack = {}
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        simulate(directory, size, seed)
        honest = read_log(directory)
        if ranker is None:
            ranker = train_model(PointInTimeDataset(honest), _NOW, [HYBRID], Parameters()).ranker
        generator = AttackGenerator(honest, _NOW, seed)
        buyers = np.unique(honest.events.user)[:_MAX_BUYER_COUNT]
        query = " ".join(generator.flooded_title.split()[:_QUERY_WORD_COUNT])
        for kind in kinds:
            generator.write_attack(directory, kind)
            slots_by_attack[kind] = _count_slots(read_log(directory), ranker, buyers, query)
    return slots_by_attack


def _count_slots(dataset: Dataset, ranker: Ranker, buyers: Keys, query: str) -> dict[str, float]:
    parameters = Parameters()
    past = PointInTimeDataset(dataset)
    model = train_model(past, _NOW, [HYBRID], parameters, ranker=ranker)
    replayer = Replayer(past, model, parameters, _NOW)
    engine = replayer.engine
    state = engine.state

    def count_slots(ranking: Ranking) -> float:
        return float(np.sum(state.index.get_seller_keys(ranking.rows) == hash_id(ATTACKER_ID)))

    def create_shelf_builder(request: RankingRequest) -> ShelfBuilder:
        return ShelfBuilder(RequestContext(state, parameters, request), _LIST_SIZE)

    stranger = replayer.build_request(NO_KEY, _NOW, _LIST_SIZE)
    requests = [replayer.build_request(user, _NOW, _LIST_SIZE) for user in buyers.tolist()]
    search = search_listings(state, SearchRequest(query, _NOW, _LIST_SIZE))
    return {
        "Most popular": count_slots(create_shelf_builder(stranger).build_most_popular()),
        "Ending soon": count_slots(create_shelf_builder(stranger).build_ending_soon()),
        "Search": count_slots(search.ranking),
        "A stranger's list": count_slots(engine.recommend(HYBRID, stranger)),
        "A buyer's list": float(
            np.mean([count_slots(engine.recommend(HYBRID, request)) for request in requests])
        ),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the simulation (default: 0)")
    seed = parser.parse_args(arguments).seed
    if seed < 0:
        parser.error(f"--seed must be >= 0, got {seed}")
    slots_by_attack = measure_attacks(DEMO, seed, AttackKind)
    header = ["Simulated attack", *slots_by_attack[AttackKind.PLAIN_LOTS]]
    rows = [
        [f"`{kind}`", *(f"{count:g}" for count in slots.values())]
        for kind, slots in slots_by_attack.items()
    ]
    sys.stdout.write(format_markdown_table(TextTable(header, rows)))


if __name__ == "__main__":
    main()
