"""The attributes of a packed estimator, read without its classes, so that any scikit-learn can read them."""

import io
import json
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

import numpy as np


@dataclass(frozen=True, eq=False)
class Packed:
    """One object. An attribute that is no number, text, array, container or further object is None."""

    class_name: str
    attributes: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]


def attributes_of(packed: bytes) -> Any:
    """From what `skops.io.dumps` gave."""
    with ZipFile(io.BytesIO(packed)) as archive:

        def read(node: dict[str, Any]) -> Any:
            content: Any = node.get("content")
            match node["__loader__"], content:
                case "JsonNode", str():
                    return json.loads(content)
                case "DictNode", dict():
                    return {name: read(item) for name, item in content.items()}
                case "ListNode" | "TupleNode" | "NdArrayNode", list():
                    return list(map(read, content))
                case "NdArrayNode", None:
                    return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
                case "ObjectNode" | "TreeNode", {"__loader__": "DictNode"}:
                    return Packed(node["__class__"], read(content))
            return None

        return read(json.loads(archive.read("schema.json")))
