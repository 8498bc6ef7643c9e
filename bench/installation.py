"""Which of MemberBench's two distributions is installed. The light one has the same code, and no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

WHOLE = "memberbench"
LIGHT = "memberbench-light"
DISTRIBUTIONS = (WHOLE, LIGHT)
_MODULES_OF_THE_WHOLE = {"torch", "torchvision", "timm", "opacus", "huggingface_hub", "imagehash"}


def has_torch() -> bool:
    return find_spec("torch") is not None


@contextmanager
def saying_what_to_install(what: str) -> Iterator[None]:
    """Turns the import of a library that the light distribution leaves out into an `InputError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _MODULES_OF_THE_WHOLE:
            raise
        from bench.api import InputError  # NumPy is slow to import, and `import bench` needs none

        raise InputError(
            f"{what} needs {error.name}, which {LIGHT} leaves out. Install the whole of MemberBench in its "
            f"place: pip uninstall {LIGHT}, and then pip install the wheel of {WHOLE}, or . in a checkout"
        ) from error
