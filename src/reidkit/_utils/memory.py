"""Checks of a job's memory requirement, made before it starts."""

from pathlib import Path

import psutil


def available_bytes() -> int:
    """Return the system's available memory, or the container's limit if that is lower."""
    free = psutil.virtual_memory().available
    try:
        return min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # no container, or no limit
        return free


def require_memory(required_bytes: float, job: str, remedy: str) -> None:
    if required_bytes > (free := available_bytes()):
        sizes = f"{required_bytes / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free"
        raise MemoryError(f"{job} needs {sizes}; {remedy}")
