"""Folders of images and CSV tables, as people really save them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from bench.api import InputError
from bench.plugins.datasets.csv_table import CsvTable
from bench.plugins.datasets.image_folder import ImageFolder
from bench.plugins.datasets.npz import Npz
from helpers import SMALL_DEFENSES

CLEAN = "height,weight,label\n1.5,60,cat\n2.25,70,big dog\n3,80.5,cat\n4,90,big dog\n"


def save(image, name, **options):
    Path("images", name).parent.mkdir(parents=True, exist_ok=True)
    image.save(Path("images", name), **options)


def folder(**parameters):
    return ImageFolder(path=Path("images"), **parameters).load(Path())


def table(text, **parameters):
    Path("table.csv").write_bytes(text.encode())
    return CsvTable(path=Path("table.csv"), **parameters).load(Path()).train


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
    x, exif = fashion.x[:3, :, 4:24], Image.Exif()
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


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace("CAT", "Cat", 1).replace(",", " , "),
        "Pets, 2026\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    ],
    ids=["clean", "windows", "case and spaces", "title and empty rows", "decimal commas", "row numbers"],
)
def test_each_form_of_a_table_reads_alike(text):
    rows = table(text)
    assert rows.x.tolist() == [[1.5, 60], [2.25, 70], [3, 80.5], [4, 90]]
    assert list(rows.y) == [1, 0, 1, 0]


def test_a_column_can_be_ignored():
    assert table(CLEAN.replace("70", "heavy"), ignore=["Weight"]).x.tolist() == [[1.5], [2.25], [3], [4]]


@pytest.mark.parametrize(
    ("text", "parameters", "cause"),
    [
        (CLEAN, {"label_column": "kind"}, "no header that names 'kind'"),
        (CLEAN, {"ignore": ["id"]}, "no column 'id'"),
        (CLEAN, {"label_column": "height", "ignore": ["label"]}, "fractions"),
        (CLEAN.replace("80.5,cat", "80.5,bird"), {}, "3 values in 4 rows"),
        (CLEAN.replace("70", ""), {}, "table.csv:3: column 'weight'"),
        ("size;label\n1.234;a\n2.500;b\n", {}, "thousands separator"),
    ],
)
def test_a_bad_table_names_its_fault(text, parameters, cause):
    with pytest.raises(InputError, match=cause):
        table(text, **parameters)


def test_on_a_table_with_rare_classes_all_works_but_what_needs_images(cli, registry):
    rng = np.random.default_rng(0)
    y = np.r_[rng.choice(3, 396, p=[0.75, 0.2, 0.05]), 3, 3, 3, 4]
    x = (rng.normal(size=(400, 5)) + 4 * np.eye(5)[y]) * [1e4, 1, 1e-3, 1, 1]
    names = np.array(["=1+1", "../up", "<b>", "rare", "single"])[y]
    lines = (",".join([*map(str, row), name]) for row, name in zip(x, names, strict=True))
    Path("table.csv").write_text("\n".join(["a,b,c,d,e,label", *lines]))
    exact = {"use": "miashield", "oracle": "ese", "shards": 2, "label": "exact"}
    suite = {
        "datasets": [{"use": "csv", "path": "table.csv"}],
        "defenses": [exact, *(entry | {"label": name} for name, entry in SMALL_DEFENSES.items())],
        "attacks": ["threshold", "logistic", "entropy", "nudge", "rotation"],
    }
    Path("suite.yaml").write_text(json.dumps(suite))
    results = cli("run", "suite.yaml", "--out", "out").results
    needs_images = (results.attack == "rotation") | results.defense.isin(["miashield", "miashield-coe"])
    assert set(results.status[~needs_images]) == {"ok"}
    assert results.reason[needs_images].str.contains("needs images").all()
    assert results.query("defense == 'exact'").test_accuracy.min() > 0.85
    assert results.query("defense == 'exact' and attack == 'nudge'").auc.item() > 0.98

    suite |= {"defenses": ["none"], "attacks": list(registry.offers["attack"]), "references": 2}
    Path("suite.yaml").write_text(json.dumps(suite))
    results = cli("run", "suite.yaml", "--out", "out").results
    assert list(results.status == "ok") == [
        "images" not in registry.load("attack", name).needs for name in results.attack
    ]
