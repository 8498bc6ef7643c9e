import math

from pydantic import Field, PositiveInt
from torch import nn

from bench.api import Model, Spec


class Mlp(Model):
    """Dense layers with ReLU, for a table or for flattened images."""

    hidden: tuple[PositiveInt, ...] = (256, 128)
    """Units of each hidden layer. With none, this is logistic regression."""
    dropout: float = Field(default=0, ge=0, lt=1)

    def build(self, spec: Spec) -> nn.Module:
        layers: list[nn.Module] = [nn.Flatten()]
        features = math.prod(spec.shape)
        for units in self.hidden:
            layers += [nn.Linear(features, units), nn.ReLU(), nn.Dropout(self.dropout)]
            features = units
        return nn.Sequential(*layers, nn.Linear(features, spec.classes))
