import os
from tempfile import TemporaryDirectory

import pytest
from simulated import cohort_table, read

import decursus as dc


def pytest_configure(config):
    """Workers and commands share what any of them has compiled, for the length of the run."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


@pytest.fixture(scope="session")
def table():
    return cohort_table(0, subjects=300)


@pytest.fixture(scope="session")
def model(table):
    return dc.fit(read(table), preset="dcm", sources=1, rescale=False)
