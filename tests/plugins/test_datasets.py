import gzip
import hashlib
import io
import pickle
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
from PIL import Image

from bench.api import InputError, Spec
from bench.plugins.datasets import cifar_features
from bench.plugins.datasets.ch_mnist import ChMnist
from bench.plugins.datasets.cifar import Cifar10, Cifar100
from bench.plugins.datasets.fashion_mnist import FashionMnist
from bench.plugins.datasets.npz import read_npz
from bench.plugins.models.timm_model import Timm
from bench.training.trunk import trunk_of

IMAGES = np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(12) % 3


def test_the_embedded_sample_is_balanced_and_free_of_repeats(fashion):
    assert fashion.x.shape == (8000, 28, 28, 1)
    assert np.bincount(fashion.y).tolist() == [800] * 10
    assert len({image.tobytes() for image in fashion.x}) == 8000


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES, "y": LABELS},
        {"X": IMAGES / 255, "Y": LABELS[:, None] + 1.0},
        {"x_train": IMAGES.astype(np.float32), "y_train": np.eye(3)[LABELS]},
        {"x": IMAGES.astype(np.int64), "y": np.array(["ant", "bee", "cat"])[LABELS]},
    ],
)
def test_npz_forms_give_the_same_rows(arrays):
    np.savez("mine.npz", **arrays)
    rows = read_npz(Path("mine.npz")).train
    assert rows.x.dtype == np.uint8
    assert np.array_equal(rows.x, IMAGES)
    assert np.array_equal(rows.y, LABELS)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": IMAGES, "y": LABELS}, "holds: images, y"),
        ({"x": IMAGES.transpose(0, 3, 1, 2), "y": LABELS}, "transpose"),
        ({"x": IMAGES / 127.5 - 1, "y": LABELS}, "spans -1"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "NaN"),
        ({"x": IMAGES, "y": LABELS[1:]}, "each of 12 rows"),
        ({"x": IMAGES, "y": LABELS / 2}, "fractions"),
        ({"x": IMAGES, "y": LABELS.astype(object)}, "never unpickled"),
        ({"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES}, "y_test"),
    ],
)
def test_a_bad_npz_names_the_cause(arrays, cause):
    np.savez("mine.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_npz(Path("mine.npz"))


@pytest.fixture
def serve(monkeypatch):
    """Points a dataset at a loopback server that holds the given files."""
    replies = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = replies[self.path[1:]]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    def point(dataset, files, fault=None):
        monkeypatch.setattr(dataset, "base_url", f"http://127.0.0.1:{server.server_port}/")
        checksums = {name: f"sha256:{hashlib.sha256(body).hexdigest()}" for name, body in files.items()}
        monkeypatch.setattr(dataset, "checksums", checksums)
        for name, body in files.items():
            replies[name] = {None: (200, body), "half": (200, body[: len(body) // 2]), "refuse": (403, b"")}[
                fault
            ]

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield point
        server.shutdown()


def cifar_archive(members, label_key):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, rows in zip(members, np.array_split(np.arange(12), len(members)), strict=True):
            planes = IMAGES[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1)
            body = pickle.dumps({"data": planes, label_key: LABELS[rows].tolist()})
            member = tarfile.TarInfo(f"cifar/{name}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    return {"cifar.tar.gz": packed.getvalue()}


CIFAR10 = cifar_archive([*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"], "labels")


def test_cifar10_is_downloaded_once(serve):
    serve(Cifar10, CIFAR10)
    data = Cifar10().load(Path("data"))
    assert np.array_equal(data.train.x, IMAGES[:10])
    assert np.array_equal(data.test.y, LABELS[10:])
    serve(Cifar10, CIFAR10, "refuse")
    Path("data/cifar.tar.gz").unlink()
    assert np.array_equal(Cifar10().load(Path("data")).test.x, IMAGES[10:])


@pytest.mark.parametrize(("fault", "cause"), [("half", "checksum"), ("refuse", "HTTPError")])
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(serve, fault, cause):
    serve(Cifar10, CIFAR10, fault)
    with pytest.raises(InputError, match=rf"(?s){cause}.*put it at data/cifar.tar.gz"):
        Cifar10().load(Path("data"))
    assert list(Path("data").glob("*")) == []


def test_a_wrong_archive_is_neither_opened_nor_overwritten(serve):
    serve(Cifar10, CIFAR10)
    Path("data").mkdir()
    Path("data/cifar.tar.gz").write_text("mine")
    with pytest.raises(InputError, match="checksum"):
        Cifar10().load(Path("data"))
    assert Path("data/cifar.tar.gz").read_text() == "mine"


def test_copies_in_another_order_load_alike_by_content():
    loaded = {}
    for name, rows in (("a", np.arange(12)), ("b", np.random.default_rng(0).permutation(12))):
        Path(name).mkdir()
        np.savez(f"{name}/cifar10.npz", x=IMAGES[rows], y=LABELS[rows])
        loaded[name] = Cifar10(order="content").load(Path(name)).train
        assert np.array_equal(Cifar10().load(Path(name)).train.x, IMAGES[rows])
    assert np.array_equal(loaded["a"].x, loaded["b"].x)
    assert np.array_equal(loaded["a"].y, loaded["b"].y)
    pairs = {(x.tobytes(), y) for x, y in zip(loaded["b"].x, loaded["b"].y, strict=True)}
    assert pairs == {(x.tobytes(), y) for x, y in zip(IMAGES, LABELS, strict=True)}


def test_cifar100_takes_the_fine_labels(serve):
    serve(Cifar100, cifar_archive(["train", "test"], "fine_labels"))
    data = Cifar100().load(Path("data"))
    assert np.array_equal(data.test.x, IMAGES[6:])
    assert np.array_equal(data.train.y, LABELS[:6])


def test_fashion_mnist_reads_its_four_files(serve):
    x = IMAGES[:, :28, :28, :1]
    y = LABELS.astype(np.uint8)
    parts = [(16, x[:9]), (8, y[:9]), (16, x[9:]), (8, y[9:])]
    bodies = [gzip.compress(bytes(header) + array.tobytes()) for header, array in parts]
    serve(FashionMnist, dict(zip(FashionMnist.checksums, bodies, strict=True)))
    data = FashionMnist().load(Path("data"))
    assert np.array_equal((data.train + data.test).x, x)
    assert np.array_equal(data.test.y, y[9:])


def test_ch_mnist_reads_the_archive_and_the_kaggle_file_alike(serve):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for folder, level in (("02_STROMA", 200), ("01_TUMOR", 50)):
            with archive.open(f"tiles/{folder}/tile.tif", "w") as file:
                tile = io.BytesIO()
                Image.new("RGB", (150, 150), (level,) * 3).save(tile, "TIFF")
                file.write(tile.getvalue())
    serve(ChMnist, {"tiles.zip": packed.getvalue()})
    header = ",".join([*(f"pixel{index:04}" for index in range(4096)), "label"])
    Path("kaggle.csv").write_text(f"{header}\n{'50,' * 4096}1\n{'200,' * 4096}2\n")
    for dataset in (ChMnist(), ChMnist(path="kaggle.csv")):
        rows = dataset.load(Path("data")).train
        assert np.array_equal(rows.x, np.repeat([50, 200], 4096).reshape(2, 64, 64, 1))
        assert rows.y.tolist() == [0, 1]


def test_cifars_features_are_those_of_the_frozen_model_and_are_made_once(monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8)
    np.savez("cifar10.npz", x=images, y=np.arange(6))
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), "weights.safetensors")
    monkeypatch.setattr(cifar_features, "_ARCHITECTURE", "test_resnet")
    monkeypatch.setattr("bench.plugins.models.timm_model.from_the_hub", lambda _: Path("weights.safetensors"))
    rows = cifar_features.Cifar10Features().load(Path()).train

    model = Timm(architecture="test_resnet", pretrained=True, frozen=True, size=128)
    expected = trunk_of(model, Spec((32, 32, 3), 6), "cpu")(images[rows.y])
    np.testing.assert_allclose(rows.x, expected, rtol=1e-3, atol=1e-5)
    Path("weights.safetensors").unlink()
    np.testing.assert_array_equal(cifar_features.Cifar10Features().load(Path()).train.x, rows.x)
