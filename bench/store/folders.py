"""Where data and finished work are kept, unless an option says otherwise."""

import os
from pathlib import Path

import platformdirs


def cache_folder(given: Path | None) -> Path:
    chosen = given or os.environ.get("BENCH_CACHE_DIR") or platformdirs.user_cache_path("memberbench")
    return Path(chosen).expanduser().absolute()


def data_folder(given: Path | None) -> Path:
    chosen = given or os.environ.get("BENCH_DATA_DIR") or platformdirs.user_data_path("memberbench")
    return Path(chosen).expanduser()
