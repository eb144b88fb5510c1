"""Setup, error handling and data loading shared by the commands."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

import reidkit as rk
from reidkit.cli.output import escape_unprintable


def _format_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = " ".join(str(error).split("\n")) or type(error).__name__
    if isinstance(error, rk.BadImagesError):
        return f"{message}. --skip-bad excludes unreadable files from a data set"
    return message


@contextmanager
def command_context(
    *output_paths: Path | None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[None]:
    """Validate `output_paths`, then enable progress output, the thread limit and the cluster.

    An input error is printed as one line on stderr, and the command exits with status 1.
    """
    from reidkit._utils.atomic import validate_output_path
    from reidkit._utils.threads import limit_threads

    try:
        with ExitStack() as stack:
            for output_path in filter(None, output_paths):
                validate_output_path(output_path, force)
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module="PIL")  # decoding failures raise exceptions
            stack.enter_context(rk.show_progress())
            stack.enter_context(limit_threads(jobs))
            if scheduler is not None:
                stack.enter_context(rk.use_cluster(scheduler))
            yield
    except (ValueError, OSError, ImportError, MemoryError) as error:
        typer.echo(f"error: {escape_unprintable(_format_error(error))}", err=True)
        raise typer.Exit(1) from None


def load_input_dataset(
    path: Path,
    layout: str | None,
    skip_bad: bool,
    unlabelled: bool = False,
    *,
    encoding: str | None = None,
) -> tuple["rk.Dataset", dict[str, Any]]:
    """Return the data set and the summary fields that list the skipped images.

    With both `layout` and `unlabelled`, the layout gives every field except the ids.
    """
    import numpy as np

    from reidkit._utils.progress import log_notice
    from reidkit.datasets.images import find_invalid_names

    is_tree = path.suffix.lower() == ".zip" or not path.is_file()
    layout = "unlabelled" if unlabelled and not (layout and is_tree) else layout
    data = rk.load_dataset(path, layout=layout, encoding=encoding)
    if unlabelled:
        data = replace(data, ids=np.full(len(data), ""))
    if not skip_bad:
        if data.paths is not None and (problems := find_invalid_names(data.paths.tolist())):
            raise rk.BadImagesError(problems)
        return data, {}
    data, problems = data.without_bad_images()
    for name, reason in problems.items():
        log_notice(escape_unprintable(f"Skipped {name}: {reason}"))
    return data, {"skipped": problems}


def load_input_model(name: str) -> Any:
    """Load a model file, or else the pretrained model of a network's name or file."""
    from reidkit.models.pretrained import is_network_name
    from reidkit.storage.signatures import is_model_file

    is_saved_model = Path(name).is_file() and is_model_file(Path(name))
    return (
        rk.load_pretrained(name) if is_network_name(name) and not is_saved_model else rk.load(name)
    )
