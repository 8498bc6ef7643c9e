"""Free text as features: hashed words, or a sentence encoder's embedding."""

import hashlib
import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import regex
from pydantic import BaseModel

from bench.api import Array, InputError

HASHED_WORDS = 1024
_MADE_UP_TEXT = "On 3 May, Zoë's blue card was declined twice; why?"
VECTOR_LENGTH = 6  # at length 1, a linear model with its default penalty learns little
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

Words = Literal["any-script", "spaced"]
"""`spaced` is scikit-learn's rule, with which defenses of format 2 were fitted."""


def text_width(encoder: str | None, device: str | None = None) -> int:
    return HASHED_WORDS if encoder is None else text_features([""], encoder, device=device).shape[1]


def text_features(
    texts: list[str],
    encoder: str | None,
    folder: Path | None = None,
    device: str | None = None,
    words: Words = "any-script",
) -> Array:
    """A row of features for each text: its hashed words, or its embedding by `encoder`.

    Each text is encoded by itself, so nothing is learned from the rows. Embeddings are kept in `folder`.
    """
    if encoder is None:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            analyzer=_words_of_any_script if words == "any-script" else "word",
            n_features=HASHED_WORDS,
            binary=True,
            alternate_sign=False,
            dtype=np.float32,
        )
        return np.asarray(hasher.transform(texts).toarray() * VECTOR_LENGTH)
    if folder is None:
        return _embedded(texts, encoder, device)
    # The probe ties the file to the encoder's weights, whatever their name.
    probe = _embedded(["a probe"], encoder, device).round(2) + 0.0
    name = hashlib.sha256(json.dumps([encoder, probe.tolist(), texts]).encode()).hexdigest()
    path = folder / f"{name}.npy"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / path.name
            np.save(draft, _embedded(texts, encoder, device))
            draft.replace(path)
    return np.asarray(np.load(path))


def _words_of_any_script(text: str) -> list[str]:
    """Vowel signs belong to their word. A script without spaces gives its characters, and pairs of them."""
    text = text.lower()
    words: list[str] = regex.findall(rf"(?V1)[\w--{_UNSPACED}]{{2,}}", text)
    return words + regex.findall(_UNSPACED, text) + regex.findall(_UNSPACED * 2, text, overlapped=True)


def share_cut_short(texts: list[str], encoder: str, device: str | None) -> float:
    model = _encoder(encoder, device)
    if model.max_seq_length is None or not callable(model.tokenizer):  # static embeddings read it all
        return 0
    token_ids = model.tokenizer(texts, truncation=True, max_length=model.max_seq_length + 1)["input_ids"]
    return float(np.mean([len(ids) > model.max_seq_length for ids in token_ids]))


class EncoderRecord(BaseModel, frozen=True):
    """What a saved defense keeps of its encoder, which is not saved with it."""

    digest: str
    embedding: list[float]
    """Of a made-up text. It also shows a change of the tokenizer or the pooling."""

    @classmethod
    def of(cls, encoder: str, device: str | None) -> "EncoderRecord":
        # The weights' names and order may change with the library, and an unused pooler starts at random.
        weights = [
            value for name, value in _encoder(encoder, device).named_parameters() if "pooler" not in name
        ]
        digests = sorted(
            hashlib.sha256(each.detach().float().cpu().numpy().tobytes()).hexdigest() for each in weights
        )
        embedding = _embedded([_MADE_UP_TEXT], encoder, device)[0].astype(float).round(4)
        return cls(digest=hashlib.sha256("".join(digests).encode()).hexdigest(), embedding=embedding.tolist())

    def matches(self, other: "EncoderRecord") -> bool:
        if self.digest != other.digest or len(self.embedding) != len(other.embedding):
            return False
        return bool(np.linalg.norm(np.subtract(self.embedding, other.embedding)) < 0.02 * VECTOR_LENGTH)


def _embedded(texts: list[str], encoder: str, device: str | None) -> Array:
    distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}  # equal texts, equal rows
    found = _encoder(encoder, device).encode(
        list(distinct), normalize_embeddings=True, show_progress_bar=False
    )
    return np.asarray(found[[distinct[text] for text in texts]] * VECTOR_LENGTH, dtype=np.float32)


@cache
def _encoder(name: str, device: str | None = None) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError("`encoder` needs the text extra: pip install sentence-transformers") from error
    try:
        # Neither a pickle nor kernels, which are code from the hub.
        return SentenceTransformer(
            name, device=device, model_kwargs={"use_safetensors": True, "use_kernels": False}
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the encoder {name}: {str(error).splitlines()[0]}") from error
