"""Converts a model2vec model to a `TextEncoder` artifact.

Run it as a subprocess, with the arguments SOURCE and OUTPUT_DIRECTORY: the parent can then bound
the download's time, and never holds the library or the unquantized model in memory.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from recommender.core.model.artifacts import save_artifact
from recommender.core.text.tokenizer import normalize_text
from recommender.core.vectors.text_encoder import WORD_START, TextEncoder

_MAX_DIMENSIONS = 256  # model2vec orders its dimensions by explained variance
_SENTENCEPIECE_WORD_START = "▁"


def convert_static_model(source: str) -> TextEncoder:
    """Convert `source`: a directory, or a name on Hugging Face, downloaded unless it is cached."""
    from model2vec import StaticModel

    model = StaticModel.from_pretrained(source, force_download=False)
    spellings, scores = _read_tokens(json.loads(model.tokenizer.to_str())["model"])
    # Of the tokens that differ only in case or accents, keep the most probable lowercase one.
    token_id_by_spelling: dict[str, int] = {}
    is_cased = np.array([spelling != spelling.lower() for spelling in spellings])
    for token_id in np.lexsort((-np.array(scores), is_cased)).tolist():
        prefix = WORD_START if spellings[token_id].startswith(WORD_START) else ""
        if spelling := prefix + normalize_text(spellings[token_id]):
            token_id_by_spelling.setdefault(spelling, token_id)
    token_ids = np.array(sorted(token_id_by_spelling.values()))
    tokens = sorted(token_id_by_spelling, key=token_id_by_spelling.__getitem__)

    vector_ids = token_ids if model.token_mapping is None else model.token_mapping[token_ids]
    vectors = model.embedding[vector_ids, :_MAX_DIMENSIONS].astype(np.float32, copy=False)
    if model.weights is not None:
        vectors *= model.weights[token_ids, np.newaxis]
    if not np.isfinite(vectors).all():
        raise ValueError("the model's vectors must be finite")
    return TextEncoder.from_tokens(source, tokens, np.array(scores)[token_ids], vectors)


def _read_tokens(tokenizer: dict[str, Any]) -> tuple[list[str], list[float]]:
    """Return each token's spelling, with WORD_START if it begins a word, and its score."""
    vocabulary = tokenizer["vocab"]
    if tokenizer["type"] == "Unigram":
        spellings = [
            token.replace(_SENTENCEPIECE_WORD_START, WORD_START) for token, _ in vocabulary
        ]
        return spellings, [score for _, score in vocabulary]
    if tokenizer["type"] == "WordPiece":
        prefix = tokenizer["continuing_subword_prefix"]
        spellings = [
            token.removeprefix(prefix) if token.startswith(prefix) else WORD_START + token
            for token in sorted(vocabulary, key=vocabulary.get)
        ]
        return spellings, [0.0] * len(spellings)
    raise ValueError(f"the tokenizer must be WordPiece or Unigram, got {tokenizer['type']}")


def main() -> None:
    source, output_directory = sys.argv[1:]
    try:
        save_artifact(convert_static_model(source), Path(output_directory))
    except Exception as error:  # noqa: BLE001 - the parent reports the last line of stderr
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")


if __name__ == "__main__":
    main()
