"""The one training loop, and the networks that it produces. Importing this imports torch."""

from bench.training.hardware import differentiating
from bench.training.loop import Objective, Training
from bench.training.network import Network

__all__ = ["Network", "Objective", "Training", "differentiating"]
