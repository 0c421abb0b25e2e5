import pytest
from simulated import cohort_table, read

import decursus as dc


@pytest.fixture(scope="session")
def table():
    return cohort_table(0, subjects=300)


@pytest.fixture(scope="session")
def model(table):
    return dc.fit(read(table), preset="dcm", sources=1, rescale=False)
