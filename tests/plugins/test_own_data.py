"""Folders of images and arrays, as people really save them."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from bench.api import InputError
from bench.plugins.datasets.image_folder import ImageFolder
from bench.plugins.datasets.npz import Npz
from helpers import SMALL_DEFENSES


def save(image, name, **options):
    Path("images", name).parent.mkdir(parents=True, exist_ok=True)
    image.save(Path("images", name), **options)


def folder(**parameters):
    return ImageFolder(path=Path("images"), **parameters).load(Path())


def test_mixed_sizes_and_modes_give_the_same_grey():
    grey = Image.new("RGB", (40, 30), (100, 100, 100))
    save(grey, "cat/a.JPG")
    save(grey.convert("L").resize((9, 17)), "cat/b.PNG")
    save(grey.convert("RGBA"), "cat/deeper/c.png")
    save(grey.quantize(), "dog/d.gif")
    save(grey.convert("CMYK"), "dog/e.tif")
    save(Image.fromarray(np.full((5, 5), 100 * 257, dtype=np.uint16)), "dog/f.png")
    save(Image.new("RGBA", (8, 8), (255, 0, 0, 0)), "dog/g.png")
    for stray in (
        ".DS_Store",
        "README.txt",
        "cat/._a.JPG",
        "dog/Thumbs.db",
        ".git/x.png",
        "__MACOSX/cat/a.png",
    ):
        Path("images", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("images", stray).write_text("no image")
    rows = folder().train
    assert rows.x.shape == (7, 32, 32, 3)
    assert list(rows.y) == [0, 0, 0, 1, 1, 1, 1]
    assert np.abs(rows.x[:6].astype(int) - 100).max() <= 1
    assert (rows.x[6] == 255).all()


def test_a_shared_size_is_kept_upright_with_its_test_part(fashion):
    x = fashion.x[:3, :, 4:24]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save(Image.fromarray(x[0, ..., 0]), "Train/a/0.png")
    save(Image.fromarray(np.rot90(x[1, ..., 0])), "Train/b/1.png", exif=exif)
    save(Image.fromarray(x[2, ..., 0]), "test/B/2.png")
    data = folder()
    assert np.array_equal((data.train + data.test).x, x)
    assert (list(data.train.y), list(data.test.y)) == ([0, 1], [1])
    assert folder(size=8).test.x.shape == (1, 8, 8, 1)


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("loose.png", 8, "in no class's folder"),
        ("a/broken.png", None, "cannot read the image .*broken.png"),
        ("a/drawing.svg", None, "convert it"),
        ("b/notes.txt", None, "holds no images"),
        ("a/0.png", 600, "set a smaller `size`"),
        ("a/huge.png", 8100, "64 million pixels"),
    ],
)
def test_a_bad_folder_names_its_fault(name, size, cause):
    save(Image.new("1", (8, 8)), "a/0.png")
    Path("images", name).parent.mkdir(exist_ok=True)
    Path("images", name).write_text("no image")
    if size:
        save(Image.new("1", (size, size)), name)
    with pytest.raises(InputError, match=cause):
        folder()


def test_arrays_past_a_limit_are_refused(monkeypatch):
    np.savez_compressed("wide.npz", x=np.zeros((2, 4, 513), np.uint8), y=[0, 1])
    with pytest.raises(InputError, match="512 pixels"):
        Npz(path=Path("wide.npz")).load(Path())
    monkeypatch.setattr("bench.plugins.datasets.npz.MAX_DATA_BYTES", 4000)
    with pytest.raises(InputError, match="past the limit"):
        Npz(path=Path("wide.npz")).load(Path())


def test_parts_by_other_names_are_no_classes_and_unknown_ones_are_asked_about():
    for part, name in itertools.product(("Training", "Testing", "val"), ("cat", "dog")):
        save(Image.new("L", (8, 8)), f"{part}/{name}/0.png")
    data = folder()
    assert (data.classes, len(data.train), len(data.test), data.ids[0]) == (
        ["cat", "dog"],
        2,
        4,
        "Training/cat/0.png",
    )
    for part, other in (("Training", "site 1"), ("Testing", "site 2"), ("val", "site 3")):
        Path("images", part).rename(Path("images", other))
    with pytest.raises(InputError, match="Set `top_folders`"):
        folder()
    assert [len(folder(top_folders=which).classes) for which in ("parts", "classes")] == [2, 3]


def test_letters_in_both_cases_are_two_classes():
    for name in "aAb":
        save(Image.new("L", (8, 8)), f"{name}/0.png")
    assert folder().classes == ["A", "a", "b"]


def test_twelve_bits_in_sixteen_keep_their_levels():
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    save(Image.fromarray(ramp * 16), "a/0.png")
    save(Image.fromarray(ramp), "b/0.png")
    assert np.array_equal(folder().train.x[..., 0], [ramp, ramp // 16])
    assert folder(bits=16).train.x.max() == 15


def test_oversized_images_are_refused_without_decoding_one(monkeypatch):
    save(Image.new("L", (600, 600)), "a/0.png")
    monkeypatch.delattr("PIL.ImageFile.ImageFile.load")
    monkeypatch.setattr(Image.Image, "load", lambda image: pytest.fail("it was decoded"))
    with pytest.raises(InputError, match="set a smaller `size`"):
        folder()


def test_medmnists_names_are_read():
    images = np.zeros((4, 8, 8), np.uint8)
    labels = np.arange(4)[:, None] % 2
    np.savez(
        "med.npz",
        **{
            f"{part}_{what}": value
            for part in ("train", "val", "test")
            for what, value in (("images", images), ("labels", labels))
        },
    )
    data = Npz(path=Path("med.npz")).load(Path())
    assert (data.train.x.shape, list(data.test.y)) == ((4, 8, 8, 1), [0, 1] * 4)


def test_series_are_not_rounded_as_images():
    series = np.random.default_rng(0).random((20, 16, 3)) * [0.001, 1, 1]
    np.savez("series.npz", x=series, y=np.arange(20) % 2)
    with pytest.raises(InputError, match="Set `layout: table`"):
        Npz(path=Path("series.npz")).load(Path())
    np.testing.assert_allclose(
        Npz(path=Path("series.npz"), layout="table").load(Path()).train.x, series.reshape(20, -1)
    )
    assert Npz(path=Path("series.npz"), layout="images").load(Path()).train.x.shape == (20, 16, 3, 1)


def test_token_ids_reach_an_embedding_as_they_are(run, install):
    source = """
        from torch import nn

        class Bag(nn.EmbeddingBag):
            def forward(self, x):
                return super().forward(x.long())

        class Tokens(Model):
            def build(self, spec):
                return Bag(50, spec.classes)

        @hookimpl
        def bench_models():
            return {"tokens": Tokens}
    """
    install("tokens", source)
    y = np.arange(700) % 2
    np.savez("tokens.npz", x=np.random.default_rng(0).integers(25, size=(700, 12)) + 25 * y[:, None], y=y)
    finished = run("datasets: [{use: npz, path: tokens.npz}]\nmodel: tokens\ntraining: {epochs: 20, lr: 1}")
    assert finished.results.test_accuracy[0] > 0.95


def test_on_a_table_with_rare_classes_all_works_but_what_needs_other_data(cli, registry):
    rng = np.random.default_rng(0)
    y = np.r_[rng.choice(3, 396, p=[0.75, 0.2, 0.05]), 3, 3, 3, 4]
    x = (rng.normal(size=(400, 5)) + 4 * np.eye(5)[y]) * [1e4, 1, 1e-3, 1, 1]
    names = np.array(["=1+1", "../up", "<b>", "rare", "single"])[y]
    lines = (",".join([*map(str, row), name]) for row, name in zip(x, names, strict=True))
    Path("table.csv").write_text("\n".join(["a,b,c,d,e,label", *lines]))
    exact = {"use": "miashield", "oracle": "ese", "shards": 2, "label": "exact"}
    suite = {
        "datasets": [{"use": "table", "path": "table.csv"}],
        "defenses": [exact, *(entry | {"label": name} for name, entry in SMALL_DEFENSES.items())],
        "attacks": ["threshold", "logistic", "entropy", "nudge", "rotation"],
    }
    Path("suite.yaml").write_text(json.dumps(suite))
    results = cli("run", "suite.yaml", "--out", "out").results
    needs_images = results.attack == "rotation"
    assert set(results.status[~needs_images]) == {"ok"}
    assert results.reason[needs_images].str.contains("needs images").all()
    assert results.query("defense == 'exact'").test_accuracy.min() > 0.85
    assert results.query("defense == 'exact' and attack == 'nudge'").auc.item() > 0.98

    suite |= {"defenses": ["none"], "attacks": list(registry.offers["attack"]), "references": 2}
    Path("suite.yaml").write_text(json.dumps(suite))
    results = cli("run", "suite.yaml", "--out", "out").results
    assert list(results.status == "ok") == [
        {"images", "tokens"}.isdisjoint(registry.load("attack", name)().required())
        and name != "unknown-value"  # the table has only numbers
        for name in results.attack
    ]
