"""Finding the plugin's line behind an exception."""

import traceback
from pathlib import Path

from bench.api import Plugin


def blamed_line(error: BaseException) -> tuple[Path, int]:
    """The deepest line in the module of a plugin that was running; failing that, the deepest of all."""
    frames = list(traceback.walk_tb(error.__traceback__))
    running = (frame.f_locals.get("self") for frame, _ in frames)
    modules = {type(each).__module__ for each in running if isinstance(each, Plugin)}
    own = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") in modules]
    frame, line = (own or frames)[-1]
    return Path(frame.f_code.co_filename), line
