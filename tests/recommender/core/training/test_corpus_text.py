from recommender.core.data.parameters import Parameters
from recommender.core.training.corpus import Corpus
from tests.support.datasets import NOW, build_dataset, make_event, make_listing


def test_queries_are_corrected_and_filler_is_left_out():
    listings = [make_listing("a", "The Selmer saxophone"), make_listing("b", "Coach bag")]
    events = [make_event("ann", NOW - 2, query="saxaphone"), make_event("ann", NOW, query="couch")]
    corpus = Corpus.from_dataset(build_dataset(listings, events), Parameters())
    terms = corpus.vocabulary.terms
    texts = [terms.get_strings(corpus.texts.get_row(row)) for row in range(4)]
    assert texts == [["selmer", "saxophone"], ["coach", "bag"], ["saxophone"], ["couch"]]
