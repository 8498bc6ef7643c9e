"""A saved defense answers as it did when it was saved, or is refused with the cause."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import bench
from bench.api import InputError
from bench.tables import text
from helpers import blobs


@pytest.mark.parametrize("change", ["answers otherwise", "raises", "none"])
def test_another_version_of_a_library_is_named_if_it_changes_the_answers(change, monkeypatch):
    x, y = blobs(200)
    bench.fit("none", x, y % 2, model={"use": "sklearn", "estimator": "QuadraticDiscriminantAnalysis"}).save(
        "saved"
    )
    manifest = json.loads(Path("saved/defense.json").read_text())
    manifest["libraries"]["scikit-learn"] = "1.5.2"
    Path("saved/defense.json").write_text(json.dumps(manifest))
    real = QuadraticDiscriminantAnalysis.predict_proba
    if change == "none":
        assert len(bench.load("saved").predict(x)) == 200
        return
    factor = {"answers otherwise": -1, "raises": None}[change]
    monkeypatch.setattr(
        QuadraticDiscriminantAnalysis, "predict_proba", lambda self, x: real(self, factor * x)
    )
    with pytest.raises(InputError, match=r"scikit-learn 1\.5\.2"):
        bench.load("saved")


def test_another_encoder_of_the_same_name_is_refused(monkeypatch):
    published = SimpleNamespace(
        weights=torch.randn(26, 8, generator=torch.Generator().manual_seed(0)), letters=99
    )
    devices = []

    class Encoder:
        max_seq_length = None

        def __init__(self, name, device, model_kwargs):
            devices.append(device)

        def named_parameters(self):
            return [("letters", published.weights), ("pooler.weight", torch.rand(2))]

        def encode(self, texts, **options):
            counts = [[words[: published.letters].count(chr(97 + n)) for n in range(26)] for words in texts]
            return torch.nn.functional.normalize(torch.tensor(counts).float() @ published.weights).numpy()

    monkeypatch.setitem(sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=Encoder))
    monkeypatch.setattr(text, "_encoder", text._encoder.__wrapped__)
    x, y = pd.DataFrame({"note": ["card lost", "heavy rain"] * 10}), np.arange(20) % 2
    options = {"text": "note", "encoder": "some/encoder", "device": "cpu"}
    fitted = bench.fit("none", x, y, model={"use": "sklearn", "estimator": "LogisticRegression"}, **options)
    fitted.save("saved")
    assert any("some/encoder" in note for note in fitted.notes)
    assert list(bench.load("saved", device="cpu").predict(x)) == list(y)
    assert set(devices) == {"cpu"}

    published.letters = 12
    with pytest.raises(InputError, match="some/encoder"):
        bench.load("saved")
    published.letters = 99
    published.weights[23] += 1  # a letter that the made-up text lacks
    with pytest.raises(InputError, match="some/encoder"):
        bench.load("saved")
