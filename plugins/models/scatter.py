from torch import nn

from bench.api import Model, Spec
from bench.plugins.models._head import linear_head
from bench.plugins.models._scattering import MAPS, SMALLEST_SIDE, Scattering

_GROUPS = 27


class Scatter(Model):
    """A linear head on a scattering transform, which has no learned weights and uses no outside data."""

    needs = {"images"}
    paper = "Tramèr and Boneh, Differentially Private Learning Needs Better Features, ICLR 2021"

    def trunk(self, spec: Spec) -> nn.Module:
        height, width, channels = spec.shape
        if min(height, width) < SMALLEST_SIDE:
            raise ValueError(f"it needs {SMALLEST_SIDE} pixels a side")
        # Each image is normalised by itself, which costs no privacy.
        norm = nn.GroupNorm(_GROUPS, channels * MAPS, affine=False)
        return nn.Sequential(Scattering(height, width), nn.Flatten(1, 2), norm)

    def build(self, spec: Spec) -> nn.Module:
        return linear_head(spec)
