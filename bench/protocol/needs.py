"""What a threat model offers, and whether that meets a plugin's needs.

A run, an audit and `bench.fit` each describe their threat model here, and so give the same reasons.
"""

from collections.abc import Set
from dataclasses import dataclass

from bench.api import Attack, Plugin
from bench.api.plugins import NO_GRADIENTS
from bench.api.schema import NO_CELLS
from bench.registry import Registry, with_inner

ANSWERS = frozenset({"probs", "signal", "labels"})
"""What a model may answer with. Probabilities give the other two."""
OPTIONAL_NEEDS = ANSWERS | {"known", "spare", "cells"}
"""What an attack may list under `may_use`."""
_WITHOUT_A_LANGUAGE_NEED = {
    "tokens": "it attacks only a language model",
    "prompts": "it needs chats with prompts",
    "base": "it needs the base model",
    "base-tokens": "it needs a base model whose tokenizer gives the same ids",
}
NEEDS = (
    OPTIONAL_NEEDS
    | {"references", "images", "train", "weights", "gradients"}
    | _WITHOUT_A_LANGUAGE_NEED.keys()
)
NO_NETWORK = "it needs the weights, and the defense releases no single network"
CANNOT_TRAIN = "it trains networks of the target's kind, which is not known here"

ANSWER_NAMES = {"probs": "probabilities", "signal": "losses", "labels": "labels"}


@dataclass(frozen=True)
class ThreatModel:
    """What is at hand for the plugins that meet one model."""

    is_image: bool = True
    has_cells: bool = False
    answers: Set[str] = ANSWERS
    """As in `Subject.offers`."""
    has_known_rows: bool = True
    has_spare_rows: bool = True
    has_gradients: bool = True
    releases_weights: bool = True
    attacker_can_train: bool = True
    no_references_because: str = ""

    def offers(self, need: str) -> bool:
        return not self._why_not(need, "it")

    def unmet_need(self, plugin: Plugin, registry: Registry) -> str:
        """Why the plugin, or one inside it, cannot run here. Empty if it can."""
        for part in with_inner(plugin):
            for need in sorted(part.required()):
                if reason := self._why_not(need, registry.name_of(part)):
                    return reason
        return ""

    def granted(self, attack: Attack) -> set[str]:
        """The attack's needs, and those of its optional ones that are at hand."""
        return {*attack.required(), *filter(self.offers, attack.may_use)}

    def _why_not(self, need: str, name: str) -> str:
        if need in ANSWERS and need not in self.answers:
            wanted = "probabilities or losses" if need == "signal" else ANSWER_NAMES[need]
            released = " and ".join(ANSWER_NAMES[answer] for answer in sorted(ANSWERS & self.answers))
            return f"it needs {wanted}, and only {released} are released"
        if need in _WITHOUT_A_LANGUAGE_NEED and need not in self.answers:
            return _WITHOUT_A_LANGUAGE_NEED[need if "tokens" in self.answers else "tokens"]
        if need == "cells" and not self.has_cells:
            return NO_CELLS
        if need == "images" and not self.is_image:
            return f"{name} needs images, and the data is a table or text"
        if need == "known" and not self.has_known_rows:
            return f"{name} needs known rows, and the split has none"
        if need == "spare" and not self.has_spare_rows:
            return f"{name} needs spare rows, and the split has none"
        if need in ("gradients", "weights") and not self.has_gradients:
            return NO_GRADIENTS
        if need == "weights" and not self.releases_weights:
            return NO_NETWORK
        if need == "train" and not self.attacker_can_train:
            return CANNOT_TRAIN
        if need == "references" and self.no_references_because:
            return f"it needs references, and {self.no_references_because}"
        return ""
