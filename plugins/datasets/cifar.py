import tarfile
from pathlib import Path
from typing import ClassVar

import numpy as np

from bench.api import Data, Samples
from bench.plugins.datasets._download import Downloaded


class _Cifar(Downloaded):
    paper = "Krizhevsky, Learning Multiple Layers of Features from Tiny Images, 2009"
    base_url = "https://www.cs.toronto.edu/~kriz/"
    train_members: ClassVar[tuple[str, ...]]
    test_member: ClassVar[str]
    label_key: ClassVar[str]

    def unpack(self, files: list[Path]) -> Data:
        with tarfile.open(files[0]) as archive:
            batches = {
                Path(member.name).name: self._read_batch(archive, member)
                for member in archive
                if Path(member.name).name in (*self.train_members, self.test_member)
            }
        first, *others = (batches[name] for name in self.train_members)
        return Data(sum(others, first), batches[self.test_member])

    def _read_batch(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> Samples:
        import pickle

        # The publisher's own pickles: the archive has matched its SHA-256 before it gets here.
        batch = pickle.load(archive.extractfile(member), encoding="latin1")  # type: ignore[arg-type]
        images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return Samples(np.ascontiguousarray(images), np.array(batch[self.label_key], dtype=np.int64))


class Cifar10(_Cifar):
    """CIFAR-10: 50,000 + 10,000 colour images of 32×32, in 10 classes."""

    stem = "cifar10"
    class_names = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
    checksums = {
        "cifar-10-python.tar.gz": "sha256:6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"
    }
    train_members = tuple(f"data_batch_{number}" for number in range(1, 6))
    test_member = "test_batch"
    label_key = "labels"


class Cifar100(_Cifar):
    """CIFAR-100: 50,000 + 10,000 colour images of 32×32, in 100 classes."""

    stem = "cifar100"
    checksums = {
        "cifar-100-python.tar.gz": "sha256:85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"
    }
    train_members = ("train",)
    test_member = "test"
    label_key = "fine_labels"
