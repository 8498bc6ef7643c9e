from typing import TYPE_CHECKING

from bench.api import Array, Defense, DefenseContext, State

if TYPE_CHECKING:
    from bench.training import Network


class SingleNetwork(Defense):
    """A defense whose answers come from one network, and by default are that network's own."""

    def probs(self, state: State, x: Array) -> Array:
        return self.released_network(state).probs(x)

    def released_network(self, state: State) -> "Network":
        network: Network = state["network"]
        return network


class Undefended(SingleNetwork):
    """No defense: one network trained on every row."""

    is_undefended = True

    def fit(self, ctx: DefenseContext) -> State:
        return {"network": ctx.train(ctx.rows)}
