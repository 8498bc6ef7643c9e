"""References for a torch module on images: copies with fresh weights, trained until they fit as well."""

import copy
from typing import Any, cast

import numpy as np
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from bench.api import Array, NotApplicable
from bench.auditing.kinds.torch_module import forward
from bench.auditing.live.audit import LiveAudit
from bench.auditing.live.classifier import LiveClassifier
from bench.auditing.trainers import ReferenceTrainer
from bench.protocol.split import Split
from bench.protocol.subject import Subject

_BATCH = 64
_LEARNING_RATE = 1e-3
_MOST_EPOCHS = 60
_MOST_OPERATIONS_IN_A_PASS = 5e10


class FreshWeights(ReferenceTrainer):
    """How the module was trained is unknown. Its loss on the members says only how long to go on."""

    description = "copies of the module with fresh weights"
    # Such copies have passed the check, and yet found half of the members that true references found.
    known_problem = "how the module was trained had to be guessed, so the attacks can miss many members"

    def __init__(self, audit: LiveAudit) -> None:
        self.device = audit.device
        self._audit = audit
        self._audited = cast(LiveClassifier, audit.subject)
        members = audit.split.records.samples(audit.split.train)
        self._member_loss = float(np.logaddexp(0, -audit.subject.signal(members)).mean())

    def train(self, split: Split, seed: int) -> Subject:
        """The caller has seeded the global generators, which this draws from."""
        module = copy.deepcopy(self._audit.model.model).eval()
        with FlopCounterMode(display=False) as counter:
            forward(module, split.records.given_rows(split.train[:1]), self._audit.model.conventions)
        if counter.get_total_flops() * len(split.train) > _MOST_OPERATIONS_IN_A_PASS:
            raise NotApplicable("the module is too large to train again unasked")
        _reset(module)
        has_a_column = split.records.y[split.train] < len(self._audited.classes.columns)
        with torch.enable_grad():
            self._train_until_it_fits_as_well(module, split.train[has_a_column])
        return self._audit.as_reference(module, split.train)

    def _train_until_it_fits_as_well(self, module: Any, rows: Array) -> None:
        optimizer = torch.optim.Adam(module.parameters(), _LEARNING_RATE)
        batches = -(-len(rows) // _BATCH)
        for _ in range(_MOST_EPOCHS):
            module.train()
            for batch in np.array_split(np.random.permutation(rows), batches):
                optimizer.zero_grad()
                self._loss(module, batch).backward()
                optimizer.step()
            module.eval()
            with torch.no_grad():
                losses = [float(self._loss(module, batch)) for batch in np.array_split(rows, batches)]
            if np.mean(losses) <= self._member_loss:
                return

    def _loss(self, module: Any, batch: Array) -> torch.Tensor:
        records = self._audited.records
        output = forward(module, records.given_rows(batch), self._audit.model.conventions).float()
        if self._audited.reader.kind == "probabilities":
            probs = torch.cat([1 - output, output], dim=1) if output.shape[1] == 1 else output
            logits = probs.clamp(min=1e-30).log()
        else:
            logits = torch.cat([0 * output, output], dim=1) if output.shape[1] == 1 else output
        return functional.cross_entropy(logits, torch.as_tensor(records.y[batch], device=output.device))


def _reset(module: Any) -> None:
    for layer in module.modules():
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()
        elif list(layer.parameters(recurse=False)):
            raise NotApplicable(f"its {type(layer).__name__} would keep weights that have seen the members")
    module.requires_grad_(True)
