import numpy as np
import pytest

from bench.api import Samples

_LINES = pytest.StashKey[list]()


@pytest.fixture
def timing(request):
    """False in an ordinary test run, which only checks on small inputs that the benchmarks work."""
    return request.config.getoption("benchmark_enable")


@pytest.fixture
def say(request, timing):
    """Adds a line to the end of the benchmarks' output."""
    lines = request.config.stash.setdefault(_LINES, [])
    return lambda line: timing and lines.append(line)


def pytest_terminal_summary(terminalreporter, config):
    for line in config.stash.get(_LINES, []):
        terminalreporter.write_line(line)


@pytest.fixture(scope="session")
def cifar_shaped(fashion):
    """The embedded images at CIFAR's size, so that they cost what CIFAR does and need no download."""
    return Samples(np.pad(fashion.x, ((0, 0), (2, 2), (2, 2), (0, 0))).repeat(3, axis=3), fashion.y)
