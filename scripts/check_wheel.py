"""Load every module, plugin and shipped suite from the copy installed in the given folder."""

import importlib
import pkgutil
import sys
from pathlib import Path

import bench
from bench.registry import Registry
from bench.suite import load_suite, shipped_suites


def main(site: Path) -> None:
    registry = Registry.discover()
    assert not registry.problems, registry.problems
    plugins = [registry.load(kind, name) for kind, names in registry.offers.items() for name in names]
    for module in pkgutil.walk_packages(bench.__path__, "bench."):
        importlib.import_module(module.name)
    for name, module in sys.modules.items():
        if name.partition(".")[0] == "bench":
            assert Path(module.__file__).is_relative_to(site), f"{name} is not in the wheel"
    suites = [load_suite(name, registry) for name in shipped_suites()]
    rows = suites[0].experiments[0].dataset.plugin.load(site).train
    print(f"The wheel has {len(plugins)} plugins, {len(suites)} suites and {len(rows)} embedded images.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
