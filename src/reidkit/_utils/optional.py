"""The error for a missing optional dependency."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ImportError(
                f'this needs {module}, which comes with the extra "reidkit[{extra}]": '
                f'run pip install ".[{extra}]" in the reidkit checkout'
            )
