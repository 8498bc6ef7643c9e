"""What the checks of an audit's sides can read in its texts, without the audited model."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from bench.checks.splits import Cues
from bench.protocol.utility import ErrorMeasure

_HASHED_TERMS = 1 << 17
_SIZE_OF_A_SKETCH = 128
_WORDS_AND_SIGNS = r"[\u3040-\u9fff]|\w+|[^\w ]"  # Chinese and Japanese go by the character


def cues_of_texts(texts: Sequence[str], measure: ErrorMeasure) -> Cues:
    """Each text's words, signs and pairs of them, with their case; its length; and its loss under the base."""
    hasher = HashingVectorizer(
        n_features=_HASHED_TERMS,
        token_pattern=_WORDS_AND_SIGNS,
        lowercase=False,
        ngram_range=(1, 2),
        binary=True,
        norm=None,
    )
    words = TfidfTransformer().fit_transform(hasher.transform(texts))
    features = [np.log1p(np.asarray(measure.weights)), np.log1p(list(map(len, texts)))]
    if measure.baseline is not None:
        features.append(measure.baseline)
    # Near copies stay near in a random projection.
    projection = np.random.default_rng(0).standard_normal((_HASHED_TERMS, _SIZE_OF_A_SKETCH), np.float32)
    return Cues(np.column_stack(features), words.astype(np.float32) @ projection, words)
