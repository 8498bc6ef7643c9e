import numpy as np
from pydantic import Field, PositiveInt
from scipy.special import softmax

from bench.api import Array, DefenseContext, NotApplicable, State
from bench.plugins._records import record_rngs
from bench.plugins.defenses._memguard_search import fit_classifier, membership_logit, mislead
from bench.plugins.defenses.undefended import SingleNetwork

_SEARCHES_TRIED = 128


class MemGuard(SingleNetwork):
    """MemGuard: add label-preserving noise that makes the defender's own attack classifier guess."""

    needs = {"spare"}
    hides_confidence = True
    paper = "Jia et al., MemGuard, CCS 2019"

    budget: float = Field(default=1, ge=0, le=2)
    """The largest expected L1 change of an answer."""
    classifier_epochs: PositiveInt = 30
    """For the defender's own attack classifier. One that overfits has local minima, which trap the search."""
    patience: PositiveInt = 40
    """Steps without progress that end a search for smaller noise. 300 gives the authors' slower search."""

    def fit(self, ctx: DefenseContext) -> State:
        count = min(len(ctx.calibration), len(ctx.spare))
        if not count:
            raise NotApplicable("MemGuard needs calibration members and spare non-members")
        network = ctx.train(ctx.rows)
        members = network.probs(ctx.rows.x[ctx.calibration[:count]])
        others = network.probs(ctx.spare.x[:count])
        rng = ctx.rng("memguard")
        classifier = fit_classifier(members, others, self.classifier_epochs, rng)
        logits = network.logits(ctx.rows.x[ctx.calibration[:_SEARCHES_TRIED]]).astype(np.float64)
        noisy_logits = mislead(classifier, logits, self.patience)
        share_unchanged = (noisy_logits == logits).all(axis=1).mean()
        if share_unchanged > 0.25:
            ctx.note(
                f"it finds no noise for {share_unchanged:.0%} of members; "
                "its classifier either sees no leak, or needs fewer classifier_epochs"
            )
        return {"network": network, "classifier": classifier, "secret": int(rng.integers(2**63))}

    def probs(self, state: State, x: Array) -> Array:
        logits = state["network"].logits(x).astype(np.float64)
        plain: Array = state["network"].probs(x)
        if not self.budget:
            return plain
        noisy = softmax(mislead(state["classifier"], logits, self.patience), axis=1)

        # Phase II: use the noise where it helps, as often as the budget allows.
        leak_before = np.abs(membership_logit(state["classifier"], plain))
        leak_after = np.abs(membership_logit(state["classifier"], noisy))
        distortion = np.abs(noisy - plain).sum(axis=1)
        # Noise past the budget is used with probability budget / distortion.
        over_budget = distortion >= self.budget
        distortion[over_budget] *= [rng.random() for rng in record_rngs(x[over_budget], state["secret"])]
        use_noise = (leak_after < leak_before) & (distortion < self.budget)
        return np.where(use_noise[:, None], noisy, plain)

    def labels(self, state: State, x: Array) -> Array:
        return self.released_network(state).labels(x)
