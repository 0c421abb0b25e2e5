"""Long work as tasks for any executor, each done once.

A task's result is a folder named by the hash of its function and arguments, and it appears in
one rename. So an interrupted run resumes by running again, and other inputs or settings find
nothing to mix in. Arguments hold the digests of input files, or the results of earlier tasks.

A network file system may show another machine's files late. So a result lists its own contents,
and a reader waits for each of them. It never goes by what the folder seems to hold.
"""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import ArrayLike

from decursus.base.devices import share_gpu
from decursus.base.errors import InputError
from decursus.base.extras import require
from decursus.base.progress import progress
from decursus.imaging.io.nifti import write_image
from decursus.imaging.runtime.keys import key_of

# A task returns arrays under plain names, and images, text or bytes under file names.
type Outputs = Mapping[str, ArrayLike | nib.Nifti1Image | bytes]
type Task = Callable[..., Outputs]
type Arrays = Mapping[str, np.ndarray]
MOST_THREADS = 8  # by default, since each holds a scan or a chunk in memory
PATIENCE = 90  # seconds. By default, NFS trusts what it knows of a folder for up to 60
_CONTENTS = "contents"


def open_array(path: Path) -> np.ndarray:
    """Map a .npy file."""
    return np.asarray(np.load(_arrived(path), mmap_mode="r"))


def _arrived(path: Path) -> Path:
    """A file that a finished task wrote, once this machine sees it."""
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        if time.monotonic() > deadline:
            raise InputError(
                f"{path} was written, but cannot be seen. Write to a folder that all workers "
                "share. If the file was deleted, delete its folder too, and run the step again."
            )
        for folder in path.parents[1], path.parent:
            with suppress(OSError):
                next(folder.iterdir(), None)  # a listing makes NFS ask its server again
        time.sleep(0.1)
    return path


@dataclass(frozen=True)
class Saved(Mapping[str, np.ndarray]):
    """What a task returned. Arrays are read only as far as they are used."""

    folder: Path

    def __getitem__(self, name: str) -> np.ndarray:
        return open_array(self.folder / f"{name}.npy")

    def __contains__(self, name: object) -> bool:
        return f"{name}.npy" in self._names()

    def __iter__(self) -> Iterator[str]:
        return (name.removesuffix(".npy") for name in self._names() if name.endswith(".npy"))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def files(self) -> list[Path]:
        return [_arrived(self.folder / name) for name in self._names() if not name.endswith(".npy")]

    def _names(self) -> list[str]:
        return json.loads(_arrived(self.folder / _CONTENTS).read_bytes())


@dataclass(frozen=True)
class Workspace:
    """A folder that all workers share, and the executor that they serve."""

    folder: Path
    executor: Executor

    def run(self, description: str, task: Task, calls: Iterable[tuple]) -> list[Saved]:
        """The result of `task(*call)` for each call, computed unless it is there."""
        # `_CONTENTS` is in the key, so that a result which has no such list is never taken up.
        keyed = [(self.folder / key_of(_CONTENTS, task.__name__, *call), call) for call in calls]
        todo = {folder: call for folder, call in keyed if not folder.exists()}
        self.map(description, _perform, [(task, call, folder) for folder, call in todo.items()])
        return [Saved(folder) for folder, _ in keyed]

    def map[T](
        self, description: str, function: Callable[..., T], calls: Iterable[tuple]
    ) -> list[T]:
        """Small results, which are not kept. The first failure stops the rest."""
        futures = [self.executor.submit(function, *call) for call in calls]
        try:
            with progress(description, len(futures)) as advance:
                for future in as_completed(futures):
                    future.result()
                    advance()
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


@contextmanager
def open_executor(scheduler: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """Threads of this process, which share JAX's device, or the workers of a Dask scheduler."""
    if scheduler is None:
        cores = min(os.process_cpu_count() or 1, MOST_THREADS)
        with ThreadPoolExecutor(workers or cores) as threads:
            yield threads
        return
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Give its address, as in "
            "tcp://HOST:8786."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def own_or(executor: Executor | None) -> AbstractContextManager[Executor]:
    """The caller's executor, which stays open, or else threads of this process."""
    return open_executor() if executor is None else nullcontext(executor)


def _perform(task: Task, call: tuple, folder: Path) -> None:
    if not folder.parent.is_dir():
        raise InputError(f"A worker cannot see {folder.parent}. Write to a folder that all share.")
    share_gpu()
    results = task(*call)
    unfinished = folder.with_name(f"{folder.name}-{os.urandom(6).hex()}")
    unfinished.mkdir()
    names = []
    try:
        for name, result in results.items():
            if isinstance(result, nib.Nifti1Image):
                write_image(result, unfinished / name)
            elif isinstance(result, str):
                (unfinished / name).write_text(result, encoding="utf-8")
            elif isinstance(result, bytes):
                (unfinished / name).write_bytes(result)
            else:
                name += ".npy"
                np.save(unfinished / name, result, allow_pickle=False)
            names.append(name)
        (unfinished / _CONTENTS).write_text(json.dumps(names))
        unfinished.rename(folder)
    except OSError as error:
        # A worker that was given up for dead may have got there first.
        if error.errno not in {errno.EEXIST, errno.ENOTEMPTY} and not folder.exists():
            raise
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
