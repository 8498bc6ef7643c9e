import numpy as np

from bench.api import Array, AttackContext, ReferenceAttack, Samples, Target
from bench.plugins.attacks._learned import few_iterations_allowed, probability_features, standardised

_STEPS, _BATCH = 300, 200


class Shadow(ReferenceAttack):
    """Shadow models: a network for each class learns from the references how members are answered."""

    paper = "Shokri et al., Membership Inference Attacks Against Machine Learning Models, IEEE S&P 2017"
    libraries = ("scikit-learn",)

    def score(self, target: Target, candidates: Samples, ctx: AttackContext) -> Array:
        from sklearn.neural_network import MLPClassifier

        models = [target, *(reference.model for reference in ctx.references)]
        features = np.array(
            [probability_features(model.probs(candidates.x), candidates.y) for model in models]
        )
        inside = np.array([reference.members for reference in ctx.references])
        scores, seed = np.zeros(len(candidates)), int(ctx.rng.integers(2**31))
        for label in np.unique(candidates.y):
            rows = candidates.y == label
            shadows, unknown = standardised(np.concatenate(features[1:, rows]), features[0, rows])
            epochs = -(-_STEPS // -(-len(shadows) // _BATCH))
            network = MLPClassifier(
                (64,), alpha=0.01, learning_rate_init=0.005, max_iter=epochs, random_state=seed
            )
            with few_iterations_allowed():
                scores[rows] = network.fit(shadows, inside[:, rows].ravel()).predict_proba(unknown)[:, 1]
        return scores
