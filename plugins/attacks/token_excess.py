from collections.abc import Sequence

import numpy as np
import pandas as pd

from bench.api import Array, AttackContext, Samples, ScoredText, TokenAttack, on_one_core

_FOLDS = 3
_LONGEST_PHRASE = 3
_WEIGHT_OF_THE_SHORTER_PHRASE = 2
_LARGEST_RESIDUAL = 3
_MOST_TOKENS_LEARNED_FROM = 100_000


class TokenExcess(TokenAttack):
    """What fine-tuning gave a text, beyond what it gives to any text of the domain."""

    needs = {"base-tokens"}
    libraries = ("scikit-learn",)

    def score_texts(self, texts: Sequence[ScoredText], rows: Samples, ctx: AttackContext) -> Array:
        lengths = np.array([len(text.target) for text in texts])
        text_of_token = np.repeat(np.arange(len(texts)), lengths)
        owner = _owners(texts, rows)[text_of_token]
        gain = np.concatenate([text.gain for text in texts])
        features = np.column_stack([_under_the_base(texts), *_in_other_records(texts, gain, owner)])
        fold = ctx.rng.permutation(owner.max() + 1)[owner] % _FOLDS

        residual = gain - _cross_fitted(features, gain, fold, ctx.rng)
        usual_size = _cross_fitted(features, np.abs(residual), fold, ctx.rng)
        usual_size = usual_size.clip(0.05 * np.abs(residual).mean() + 1e-12)
        excess = (residual / usual_size).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        # A token that fine-tuning moves easily also has more to say of its text's membership.
        weight = np.sqrt(usual_size)
        totals = np.bincount(text_of_token, weight * excess)
        return np.asarray(totals / np.sqrt(np.bincount(text_of_token, weight**2)))


def _owners(texts: Sequence[ScoredText], rows: Samples) -> Array:
    """A person's texts, or copies of one text, share what was memorised, so they count as one record."""
    if rows.unit is not None:
        return rows.unit_numbers()
    return pd.factorize(pd.Series([text.text for text in texts]))[0]


def _under_the_base(texts: Sequence[ScoredText]) -> Array:
    """[tokens, features]: each token's position, and what the base model makes of it."""
    return np.vstack(
        [
            np.column_stack([np.arange(len(base)), base.log_probs, base.mean, base.spread, base.is_top])
            for base in (text.base for text in texts)
        ]
    )


def _in_other_records(texts: Sequence[ScoredText], gain: Array, owner: Array) -> list[Array]:
    """The count and the mean gain, in the other records, of each phrase that ends with the token."""
    tokens = pd.DataFrame({"gain": gain, "owner": owner})
    phrase = []
    features = []
    mean = np.full(len(gain), gain.mean())
    for back in range(_LONGEST_PHRASE):
        tokens[f"id {back}"] = np.concatenate(
            [np.r_[[-1] * back, text.target.ids][: len(text.target)] for text in texts]
        )
        phrase.append(f"id {back}")
        everywhere = tokens.groupby(phrase)["gain"]
        own = tokens.groupby([*phrase, "owner"])["gain"]
        count = (everywhere.transform("size") - own.transform("size")).to_numpy()
        total = (everywhere.transform("sum") - own.transform("sum")).to_numpy()
        mean = (total + _WEIGHT_OF_THE_SHORTER_PHRASE * mean) / (count + _WEIGHT_OF_THE_SHORTER_PHRASE)
        features += [count, mean]
    return features


def _cross_fitted(features: Array, values: Array, fold: Array, rng: np.random.Generator) -> Array:
    """Each token's value, as predicted by trees that never saw its record."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    predicted = np.full(len(values), values.mean())
    for index in np.unique(fold) if np.ptp(fold) else ():
        others = rng.permutation(np.flatnonzero(fold != index))[:_MOST_TOKENS_LEARNED_FROM]
        trees = HistGradientBoostingRegressor(
            max_iter=100, min_samples_leaf=40, early_stopping=False, random_state=0
        )
        with on_one_core():
            trees.fit(features[others], values[others])
            predicted[fold == index] = trees.predict(features[fold == index])
    return predicted
