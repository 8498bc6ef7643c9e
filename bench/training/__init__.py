"""The one training loop, and the networks that it produces. Importing this imports torch."""

from bench.training.hardware import differentiating
from bench.training.network import Network
from bench.training.objective import Objective, Training

__all__ = ["Network", "Objective", "Training", "differentiating"]
