"""Running tasks on a Dask cluster. Matrices are passed as references to shared files."""

import os
import pickle
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reidkit._utils.chunking import iter_row_chunks
from reidkit._utils.memmap import (
    allocate_matrix,
    get_named_memmap,
    release_mapped_pages,
    shared_directory,
)
from reidkit._utils.optional import require_extra
from reidkit._utils.threads import limit_threads, serial_blas

_clients: dict[Path, Any] = {}  # keyed by the value of `shared_directory`


@contextmanager
def use_cluster(client: Any, shared: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Run extraction, trials, Nystrom sums and `top_k` on a Dask cluster, inside this block.

    Parameters
    ----------
    client : distributed.Client or str
        A Dask client, or the address of a scheduler.
    shared : str or path-like, default=None
        A directory for temporary files. Every worker must be able to access it, and the data,
        under the same path. None uses the system's temporary directory, which suits local workers.
    """
    require_extra("dask", "distributed")
    from distributed import Client

    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(Client(client, set_as_default=False, timeout=10))
        directory = Path(tempfile.mkdtemp(prefix="reidkit-", dir=shared)).absolute()
        stack.callback(shutil.rmtree, directory, ignore_errors=True)
        if not client.nthreads():
            raise ConnectionError("the Dask scheduler has no workers")
        if not all(client.run(Path.is_dir, directory).values()):
            setting = "TMPDIR" if shared is None else "`shared`"
            raise FileNotFoundError(
                f"not every worker can access {directory.parent}; "
                f"set {setting} to a shared directory"
            )
        _clients[directory] = client
        stack.callback(_clients.pop, directory)
        stack.callback(shared_directory.reset, shared_directory.set(directory))
        yield


def is_on_cluster() -> bool:
    return shared_directory.get() is not None


@dataclass(frozen=True)
class _MatrixFile:
    path: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str

    def open(self) -> np.ndarray:
        return np.ndarray(
            self.shape, self.dtype, np.memmap(self.path, mode="r"), self.offset, self.strides
        )


def _share_matrix(matrix: np.ndarray) -> _MatrixFile:
    if get_named_memmap(matrix) is None:
        copy = allocate_matrix(matrix.shape[0], matrix.shape[1], matrix.dtype)
        for rows in iter_row_chunks(matrix):
            copy[rows] = matrix[rows]
            release_mapped_pages(copy)
        matrix = copy
    mapped: Any = get_named_memmap(matrix)
    mapped.flush()
    offset = mapped.offset + matrix.ctypes.data - mapped.ctypes.data
    return _MatrixFile(str(mapped.filename), offset, matrix.shape, matrix.strides, matrix.dtype.str)


def _share_function(function: Callable[..., Any], directory: Path) -> Path:
    """Pickle `function` to a file, so that a model in it is not sent with every task."""
    import cloudpickle  # Dask's own serializer for functions

    with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
        cloudpickle.dump(function, file)
    return Path(file.name)


def _run_on_worker(function_path: Path, matrix: _MatrixFile | None, task: Any) -> Any:
    with function_path.open("rb") as file:
        function = pickle.load(file)
    # Dask already runs one task on each of a worker's threads.
    with limit_threads(1), serial_blas:
        return function(task) if matrix is None else function(matrix.open(), task)


def distribute_tasks(
    function: Callable[..., Any], tasks: Iterable[Any], matrix: np.ndarray | None = None
) -> Iterator[Any]:
    """Yield function(task), or function(matrix, task), in order; locally or on the cluster.

    Dask retries the tasks of a failed worker, so they must be idempotent.
    """
    if (directory := shared_directory.get()) is None:
        yield from (function(t) if matrix is None else function(matrix, t) for t in tasks)
        return
    client, pending = _clients[directory], deque[Any]()
    function_path = _share_function(function, directory)
    reference = None if matrix is None else _share_matrix(matrix)
    max_pending = 2 * sum(client.nthreads().values())  # bounds the results that wait on the workers
    try:
        for task in tasks:
            pending.append(
                client.submit(_run_on_worker, function_path, reference, task, pure=False)
            )
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        client.cancel(list(pending))


@dataclass(frozen=True)
class RowWriter:
    """Writes rows of a matrix that is either local or in a shared file."""

    target: Any

    @classmethod
    def to(cls, matrix: np.ndarray) -> "RowWriter":
        return cls(_share_matrix(matrix) if is_on_cluster() and matrix.size else matrix)

    def write(self, start: int, rows: np.ndarray) -> None:
        if isinstance(self.target, np.ndarray):
            self.target[start : start + len(rows)] = rows
            release_mapped_pages(self.target)
            return
        # Avoid a memory map: hosts that share a page of a network file would overwrite each other.
        with Path(self.target.path).open("r+b") as file:
            file.seek(self.target.offset + start * self.target.strides[0])
            file.write(np.ascontiguousarray(rows, self.target.dtype).data)
