import pytest

from decursus.base.errors import InputError
from decursus.base.extras import require


def test_an_installed_module_is_returned():
    assert require("os.path", "imaging").basename("a/b") == "b"


def test_a_missing_library_gives_the_command_that_installs_it():
    with pytest.raises(InputError, match=r'absent_library.*pip install "decursus\[imaging\]"'):
        require("absent_library.part", "imaging")
