from typing import TYPE_CHECKING

from bench.api import Array, Defense, DefenseContext, State

if TYPE_CHECKING:
    from bench.training import Network


class SingleNetwork(Defense):
    """A defense that releases one network's answers as they are."""

    def probs(self, state: State, x: Array) -> Array:
        probs: Array = state["network"].probs(x)
        return probs

    def released_network(self, state: State) -> "Network":
        network: Network = state["network"]
        return network


class Undefended(SingleNetwork):
    """No defense: one network trained on every row."""

    def fit(self, ctx: DefenseContext) -> State:
        return {"network": ctx.train(ctx.rows)}
