import pytest
from imaging.known import plane_study


@pytest.fixture
def table(tmp_path):
    """The list of a small study's warps, which a test may change."""
    return plane_study(tmp_path / "warps", subjects=4)[0]
