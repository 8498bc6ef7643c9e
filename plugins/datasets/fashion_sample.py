import io
import lzma
from pathlib import Path

import numpy as np

from bench.api import Data, Dataset, Samples

CLASSES = (
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)


class FashionSample(Dataset):
    """8,000 Fashion-MNIST images, 28×28 grey, embedded in the package."""

    paper = "Xiao, Rasul and Vollgraf, Fashion-MNIST, arXiv 1708.07747"

    def load(self, data_dir: Path) -> Data:
        packed = Path(__file__).with_name("fashion_sample.npz.xz").read_bytes()
        with np.load(io.BytesIO(lzma.decompress(packed))) as arrays:
            return Data(Samples(arrays["x"], arrays["y"].astype(np.int64)), classes=CLASSES)
