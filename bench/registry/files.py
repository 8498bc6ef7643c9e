"""Importing a plugin from a single file."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType

PREFIX = "bench_file_"


def import_file(file: Path) -> ModuleType:
    """Under a name made from its text, so that an edit is a new module even to a running notebook."""
    source = file.read_bytes()
    name = f"{PREFIX}{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))  # for its helpers; last, so that it shadows no library
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
