import tempfile
from pathlib import Path

import numpy as np
import torch

from bench.api import Array, Column, Data, Dataset, Samples, Schema, Spec
from bench.plugins.datasets.cifar import Cifar10
from bench.plugins.models.timm_model import Timm

_IMAGES = 12_000
_ARCHITECTURE = "resnet18.a1_in1k"
_SIDE = 128
_BATCH_SIZE = 50
_FILE = f"cifar10-{_ARCHITECTURE}-{_SIDE}.npy"


class Cifar10Features(Dataset):
    """12,000 of CIFAR-10's images, as the 512 features that a frozen ResNet-18 makes of each."""

    paper = Cifar10.paper
    libraries = ("timm",)

    def is_local(self, data_dir: Path) -> bool:
        return (data_dir / _FILE).exists()

    def load(self, data_dir: Path) -> Data:
        images = Cifar10(order="content").load(data_dir)
        rows = images.train[:_IMAGES]
        path = data_dir / _FILE
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=data_dir) as folder:
                draft = Path(folder) / _FILE
                np.save(draft, _features(rows.x))
                draft.replace(path)
        features = np.load(path)
        return Data(
            Samples(features, rows.y),
            classes=images.classes,
            outside_data=_ARCHITECTURE,
            schema=Schema([Column("image", "embedding", 0, features.shape[1])]),
        )


@torch.inference_mode()
def _features(images: Array) -> Array:
    model = Timm(architecture=_ARCHITECTURE, pretrained=True, frozen=True, size=_SIDE)
    trunk = model.trunk(Spec(images.shape[1:], classes=0))
    assert trunk is not None
    batches = torch.tensor(images).permute(0, 3, 1, 2).split(_BATCH_SIZE)
    return torch.cat([trunk.eval()(batch / 255) for batch in batches]).numpy()
