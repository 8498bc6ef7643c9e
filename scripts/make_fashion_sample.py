"""Rebuild the embedded Fashion-MNIST sample from Debian's `dataset-fashion-mnist` package.

It takes the first 800 distinct training images of each class, in their original order.
"""

import gzip
import io
import lzma
from pathlib import Path

import numpy as np

SOURCE = Path("/usr/share/datasets/fashion-mnist")
TARGET = Path(__file__).parents[1] / "plugins" / "datasets" / "fashion_sample.npz.xz"
PER_CLASS = 800


def main() -> None:
    pixels = gzip.decompress((SOURCE / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((SOURCE / "train-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28, 1)
    y = np.frombuffer(labels, np.uint8, offset=8)
    distinct = np.sort(np.unique(x, axis=0, return_index=True)[1])
    rows = np.sort(np.concatenate([distinct[y[distinct] == label][:PER_CLASS] for label in range(10)]))
    archive = io.BytesIO()
    np.savez(archive, x=x[rows], y=y[rows])
    TARGET.write_bytes(lzma.compress(archive.getvalue()))


if __name__ == "__main__":
    main()
