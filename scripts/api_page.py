"""Write docs/api.md from the code's own signatures and docstrings."""

import ast
import functools
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.auditing.repair.result import Repair
from bench.auditing.result import Audit
from bench.claims.check import EpsilonCheck
from bench.fitted import Fitted
from bench.report.wording import listed

PAGE = Path(__file__).parents[1] / "docs/api.md"
MODULES = ("bench", "bench.api", "bench.training", "bench.tables", "bench.testing", "bench.metrics")
_RETURNED = {"bench": {"Audit": Audit, "Repair": Repair, "EpsilonCheck": EpsilonCheck, "Fitted": Fitted}}
_WIDTH = 120
_SECTION = re.compile(r"\w+\n-{3,}\n")
_OPENING = """<!-- Written by scripts/api_page.py from the code. -->
# API reference

These names, `bench.fitted.Fitted` and the plugins' classes are public, and keep working in later
releases. Other modules may move. The guides show them in use: [running suites](suites.md#from-python),
[auditing](auditing.md), [using a defense](deploying.md) and [writing plugins](plugins.md).
`bench list NAME` shows a plugin's parameters.
"""


def page() -> str:
    paragraphs = [_OPENING.strip()]
    for module_name in MODULES:
        module = importlib.import_module(module_name)
        public = {name: getattr(module, name) for name in module.__all__} | _RETURNED.get(module_name, {})
        paragraphs += [f"## `{module_name}`", _paragraphs(module.__doc__)[0]]
        for name, value in public.items():
            paragraphs += [f"### `{name}`", *_described(module, name, value)]
    return "\n\n".join(paragraphs) + "\n"


def _described(module: Any, name: str, value: Any) -> list[str]:
    is_ours = getattr(value, "__module__", "").startswith("bench.")
    if not (is_ours and callable(value)):
        return _paragraphs(_constants(Path(module.__file__).parent).get(name), of=name)
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(value))).body
    paragraphs = _paragraphs(ast.get_docstring(node), of=name)
    if inspect.isclass(value):
        return [*paragraphs, *_parts_of_a_class(module, value, node)]
    signature = textwrap.fill(_signature(node), _WIDTH, subsequent_indent="    ")
    return [f"```py\n{signature}\n```", *paragraphs]


def _parts_of_a_class(module: Any, value: type, node: Any) -> Iterator[str]:
    members = dict(_definitions(node))
    items = [_member(code, text) for code, text in members.items() if text]
    if items:
        yield "\n".join(items)
    if undescribed := [f"`{code}`" for code, text in members.items() if not text]:
        yield _wrapped(f"It {'also has' if items else 'has'} {listed(undescribed, len(undescribed))}.")
    for base in value.__bases__:
        if base.__name__ in module.__all__:
            yield f"It extends `{base.__name__}`."


def _member(code: str, docstring: str) -> str:
    """A list item, with its parameters and its result as items under it. Examples are left to the source."""
    paragraphs = docstring.split("\n\n")
    summary = " ".join(" ".join(each.split()) for each in paragraphs if not _SECTION.match(each))
    sections = [_section(each) for each in paragraphs if _SECTION.match(each) and "```" not in each]
    return "\n".join([_item(f"`{code}`: {summary}"), *(textwrap.indent(each, "  ") for each in sections)])


def _section(paragraph: str) -> str:
    """A docstring's parameters or result as a list, or its example as it is."""
    title, _, body = paragraph.split("\n", 2)
    if title == "Examples":
        return body
    lead = "Returns " if title == "Returns" else ""
    entries = re.findall(r"^(\S.*)\n((?:    .*\n?)+)", body, re.MULTILINE)
    return "\n".join(_item(f"{lead}`{name}`: {' '.join(text.split())}") for name, text in entries)


def _item(text: str) -> str:
    return textwrap.fill(f"- {text}", _WIDTH - 2, subsequent_indent="  ", break_on_hyphens=False)


@functools.cache
def _constants(package: Path) -> dict[str, str]:
    trees = (ast.parse(path.read_bytes()) for path in sorted(package.glob("*.py")))
    return {name: text for tree in trees for name, text in _definitions(tree) if text}


def _definitions(node: Any) -> Iterator[tuple[str, str]]:
    """Public functions and attributes. An attribute's docstring is the string that follows it."""
    for each, following in zip(node.body, [*node.body[1:], None], strict=True):
        match each:
            case ast.FunctionDef(name=name):
                is_property = any("property" in ast.unparse(mark) for mark in each.decorator_list)
                code, text = name if is_property else _signature(each), ast.get_docstring(each)
            case ast.AnnAssign(target=ast.Name(id=code)) | ast.Assign(targets=[ast.Name(id=code)]):
                text = getattr(following.value, "value", None) if isinstance(following, ast.Expr) else None
            case _:
                continue
        if not code.startswith(("_", "model_config")):
            yield code, text or ""


def _signature(function: Any) -> str:
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    function.args.args = [each for each in function.args.args if each.arg not in ("self", "cls")]
    return f"{function.name}({ast.unparse(function.args)})"


def _paragraphs(docstring: str | None, of: str = "a module") -> list[str]:
    if not docstring:
        raise SystemExit(f"{of} is public, and has no docstring")
    paragraphs = docstring.split("\n\n")
    return [
        _section(each) if _SECTION.match(each) else _wrapped(" ".join(each.split())) for each in paragraphs
    ]


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
