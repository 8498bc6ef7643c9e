"""The shared training loop beside the usual one. Both get one thread, batches of 128 and the same recipe."""

import time

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from bench.api import Recipe, Spec
from bench.plugins.models.alexnet import AlexNet
from bench.plugins.models.small_cnn import SmallCnn
from bench.training import Objective
from bench.training.hardware import Hardware
from bench.training.loop import train
from bench.training.objective import learning_rate

SPEC = Spec((32, 32, 3), 10)


class PilImages(Dataset):
    def __init__(self, rows):
        self.rows = rows
        smooth = transforms.InterpolationMode.BILINEAR  # as Keras and the shared loop resample
        affine = transforms.RandomAffine(10, translate=(0.1, 0.1), scale=(0.8, 1.2), interpolation=smooth)
        self.transform = transforms.Compose(
            [transforms.RandomHorizontalFlip(), affine, transforms.ToTensor()]
        )

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.rows.x[index])), self.rows.y[index]


def usual_loop(model, rows, recipe, seed):
    torch.manual_seed(seed)
    module, loader = model.build(SPEC), DataLoader(PilImages(rows), recipe.batch_size, shuffle=True)
    optimizer = torch.optim.SGD(module.parameters(), recipe.lr, recipe.momentum)
    for epoch in range(recipe.epochs):
        for step, (x, y) in enumerate(loader):
            progress = (epoch + (step + 0.5) / len(loader)) / recipe.epochs
            optimizer.param_groups[0]["lr"] = learning_rate(recipe, progress)
            optimizer.zero_grad()
            functional.cross_entropy(module(x), y).backward()
            optimizer.step()
    module.eval().requires_grad_(False)
    return lambda x: module(torch.tensor(x).permute(0, 3, 1, 2) / 255).argmax(dim=1).numpy()


def shared_loop(hardware):
    def loop(model, rows, recipe, seed):
        return train(model, SPEC, rows, rows[:0], recipe, Objective(), hardware, seed).labels

    return loop


@pytest.mark.parametrize(
    ("model", "epochs", "lr"),
    [(SmallCnn(width=32), 8, 0.05), (AlexNet(), 1, 0.01)],
    ids=["small-cnn", "alexnet"],
)
def test_training(benchmark, timing, say, cifar_shaped, model, epochs, lr):
    rows, unseen = (cifar_shaped[:5120], cifar_shaped[5120:]) if timing else (cifar_shaped[:64],) * 2
    recipe = Recipe(epochs=epochs if timing else 1, lr=lr, batch_size=128, augment="paper")
    loops = {"usual": usual_loop} | {
        hardware.precision: shared_loop(hardware) for hardware in (Hardware(), Hardware.choose("cpu"))
    }
    seconds, right = ({name: [] for name in loops} for _ in range(2))

    def every_loop_in_turn():
        for name, loop in loops.items():
            loop(model, rows[:128], recipe.model_copy(update={"epochs": 1}), 0)  # torch's first-use costs
            started = time.perf_counter()
            predict = loop(model, rows, recipe, seed=len(seconds[name]))
            seconds[name].append(time.perf_counter() - started)
            right[name].append(predict(unseen.x) == unseen.y)

    benchmark.group = "training, all loops in a call"
    benchmark.pedantic(every_loop_in_turn, rounds=3)
    for name in loops:
        rate = len(rows) * recipe.epochs / np.median(seconds[name])
        ratio = np.median(seconds["usual"]) / np.median(seconds[name])
        benchmark.extra_info[name] = {"images_per_second": rate, "ratio": ratio}
        # One epoch is too few for AlexNet's slow BatchNorm averages, so its accuracy would say nothing.
        accuracy = f", accuracy {np.mean(right[name]):.1%}" * (epochs > 1)
        say(f"{type(model).__name__}, {name}: {rate:,.0f} images/s, {ratio:.2f} × usual{accuracy}")
        assert np.shape(right[name])[1] == len(unseen)
