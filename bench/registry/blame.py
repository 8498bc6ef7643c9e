"""Finding the plugin's line behind an exception."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.api import InputError, Plugin


def blamed_line(error: BaseException) -> tuple[Path, int]:
    """The file and line to name for an exception.

    That is the traceback's deepest line in the module of a running plugin, or else its deepest line.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    running = (frame.f_locals.get("self") for frame, _ in frames)
    modules = {type(each).__module__ for each in running if isinstance(each, Plugin)}
    own = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") in modules]
    frame, line = (own or frames)[-1]
    return Path(frame.f_code.co_filename), line


def explained(error: BaseException) -> str:
    """An exception in one line, with the file and line to blame."""
    return f"{type(error).__name__}: {error} ({_place(error)})"


def explained_without_message(error: BaseException) -> str:
    """For outputs that others read, since a message may quote a record or a user's path."""
    return f"{type(error).__name__} ({_place(error)})"


def _place(error: BaseException) -> str:
    file, line = blamed_line(error)
    return f"{file.name}:{line}"


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turn an exception into an `InputError` that names `what`.

    This is for a plugin's code that runs before any training, where there is no cell to fail.
    """
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{what} raised {explained(error)}") from error
