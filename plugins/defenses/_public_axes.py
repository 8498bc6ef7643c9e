"""DP-SGD along the leading axes of the public rows. Along the others, noise outweighs the signal."""

import torch
from torch import Tensor, nn

from bench.plugins.defenses._private_training import PrivateTraining
from bench.training import Training


class PrivateTrainingOnPublicAxes(PrivateTraining):
    """The first dense layer sees each row's projection. At the end, that is folded into its weights."""

    uses_spare = True

    axes: int

    def start(self, run: Training) -> None:
        layer = next((each for each in run.module.modules() if isinstance(each, nn.Linear)), None)
        inputs = None if layer is None else _inputs_of(layer, run)
        super().start(run)
        if layer is not None and inputs is not None and inputs.ndim == 2:
            leading = torch.linalg.svd(inputs.cpu(), full_matrices=False).Vh[: self.axes].to(inputs.device)
            projection = leading.T @ leading
            hook = layer.register_forward_pre_hook(lambda _, given: given[0] @ projection)
            run.kept["projected"] = (layer, projection, hook)

    def end_epoch(self, run: Training) -> None:
        super().end_epoch(run)
        if run.epoch == run.epochs - 1 and "projected" in run.kept:
            layer, projection, hook = run.kept["projected"]
            hook.remove()
            layer.weight.detach().copy_(layer.weight.detach() @ projection)


def _inputs_of(layer: nn.Linear, run: Training) -> Tensor | None:
    """What reaches that layer of the spare rows."""
    reached: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, given: reached.append(given[0])), torch.no_grad():
        run.module.eval()(run.inputs(run.spare_x, augmented=False))
    run.module.train()
    return reached[0] if len(reached) == 1 else None
