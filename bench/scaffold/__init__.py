"""Writing a small plugin package from the templates in this folder."""

import re
from importlib import resources
from pathlib import Path

import jinja2

from bench.api import InputError
from bench.installation import LIGHT, WHOLE, has_torch
from bench.registry import Registry, did_you_mean

_KINDS = ("attack", "defense", "oracle", "model", "dataset")
_NAME = re.compile(r"[a-z][a-z0-9]{0,30}([-_][a-z0-9]{1,30}){0,3}")


def write_package(kind: str, name: str, parent: Path, registry: Registry) -> Path:
    """Write a package with one plugin of this kind and name under `parent`, and return its folder."""
    kind = kind.lower()
    name = name.lower()
    if kind not in _KINDS:
        raise InputError(f"there is no template for {kind!r}. {did_you_mean(kind, _KINDS)}")
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name a package; use a few words of letters and digits, as in my-{kind}"
        )
    if name in registry.names():
        raise InputError(f"an installed plugin is already named {name!r}; choose another name")
    folder = parent / name
    if folder.exists():
        raise InputError(f"{folder} already exists; choose another name, or move it")

    words = re.split("[-_]", name)
    module = "_".join(["memberbench", *words])
    class_name = "".join(map(str.capitalize, [*words, kind]))
    templates = {
        f"{module}.py": f"{kind}.py",
        f"test_{module}.py": "test.py",
        "pyproject.toml": "pyproject.toml",
        "suite.yaml": "suite.yaml",
    }
    environment = jinja2.Environment(keep_trailing_newline=True, trim_blocks=True)
    folder.mkdir()
    for file, template in templates.items():
        source = resources.files(__name__).joinpath(f"{template}.jinja").read_text(encoding="utf-8")
        text = environment.from_string(source).render(
            kind=kind, name=name, module=module, cls=class_name, host=WHOLE if has_torch() else LIGHT
        )
        (folder / file).write_text(text, encoding="utf-8")
    return folder
