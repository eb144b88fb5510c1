"""Numba decorators, with a disk cache that is invalidated when any source dependency changes."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_OPTIONS = {"nogil": True, "error_model": "numpy"}

# For functions that only compiled code calls. They are cached as part of their entry point.
jit_internal: Callable[[Callable[..., Any]], Any] = njit(no_cpython_wrapper=True, **_OPTIONS)


def _iter_imported_names(source: bytes, package: str) -> Iterator[str]:
    """Yield every absolute name that `source` imports and that may be a module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _hash_source_dependencies(module_name: str) -> str:
    """Hash a module and the modules of its top-level package that it imports, transitively."""
    top_level_package = module_name.partition(".")[0]
    digests: dict[str, str] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        module = sys.modules.get(name)
        if name in digests or module is None or module.__file__ is None:
            continue
        source = Path(module.__file__).read_bytes()
        digests[name] = hashlib.sha256(source).hexdigest()
        if module.__file__.endswith(".py"):
            imported_names = _iter_imported_names(source, module.__package__ or "")
            pending += [n for n in imported_names if n.partition(".")[0] == top_level_package]
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


class _DependencyAwareCache(FunctionCache):
    """Numba checks only the entry point's file, but compiles in imported functions and globals."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _hash_source_dependencies(function.__module__)


def jit_entry_point(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk if possible.

    The modules that `function` depends on must be imported before its definition.
    """
    dispatcher = njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no writable cache directory, or no readable source
        dispatcher._cache = _DependencyAwareCache(function)
    return dispatcher
