"""The training loop that every defense shares."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.api import Array, Model, Recipe, Samples, Spec
from bench.process import seeded
from bench.training.checkpoints import Checkpoint, Resumer
from bench.training.hardware import Hardware, exact
from bench.training.layers import Standardise, assemble, has_batch_norm, takes_tokens, to_device
from bench.training.network import Network
from bench.training.objective import Objective, Training
from bench.training.trunk import trunk_of


def train(
    model: Model,
    spec: Spec,
    rows: Samples,
    spare: Samples,
    recipe: Recipe,
    objective: Objective,
    hardware: Hardware,
    seed: int,
    teachers: Sequence[Network] = (),
    *,
    scale_by: Array | None = None,
    secret: int | np.random.Generator | None = None,
    checkpoint: Checkpoint | None = None,
) -> Network:
    """Train a fresh network. The result depends on nothing but the arguments and the thread count.

    A table's columns are standardised by the rows in `scale_by`. `secret` is `Training.rng` or its seed, and
    defaults to `seed`. If the model has a frozen trunk, only the head is trained, on the trunk's output.
    A long training leaves its latest epoch in `checkpoint`, and goes on from there if it was killed.
    """
    trained_spec = spec
    trunk = trunk_of(model, spec, hardware.device)
    if trunk is not None:
        trained_spec = trunk.spec
        if scale_by is not None:
            scale_by = trunk(scale_by)
        rows = replace(rows, x=trunk(rows.x))
        spare = Samples(trunk(spare.x), spare.y)
    with seeded(seed, hardware.device), exact(hardware.device):
        replaces_batch_norm = objective.group_norm and has_batch_norm(model.build(trained_spec))
        module = assemble(model, trained_spec, objective.group_norm)
        if isinstance(module[0], Standardise) and scale_by is not None and not takes_tokens(module, scale_by):
            module[0].measure(scale_by, centres_flags=objective.centres_flags)
        secret = seed if secret is None else secret
        run = Training(to_device(module, hardware.device), rows, spare, recipe, hardware, secret)
        run.teachers = [teacher.frozen for teacher in teachers]
        if replaces_batch_norm:
            run.facts["normalization"] = "fixed statistics" if model.outside_data() else "GroupNorm"
        objective.start(run)
        resumer = Resumer(checkpoint, module, run, objective)
        for epoch in range(resumer.restore(), run.epochs):
            run.epoch = epoch
            run.module.train()
            objective.train_epoch(run)
            objective.end_epoch(run)
            resumer.save_if_due()

    weights = {name: value.cpu().contiguous() for name, value in module.state_dict().items()}
    if not all(value.isfinite().all() for value in weights.values()):
        raise FloatingPointError(f"training diverged at lr {recipe.lr}; lower training.lr")
    arrays = {name: value.numpy() for name, value in weights.items()}
    return Network(model, spec, arrays, objective.group_norm, hardware.device, run.facts)
