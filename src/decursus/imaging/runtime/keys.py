"""Keys: the names of stored work, which are the hash of all that it was made from."""

import pickle
from functools import cache
from importlib.metadata import version

from decursus.base.extras import require

# A pickle names each class with its module. Stored keys have these, wherever a class now lives.
_MODULES = {
    "Atlas": "regions",
    "Design": "models",
    "Grid": "grids",
    "Input": "study",
    "Mask": "maps",
    "Nifti": "nifti",
    "Preparation": "study",
    "Recipe": "templates",
    "Saved": "tasks",
    "Store": "store",
}


def key_of(*parts: object) -> str:
    """It changes with the names and fields of the parts' classes, but not with their modules."""
    versions = _versions()

    class Hasher(require("joblib.hashing", "imaging").NumpyHasher):  # type: ignore[misc]
        def save(self, part: object) -> None:
            unseen = id(part) not in self.memo
            if isinstance(part, type) and part.__module__.startswith("decursus.") and unseen:
                module = f"decursus.imaging.{_MODULES.get(part.__name__, '')}"
                self.write(pickle.GLOBAL + f"{module}\n{part.__name__}\n".encode())
                self.memoize(part)
            else:
                super().save(part)

    return Hasher("sha1").hash((versions, parts))


@cache
def _versions() -> tuple[str, ...]:
    require("dipy", "imaging")
    return version("decursus"), version("dipy")
