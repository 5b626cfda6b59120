"""The result of training."""

from dataclasses import dataclass, field

from recommender.core.index.taxonomy import CategorySimilarity
from recommender.core.index.vocabulary import Vocabulary
from recommender.core.model.collaborative_model import CollaborativeModel
from recommender.core.model.ranker import Ranker
from recommender.core.pricing.price_model import PriceModel
from recommender.core.structures.arrays import Array
from recommender.core.vectors.dense import TermVectors
from recommender.core.vectors.text_encoder import TextEncoder

TrainedArrays = dict[str, Array]


@dataclass(frozen=True)
class Model:
    """Refers to terms, categories and listings by key, so it outlives any index.

    `Model()` is untrained: all terms have the same IDF, and the taxonomy alone ranks categories.
    """

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    category_similarity: CategorySimilarity = field(default_factory=CategorySimilarity)
    spaces: dict[str, TermVectors] = field(default_factory=dict)  # by recommender name
    collaborative: CollaborativeModel = field(default_factory=CollaborativeModel)
    ranker: Ranker = field(default_factory=Ranker)
    recommender_names: tuple[str, ...] = ()  # those whose shared components were trained
    # The result of each `Recommender.train`, by recommender name.
    recommender_arrays: dict[str, TrainedArrays] = field(default_factory=dict)
    text_encoder: TextEncoder | None = None  # pretrained; None matches text by words only
    prices: PriceModel | None = None  # None with too few sales
