import gzip
from pathlib import Path

import numpy as np

from bench.api import Data, Samples
from bench.plugins.datasets._download import Downloaded
from bench.plugins.datasets.fashion_sample import CLASSES, FashionSample


class FashionMnist(Downloaded):
    """Fashion-MNIST: 60,000 + 10,000 grey images of 28×28, in 10 classes."""

    paper = FashionSample.paper
    class_names = CLASSES
    stem = "fashion-mnist"
    base_url = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"
    checksums = {
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    }

    def unpack(self, files: list[Path]) -> Data:
        return Data(_read_part(*files[:2]), _read_part(*files[2:]))


def _read_part(images: Path, labels: Path) -> Samples:
    x = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=16)
    y = np.frombuffer(gzip.decompress(labels.read_bytes()), np.uint8, offset=8)
    return Samples(x.reshape(-1, 28, 28, 1), y)
