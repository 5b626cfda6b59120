"""Trains the dense vector spaces with gensim: one vector per vocabulary term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel, Word2Vec
from gensim.models.lsimodel import Projection
from sklearn.preprocessing import normalize

from recommender.core.data.parameters import Parameters
from recommender.core.recommenders.base import TermVectorSpec
from recommender.core.structures.arrays import Floats, Mask
from recommender.core.structures.ragged_array import RaggedArray
from recommender.core.training.corpus import Corpus, build_count_matrix, scale_threshold
from recommender.core.vectors.dense import TermVectors

# Limits that bound the training time on any dataset
_MAX_SESSION_TERMS = 20_000_000  # the newest
_MAX_LSI_DOCUMENTS = 500_000  # a random sample
_MAX_LDA_DOCUMENTS = 60_000  # a random sample

# A small corpus gets several passes, to reach these totals.
_LDA_TARGET_DOCUMENTS = 10_000
_MAX_LDA_PASSES = 10
_WORD2VEC_TARGET_TERMS = 4_000_000
_MAX_WORD2VEC_EPOCHS = 20

_MAX_SENTENCE_LENGTH = 10_000  # gensim truncates longer sentences
_MIN_NORM = 1e-9  # a term with a shorter vector counts as unknown


def train_term_vectors(
    spec: TermVectorSpec, corpus: Corpus, parameters: Parameters
) -> TermVectors | None:
    """Train the space that `spec` describes. Return None if `corpus` has no terms.

    Titles replace the session documents of a corpus that has none.
    """
    if spec.documents == "titles":
        documents = corpus.titles
    else:
        documents = corpus.build_session_documents(_MAX_SESSION_TERMS)
        if not len(documents.codes):
            documents = corpus.titles
    if not len(documents.codes):
        return None
    vectors, is_trained = _TRAINERS[spec.algorithm](documents, corpus, parameters)
    vectors = np.ascontiguousarray(vectors * is_trained[:, None], np.float32)
    norms = np.linalg.norm(vectors, axis=1)
    is_trained = norms > _MIN_NORM
    counts = np.bincount(corpus.texts.codes, minlength=len(vectors)) * is_trained
    mean_norm = float(norms @ counts / counts.sum()) if counts.any() else 1.0
    return TermVectors(vectors, is_trained, mean_norm)


def _find_occurring_terms(documents: RaggedArray, corpus: Corpus) -> Mask:
    return np.bincount(documents.codes, minlength=len(corpus.vocabulary)) > 0


def _sample_documents(documents: RaggedArray, count: int, seed: int) -> RaggedArray:
    return documents.take_rows(np.random.default_rng(seed).permutation(documents.row_count)[:count])


def _train_lsi(
    documents: RaggedArray, corpus: Corpus, parameters: Parameters
) -> tuple[Floats, Mask]:
    documents = _sample_documents(documents, _MAX_LSI_DOCUMENTS, parameters.seed)
    idf = corpus.vocabulary.idf[:-1]
    tfidf_matrix = normalize(build_count_matrix(documents, len(idf)).multiply(idf).tocsr())
    # Not LsiModel, which ignores its seed when given a matrix.
    projection = Projection(
        len(idf),
        parameters.dimensions,
        tfidf_matrix.T.tocsc(),
        extra_dims=20,
        dtype=np.float32,
        random_seed=parameters.seed,
    )
    basis = projection.u[:, : parameters.dimensions]
    vectors = np.zeros((len(idf), parameters.dimensions), np.float32)
    vectors[:, : basis.shape[1]] = basis * idf[:, None]
    return vectors, _find_occurring_terms(documents, corpus)


def _train_lda(
    documents: RaggedArray, corpus: Corpus, parameters: Parameters
) -> tuple[Floats, Mask]:
    """A term's vector is its distribution over topics, so embedding a title needs no inference."""
    documents = _sample_documents(documents, _MAX_LDA_DOCUMENTS, parameters.seed)
    term_count = len(corpus.vocabulary)
    model = LdaModel(  # not LdaMulticore: a Celery child cannot start processes
        Sparse2Corpus(build_count_matrix(documents, term_count), documents_columns=False),
        num_topics=parameters.dimensions,
        id2word=dict.fromkeys(range(term_count), ""),
        chunksize=int(np.clip(documents.row_count // 10, 100, 2000)),
        passes=int(np.clip(_LDA_TARGET_DOCUMENTS // documents.row_count, 1, _MAX_LDA_PASSES)),
        iterations=25,
        eval_every=None,
        random_state=parameters.seed,
    )
    return normalize(model.state.sstats.T, norm="l1"), _find_occurring_terms(documents, corpus)


@dataclass(frozen=True)
class _Sentences:
    """The documents as lists of term codes. gensim iterates over it once per epoch."""

    documents: RaggedArray

    def __iter__(self) -> Iterator[list[int]]:
        for row in range(self.documents.row_count):
            codes = self.documents.get_row(row).tolist()
            for start in range(0, len(codes), _MAX_SENTENCE_LENGTH):
                yield codes[start : start + _MAX_SENTENCE_LENGTH]


def _train_word2vec(
    documents: RaggedArray, corpus: Corpus, parameters: Parameters
) -> tuple[Floats, Mask]:
    counts = np.bincount(documents.codes, minlength=len(corpus.vocabulary))
    min_count = scale_threshold(parameters.min_w2v_count, corpus.session_count)
    is_frequent = counts >= min(min_count, int(counts.max()))
    model = Word2Vec(
        vector_size=parameters.dimensions,
        window=parameters.window,
        min_count=1,
        sg=1,
        negative=5,
        workers=1,  # more threads would make the result nondeterministic
        seed=parameters.seed,
    )
    terms = np.flatnonzero(is_frequent).tolist()
    model.build_vocab_from_freq({term: int(counts[term]) for term in terms})
    token_count = len(documents.codes)
    epochs = int(np.clip(_WORD2VEC_TARGET_TERMS // token_count, 1, _MAX_WORD2VEC_EPOCHS))
    model.train(_Sentences(documents), total_words=token_count, epochs=epochs)
    vectors = np.zeros((len(counts), parameters.dimensions), np.float32)
    vectors[model.wv.index_to_key] = model.wv.vectors
    return vectors, is_frequent


# Each returns vectors of shape (terms, dimensions), and a mask of the terms that it trained.
_TRAINERS: dict[str, Callable[[RaggedArray, Corpus, Parameters], tuple[Floats, Mask]]] = {
    "lsi": _train_lsi,
    "lda": _train_lda,
    "word2vec": _train_word2vec,
}
