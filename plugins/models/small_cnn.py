import math

from pydantic import PositiveInt
from torch import Tensor, nn

from bench.api import Model, Spec


class _Centre(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels * 4 - 2


class _Flatten(nn.Module):
    """In channels-last order, which costs no copy either way."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


class SmallCnn(Model):
    """Three stride-2 convolutions with BatchNorm, then one dense layer."""

    needs = {"images"}

    width: PositiveInt = 16
    """Channels of the first convolution; each next one has twice as many."""
    hidden: PositiveInt = 128
    """Units of the dense layer."""

    def build(self, spec: Spec) -> nn.Module:
        height, width, channels = spec.shape
        layers: list[nn.Module] = [_Centre()]
        for out in (self.width, 2 * self.width, 4 * self.width):
            conv = nn.Conv2d(channels, out, 3, stride=2, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(out), nn.ReLU(inplace=True)]
            channels = out
        features = channels * math.ceil(height / 8) * math.ceil(width / 8)
        head = [nn.Linear(features, self.hidden), nn.ReLU(), nn.Linear(self.hidden, spec.classes)]
        return nn.Sequential(*layers, _Flatten(), *head)
