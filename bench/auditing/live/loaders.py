"""A torch `Dataset` or `DataLoader` as a side (x, y). This imports torch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import data

from bench.api import Array, InputError
from bench.records.containers import LazyRows

_LABEL_KEYS = ("label", "labels", "target", "y")
_ITEMS_FETCHED_TWICE = 16


def as_side(source: Any, name: str) -> tuple[Any, Any]:
    """In the dataset's own order, whatever a loader's shuffling, so that `ids` and `groups` match."""
    is_loader = isinstance(source, data.DataLoader)
    dataset = source.dataset if is_loader else source
    if isinstance(dataset, data.IterableDataset):
        return _from_batches(source if is_loader else data.DataLoader(dataset, 256), name)
    indices = _indices_of(source) if is_loader else list(range(len(dataset)))
    if not indices:
        raise InputError(f"{name} is empty; an audit needs both sides")
    if is_loader and source.collate_fn is not data.default_collate:

        def batches(wanted: Sequence[int]) -> Iterable[Any]:
            size = source.batch_size or 1
            return data.DataLoader(dataset, size, sampler=wanted, collate_fn=source.collate_fn)

        some = indices[:_ITEMS_FETCHED_TWICE]
        _check_repeats(*(_from_batches(batches(some), name)[0] for _ in range(2)), name=name)
        return _from_batches(batches(indices), name)
    return _from_items(dataset, indices, name)


def _indices_of(loader: Any) -> list[int]:
    """A sampler may be what divides one dataset into the two sides."""
    sampler = getattr(loader.batch_sampler, "sampler", loader.batch_sampler) or loader.sampler
    if isinstance(sampler, data.WeightedRandomSampler):
        return np.flatnonzero(np.asarray(sampler.weights)).tolist()
    if isinstance(sampler, data.RandomSampler | data.DistributedSampler):
        return list(range(len(loader.dataset)))
    drawn = sampler.indices if isinstance(sampler, data.SubsetRandomSampler) else sampler
    return list(dict.fromkeys(int(index) for each in drawn for index in np.ravel(each)))


def _from_items(dataset: Any, indices: list[int], name: str) -> tuple[Any, Any]:
    def fetch(positions: Array) -> Any:
        return _collated([_pair(dataset[indices[position]], name)[0] for position in positions], name)

    some = np.arange(min(len(indices), _ITEMS_FETCHED_TWICE))
    first = fetch(some)
    _check_repeats(first, fetch(some), name=name)
    y = _collated([_pair(dataset[index], name)[1] for index in indices], name)
    if isinstance(first, torch.Tensor) and first.ndim > 2:
        return LazyRows((len(indices), *first.shape[1:]), fetch), y
    return fetch(np.arange(len(indices))), y


def _from_batches(batches: Iterable[Any], name: str) -> tuple[Any, Any]:
    pairs = [_pair(batch, name) for batch in batches]
    if not pairs:
        raise InputError(f"{name} is empty; an audit needs both sides")
    x, y = (_concatenated(parts, name) for parts in zip(*pairs, strict=True))
    return x, y


def _pair(item: Any, name: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping) and len(item) == 2:
        for key in _LABEL_KEYS:
            if key in item:
                return next(value for other, value in item.items() if other != key), item[key]
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[0], item[1]
    raise InputError(
        f"each item of {name} must be a pair (x, y), or a dict of one input and its label. For a model of "
        "text, give the texts themselves and pass tokenizer="
    )


def _collated(values: list[Any], name: str) -> Any:
    if not isinstance(values[0], torch.Tensor | np.ndarray | np.number | int | float):
        return values
    tensors = [
        value if isinstance(value, torch.Tensor) else torch.tensor(np.asarray(value)) for value in values
    ]
    return _concatenated([tensor[None] for tensor in tensors], name)


def _concatenated(parts: Sequence[Any], name: str) -> Any:
    if not isinstance(parts[0], torch.Tensor):
        return [value for part in parts for value in part]
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError(f"the rows of {name} differ in shape; resize or pad them all to one")
    return torch.cat(list(parts))


def _check_repeats(first: Any, second: Any, *, name: str) -> None:
    """Random changes to the members alone would hide their leak."""
    is_tensor = isinstance(first, torch.Tensor)
    if not (torch.equal(first.nan_to_num(), second.nan_to_num()) if is_tensor else first == second):
        raise InputError(
            f"{name} gives another row each time, as with random augmentation. Give both sides the "
            "transforms that you use for evaluation"
        )
