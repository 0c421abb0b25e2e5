import pytest
from simulated import read


@pytest.fixture(scope="session")
def cohort(table):
    return read(table)
