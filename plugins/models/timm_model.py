import difflib
from typing import Any

import timm
from pydantic import field_validator
from torch import nn

from bench.api import Model, Spec

_SMALL_SIDE = 64
_SMALLEST_CONVOLVED = 32  # five halvings


class Timm(Model):
    """Any timm architecture, with random weights, fitted to small images."""

    needs = {"images"}
    paper = "Wightman, PyTorch Image Models, 2019"
    libraries = ("timm",)

    architecture: str = "resnet18"
    """A name from `timm.list_models()`."""
    options: dict[str, Any] = {}
    """Further arguments of `timm.create_model`, such as `patch_size`."""

    @field_validator("architecture")
    @classmethod
    def _known_to_timm(cls, name: str) -> str:
        if name.lower() not in timm.list_models():
            close = difflib.get_close_matches(name.lower(), timm.list_models())
            raise ValueError("timm has no such architecture" + (f"; try {', '.join(close)}" if close else ""))
        return name.lower()

    @field_validator("options")
    @classmethod
    def _no_weights(cls, options: dict[str, Any]) -> dict[str, Any]:
        options = {key.lower(): value for key, value in options.items()}  # as all of timm's are
        if any(key.startswith(("pretrained", "checkpoint")) for key in options):
            raise ValueError("stored weights are not loaded: their training data would blur who is a member")
        return options

    def build(self, spec: Spec) -> nn.Module:
        height, width, channels = spec.shape
        config = timm.get_pretrained_cfg(self.architecture)
        arguments: dict[str, Any] = {"in_chans": channels, "num_classes": spec.classes}
        if config is not None and config.fixed_input_size:
            return self._tokenised(max(height, width), config.input_size[-1], arguments)
        network = timm.create_model(self.architecture, **(arguments | self.options))
        if max(height, width) <= _SMALL_SIDE and isinstance(network, timm.models.ResNet):
            # The ImageNet stem would shrink a small image fourfold before the first block.
            if isinstance(network.conv1, nn.Conv2d):
                stem = nn.Conv2d(channels, network.conv1.out_channels, 3, padding=1, bias=False)
                network.set_submodule("conv1", stem)
            network.set_submodule("maxpool", nn.Identity())
            return network
        least = config.min_input_size[-1] if config and config.min_input_size else _SMALLEST_CONVOLVED
        if min(height, width) < least:
            return nn.Sequential(_resize(max(height, width, least)), network)
        return network

    def _tokenised(self, side: int, native_side: int, arguments: dict[str, Any]) -> nn.Module:
        """Plain vision transformers get an 8×8 grid of patches; other fixed-size models their own size."""
        if self.architecture in timm.list_models(module=["vision_transformer", "deit"]):
            patch = -(-side // 8)
            arguments |= {"img_size": 8 * patch, "patch_size": patch}
        arguments |= self.options
        network = timm.create_model(self.architecture, **arguments)
        return nn.Sequential(_resize(arguments.get("img_size", native_side)), network)


def _resize(side: int) -> nn.Module:
    return nn.Upsample(size=(side, side), mode="bilinear")
