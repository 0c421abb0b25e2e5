"""Libraries that only some users install."""

from importlib import import_module
from types import ModuleType

from decursus.base.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise  # the library is there but broken, which our remedy would not mend
        raise InputError(
            f"This needs {package}, which is not installed. "
            f'Add it to your decursus with: python -m pip install "decursus[{extra}]"'
        ) from None
