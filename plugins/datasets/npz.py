import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from bench.api import (
    MAX_DATA_BYTES,
    Array,
    Data,
    Dataset,
    InputError,
    Samples,
    as_inputs,
    as_labels,
    numbered,
)


class Npz(Dataset):
    """Your arrays: `x` and `y`, or `x_train` and `y_train` with optional `x_test` and `y_test`."""

    path: Path
    """The .npz file. MedMNIST's names are read too."""
    layout: Literal["images", "table"] | None = None
    """For N×A×B arrays that could be either. A `table` is flattened, with its numbers as they are."""

    def load(self, data_dir: Path) -> Data:
        return read_npz(self.path, self.layout)


def read_npz(path: Path, layout: str | None = None) -> Data:
    arrays = _in_our_names(_read_arrays(path))

    def part(suffix: str) -> Samples:
        x, y = f"x{suffix}", f"y{suffix}"
        if x not in arrays or y not in arrays:
            raise InputError(f"{path} needs arrays {x} and {y}, but holds: {', '.join(arrays) or 'nothing'}")
        given = arrays[x].reshape(len(arrays[x]), -1) if layout == "table" and arrays[x].size else arrays[x]
        inputs = as_inputs(given, f"{path}: {x}", surely_images=layout == "images")
        return Samples(inputs, as_labels(arrays[y], len(inputs), f"{path}: {y}"))

    if "x" in arrays and "x_train" in arrays:
        raise InputError(f"{path} holds both x and x_train; keep the one to use")
    train = part("_train" if "x_train" in arrays else "")
    if not {"x_test", "y_test"} & arrays.keys():
        return _named(numbered(train), arrays)
    test = part("_test")
    if train.x.shape[1:] != test.x.shape[1:]:
        raise InputError(f"{path}: training rows are {train.x.shape[1:]}, test rows {test.x.shape[1:]}")
    if (train.y.dtype.kind in "SU") != (test.y.dtype.kind in "SU"):
        raise InputError(f"{path}: one part's labels are text and the other's are numbers")
    return _named(numbered(train, test), arrays)


def _in_our_names(arrays: dict[str, Array]) -> dict[str, Array]:
    """MedMNIST's validation part joins its test part, as neither is trained on."""
    if "x" in arrays or "x_train" in arrays:
        return arrays
    for ours, theirs in (("x", "images"), ("y", "labels")):
        for part, sources in (("train", ["train"]), ("test", ["val", "test"])):
            if found := [arrays[name] for source in sources if (name := f"{source}_{theirs}") in arrays]:
                arrays[f"{ours}_{part}"] = np.concatenate(found)
    return arrays


def _named(data: Data, arrays: dict[str, Array]) -> Data:
    """`classes` names the labels 0, 1, 2 and so on. Any other array of that name is not ours to read."""
    listed, labels = arrays.get("classes", np.arange(0)), data.classes or []
    if listed.ndim != 1 or listed.dtype.kind not in "SU" or len(set(listed.tolist())) < len(listed):
        return data
    names = {str(label): name for label, name in enumerate(listed.astype(str).tolist())}
    return replace(data, classes=[names[label] for label in labels]) if names.keys() >= set(labels) else data


def _read_arrays(path: Path) -> dict[str, Array]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not an .npz archive; write one with numpy.savez(path, x=x, y=y)")
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_DATA_BYTES:
                raise OSError(f"unpacked, it is past the limit of {MAX_DATA_BYTES >> 30} GB")
            return {name.lower(): archive[name] for name in archive.files}
    except ValueError as error:
        raise InputError(
            f"{path} holds Python objects or a damaged array. Objects are never unpickled: "
            "save plain arrays, with text labels as y.astype(str)"
        ) from error
    except (OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
