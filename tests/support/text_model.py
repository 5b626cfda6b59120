"""Tiny text models, in which each group of words has one meaning."""

import numpy as np

from recommender.core.vectors.text_encoder import WORD_START, TextEncoder

SYNONYMS = (("couch", "sofa"), ("lamp", "lantern"), ("grey",))
_SYNONYM_COSINE = 0.8


def _build_vectors(groups):
    """Return the words of `groups`, and their unit vectors. Different groups are orthogonal."""
    words = [word for group in groups for word in group]
    group_indexes = [index for index, group in enumerate(groups) for _ in group]
    shared = np.eye(len(groups))[group_indexes] * _SYNONYM_COSINE**0.5
    distinct = np.eye(len(words)) * (1 - _SYNONYM_COSINE) ** 0.5
    return words, np.hstack([shared, distinct]).astype(np.float32)


def build_text_encoder(groups=SYNONYMS):
    """Return an encoder that knows only the words of `groups`."""
    words, vectors = _build_vectors(groups)
    tokens = [WORD_START + word for word in words]
    return TextEncoder.from_tokens("tiny", tokens, np.zeros(len(words)), vectors)


def save_static_model(directory, groups=SYNONYMS):
    """Write the same model to `directory`, in model2vec's format."""
    from model2vec import StaticModel
    from tokenizers import Tokenizer, models

    words, vectors = _build_vectors(groups)
    vocabulary = {word: index for index, word in enumerate([*words, "[UNK]"])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    StaticModel(np.pad(vectors, ((0, 1), (0, 0))), tokenizer).save_pretrained(directory)
