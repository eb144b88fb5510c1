"""Thread limits, and a parallel map that respects them.

A public function sets the limit from its `n_jobs`; its callees read `get_thread_count`.
"""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def _count_usable_cores() -> int:
    from joblib import cpu_count  # respects CPU affinity and container quotas

    return cpu_count()


def get_thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs` to a thread count. Negative values count back from all cores."""
    if n_jobs is None:
        return _thread_limit.get() or _count_usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}")
    return n_jobs if n_jobs > 0 else max(_count_usable_cores() + 1 + n_jobs, 1)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    token = _thread_limit.set(get_thread_count(n_jobs))
    try:
        yield
    finally:
        _thread_limit.reset(token)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in parallel, dividing the thread limit among the calls. An exception cancels the rest."""
    items = list(items)
    worker_count = min(get_thread_count(), len(items))
    if worker_count <= 1:
        return [function(item) for item in items]
    with limit_threads(get_thread_count() // worker_count):
        context = copy_context()
    pool = ThreadPoolExecutor(worker_count)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    finally:
        pool.shutdown(cancel_futures=True)


class _SerialBlas:
    """Limits BLAS to one thread while any caller is inside, then restores the user's setting.

    The core enters it around each of its BLAS jobs, since it runs tiles on its own threads. Enter
    it also around code that mixes NumPy's products with the core's: idle BLAS threads busy-wait.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_counts: Counter[int] = Counter()  # by thread identifier
        self._original_limits: list[tuple[Any, int]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_after_fork)

    def __enter__(self) -> None:
        with self._lock:
            if not self._entry_counts:
                libraries = _find_blas_libraries()
                self._original_limits = [(each, each.get_num_threads()) for each in libraries]
                for library in libraries:
                    _set_blas_threads(library, 1)
            self._entry_counts[threading.get_ident()] += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            thread_id = threading.get_ident()
            self._entry_counts[thread_id] -= 1
            if self._entry_counts[thread_id] <= 0:
                del self._entry_counts[thread_id]
            self._restore_if_unused()

    def _restore_if_unused(self) -> None:
        while self._original_limits and not self._entry_counts:
            library, thread_count = self._original_limits.pop()
            _set_blas_threads(library, thread_count)

    def _reset_after_fork(self) -> None:
        """Discard the entries of all threads but the forking one, which alone exists in a child."""
        self._lock = threading.Lock()
        for thread_id in self._entry_counts.keys() - {threading.get_ident()}:
            del self._entry_counts[thread_id]
        self._restore_if_unused()


def _set_blas_threads(library: Any, thread_count: int) -> None:
    if library.internal_api != "openblas" or library.threading_layer == "openmp":
        library.set_num_threads(thread_count)
        return
    # From version 3.8, threadpoolctl ignores all threads but one for OpenBLAS's shared pool.
    getter_name = next(name for name in library.check_symbols if hasattr(library.dynlib, name))
    getattr(library.dynlib, getter_name.replace("_get_", "_set_"))(thread_count)


@cache
def _find_blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that threadpoolctl finds it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


serial_blas = _SerialBlas()
