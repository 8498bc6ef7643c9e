import numpy as np
import pytest


@pytest.fixture
def timing(request):
    """False in an ordinary test run, which only checks on small inputs that the benchmarks work."""
    return request.config.getoption("benchmark_enable")


@pytest.fixture(scope="session")
def images():
    """Makes distinct 32×32 colour images. A hash's cost does not depend on what they show."""

    def make(count, seed):
        return np.random.default_rng(seed).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)

    return make
