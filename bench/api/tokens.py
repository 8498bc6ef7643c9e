"""What a language model makes of a text, token by token, and the attacks that read it."""

from abc import abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, cast

import numpy as np

from bench.api.context import AttackContext, Target
from bench.api.data import Samples
from bench.api.plugins import Attack
from bench.api.schema import Array

Turns = Literal["answers", "prompts"]


@dataclass(frozen=True, eq=False)
class Tokens:
    """One model's pass over one text. Each array has a value for each token that is scored."""

    ids: Array
    """The token's number in the vocabulary."""
    log_probs: Array
    """The log-probability of the token, given those before it."""
    is_top: Array
    """Whether the model ranked it first."""
    mean: Array
    """The mean log-probability under the model's own distribution there, which is minus its entropy."""
    spread: Array
    """The standard deviation that goes with `mean`."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: Array) -> "Tokens":
        return Tokens(
            self.ids[part], self.log_probs[part], self.is_top[part], self.mean[part], self.spread[part]
        )


@dataclass(frozen=True, eq=False)
class ScoredText:
    """A text, or the scored turns of a chat, under the target model and under its base."""

    text: str
    """The string that was scored."""
    target: Tokens
    """Its tokens under the audited model."""
    base: Tokens
    """It is empty unless the attack needs `base`. With `base-tokens`, it has the target's ids."""

    @property
    def gain(self) -> Array:
        """What fine-tuning added to each token's log-probability. Needs `base-tokens`."""
        return np.asarray(self.target.log_probs - self.base.log_probs)


class _LanguageTarget(Protocol):
    def texts(self, rows: Samples, turns: Turns) -> list[ScoredText]: ...


class TokenAttack(Attack):
    """An attack on a language model. One pass of each model serves all such attacks."""

    needs: ClassVar[Set[str]] = frozenset({"tokens"})

    turns: Turns = "answers"
    """Of a chat, the assistant's answers, or all else in it. A plain text counts as an answer."""
    against: Literal["base", "references"] = "base"
    """With `references`, the mean of those that were not trained on a text takes the place of its base."""

    def required(self) -> Set[str]:
        """`needs`, with all that they and `turns` imply."""
        needs = {"tokens", *self.needs}
        if "base-tokens" in needs:
            needs.add("base")
        if self.against == "references":
            needs = needs - {"base", "base-tokens"} | {"references"}
        if self.turns == "prompts":
            needs.add("prompts")
        return needs

    @abstractmethod
    def score_texts(
        self, texts: Sequence[ScoredText], rows: Samples, ctx: AttackContext
    ) -> Sequence[float] | Array:
        """Score each text by how likely it is to be a member.

        Parameters
        ----------
        texts
            The candidates that have at least one token.
        rows
            The same candidates, with their persons and groups.
        ctx
            All else that the attacker has.

        Returns
        -------
        Sequence[float] or Array
            One finite number for each text. Higher means member.
        """

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        """Hand the texts to `score_texts`.

        Parameters
        ----------
        target, candidates, ctx
            As for `Attack.score`.

        Returns
        -------
        Array
            Their scores. A text with no token gets the median.
        """
        texts = cast(_LanguageTarget, target).texts(candidates, self.turns)
        if self.against == "references":
            texts = self._against_references(texts, candidates, ctx)
        has_tokens = [len(text.target) and (len(text.base) or not ctx.has("base")) for text in texts]
        scored = np.flatnonzero(has_tokens)
        if not len(scored):
            return np.zeros(len(texts))
        found = np.asarray(self.score_texts([texts[index] for index in scored], candidates[scored], ctx))
        if found.shape != scored.shape:
            return found  # for the host to refuse
        scores = np.full(len(texts), np.median(found))  # a text with no token tells nothing
        scores[scored] = found
        return scores

    def _against_references(
        self, texts: Sequence[ScoredText], rows: Samples, ctx: AttackContext
    ) -> list[ScoredText]:
        of_references = [cast(_LanguageTarget, each.model).texts(rows, self.turns) for each in ctx.references]
        compared = []
        for index, text in enumerate(texts):
            unseen = [
                own[index].target
                for own, reference in zip(of_references, ctx.references, strict=True)
                if not reference.members[index]
            ]
            mean = Tokens(
                text.target.ids,
                log_probs=np.mean([tokens.log_probs for tokens in unseen], axis=0),
                is_top=np.mean([tokens.is_top for tokens in unseen], axis=0) >= 0.5,
                mean=np.mean([tokens.mean for tokens in unseen], axis=0),
                spread=np.mean([tokens.spread for tokens in unseen], axis=0),
            )
            compared.append(ScoredText(text.text, text.target, mean))
        return compared
