"""The catalog of toys in the paper's Figure 1, and helpers that request alternatives from it."""

from recommender.core.alternatives.finder import (
    AlternativesFinder,
    AlternativesOptions,
    AlternativesRequest,
)
from recommender.core.alternatives.retrieval.clusters import Clusters
from recommender.core.data.parameters import Parameters
from recommender.core.model.serving_state import ServingState
from recommender.core.training.clusters.cluster_learning import learn_clusters
from recommender.core.training.replayer import PointInTimeDataset
from recommender.core.training.trainer import train_model
from tests.support.datasets import NOW, build_dataset, build_listings, make_listing

SEED = make_listing(
    "seed",
    "New Useful Popular Baby Kid Animal Farm Piano Music Toy Development Hot",
    category="toys",
    seller="ann",
    price=10.0,
    attributes={"colour": "Red"},
)
_TITLES = {
    "piano": (
        "Baby Piano Keyboard With Lights",
        "Wooden Baby Piano 8 Keys",
        "Baby Piano Music Mat",
        "Pink Baby Piano And Stool",
        "Kick And Play Baby Piano Gym",
        "Two Baby Pianos Boxed",
    ),
    "farm": (
        "Animal Farm Barn Playset",
        "Wooden Animal Farm Puzzle",
        "Animal Farm Sound Book",
        "Animal Farm Finger Puppets Toy",
        "Animal Farm Tractor And Trailer",
        "Farm Animals Bath Set",
    ),
    "music": tuple(
        f"New Useful Popular Kid Music Toy Development Hot {instrument}"
        for instrument in ("Drum", "Rattle", "Flute", "Guitar", "Bell", "Trumpet")
    ),
}
TOYS = [
    make_listing(f"{product_type}{number}", title, category="toys")
    for product_type, titles in _TITLES.items()
    for number, title in enumerate(titles)
]
TOOLS = [
    make_listing(f"drill{number}", f"Cordless Drill Brick Masonry DX{number}0", category="tools")
    for number in range(6)
]
CATALOG = [SEED, *TOYS, *TOOLS]
CATEGORIES = [("toys", None, "Toys"), ("tools", None, "Tools")]


def build_finder(listings=CATALOG, events=(), *, trained=True, text_encoder=None, **options):
    dataset = build_dataset(listings, events, CATEGORIES)
    clusters = learn_clusters(dataset, NOW, Parameters()) if trained else Clusters()
    history = PointInTimeDataset(dataset)
    model = train_model(history, NOW, (), Parameters(), text_encoder=text_encoder)
    state = ServingState.build(model, history.get_dataset_before(NOW), NOW)
    return AlternativesFinder(state, clusters, AlternativesOptions(**options))


def request_alternatives(finder, name="nuq", seed=SEED, now=NOW, **request):
    return finder.recommend(name, AlternativesRequest(build_listings([seed]), now, **request))


def get_item_ids(finder, ranking):
    return finder.state.index.item_ids.get_strings(ranking.rows)


def get_alternative_ids(finder, name="nuq", **request):
    return get_item_ids(finder, request_alternatives(finder, name, **request).ranking)


def get_product_types(item_ids):
    return {item_id.rstrip("0123456789") for item_id in item_ids}
