"""Which of MemberBench's two distributions is installed. The light one has the same code, and no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

WHOLE = "memberbench"
LIGHT = "memberbench-light"
DISTRIBUTIONS = (WHOLE, LIGHT)
_MODULES_OF_THE_WHOLE = {
    "torch",
    "torchvision",
    "timm",
    "opacus",
    "huggingface_hub",
    "imagehash",
    "PIL",
    "pooch",
    "randomgen",
    "skops",
}


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(what: str) -> None:
    if not has_torch():
        raise _needs(what, "torch")


@contextmanager
def saying_what_to_install(what: str) -> Iterator[None]:
    """Turns the import of a library that the light distribution leaves out into an `InputError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _MODULES_OF_THE_WHOLE:
            raise
        raise _needs(what, error.name) from error


def _needs(what: str, module: str) -> Exception:
    from bench.api import InputError  # NumPy is slow to import, and `import bench` needs none

    return InputError(
        f"{what} needs {module}, which {LIGHT} leaves out. Put the whole of MemberBench in its place: "
        f"run pip uninstall {LIGHT}, and then install the wheel of {WHOLE}, or pip install . in a checkout"
    )
