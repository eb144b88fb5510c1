"""Access to OpenVINO that sends no telemetry and survives a fork."""

import ctypes
import os
import sys
import threading
from functools import cache
from typing import Any

from reidkit._utils.optional import require_extra

_TELEMETRY_MODULE = "openvino_telemetry"

_lock = threading.Lock()
_core: Any = None
_is_core_inherited = False


@cache
def import_openvino() -> Any:
    """Import OpenVINO, which sends a usage event unless its telemetry package fails to import."""
    require_extra("network", "openvino")
    with _lock:
        modules: dict[str, Any] = sys.modules
        was_present, previous = _TELEMETRY_MODULE in modules, modules.get(_TELEMETRY_MODULE)
        modules[_TELEMETRY_MODULE] = None  # makes its import raise ImportError
        try:
            import openvino
        finally:
            if was_present:
                modules[_TELEMETRY_MODULE] = previous
            else:
                del modules[_TELEMETRY_MODULE]
    return openvino


def get_core() -> Any:
    global _core
    openvino = import_openvino()
    with _lock:
        if _core is None:
            _core = openvino.Core()
        return _core


def can_use_thread_pool() -> bool:
    """Return False in a forked child, where OpenVINO would wait for its parent's threads."""
    return not _is_core_inherited


def _reset_after_fork() -> None:
    global _lock, _is_core_inherited
    _lock = threading.Lock()
    if _core is not None:
        _is_core_inherited = True
        # Leak the core: its destructor joins threads that do not exist in this process.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_core))


os.register_at_fork(after_in_child=_reset_after_fork)


def summarize_error(error: Exception) -> str:
    """Return the message of an OpenVINO exception on one line, without its C++ call stack."""
    lines = (line.strip() for line in str(error).splitlines())
    return " ".join(line for line in lines if line and not line.startswith("Exception from"))[:300]
