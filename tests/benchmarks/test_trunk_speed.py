"""What a frozen trunk saves, and the scattering transform beside Kymatio's."""

import time

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import bench
from bench.plugins.models._scattering import Scattering


def test_references_on_a_frozen_trunk(timing, say, cifar_shaped):
    architecture, size, count = ("resnet18", 128, 4000) if timing else ("test_resnet", 32, 80)
    safetensors.torch.save_file(timm.create_model(architecture).state_dict(), "weights.safetensors")
    np.savez("rows.npz", x=cifar_shaped.x[:count], y=cifar_shaped.y[:count])
    model = {
        "use": "timm",
        "architecture": architecture,
        "weights": "weights.safetensors",
        "frozen": True,
        "size": size,
    }
    suite = {"datasets": [{"use": "npz", "path": "rows.npz"}], "model": model, "defenses": ["none"]}
    seconds = {}
    for attack in ("threshold", "calibrated"):
        started = time.perf_counter()
        results = bench.run(
            suite | {"attacks": [attack], "references": 16 if timing else 2}, cache_dir=attack, progress=False
        )
        seconds[attack] = time.perf_counter() - started
        assert list(results.status) == ["ok"]
    ratio = seconds["calibrated"] / seconds["threshold"]
    say(f"Frozen {architecture}: calibrated costs {ratio:.2f} × threshold")


@torch.inference_mode()
def test_scattering_beside_kymatio(timing, say):
    kymatio = pytest.importorskip("kymatio.scattering2d.frontend.torch_frontend")
    transforms = {"scatter": Scattering(32, 32), "Kymatio": kymatio.ScatteringTorch2D(2, (32, 32))}
    x = torch.rand(128 if timing else 8, 3, 32, 32)
    torch.testing.assert_close(*(transform(x[:8]) for transform in transforms.values()), rtol=1e-3, atol=1e-5)
    for name, transform in transforms.items():
        seconds = []
        for batch in (4, 8, 32, 128) * 3:
            started = time.process_time()
            for part in x.split(batch):
                transform(part)
            seconds.append(time.process_time() - started)
        say(f"{name}: {min(seconds) / len(x) * 1e3:.2f} ms an image, at its best batch size")
