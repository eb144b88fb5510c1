"""Progress and notices. The library is silent unless the caller is inside `show_progress`."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_display: ContextVar["Progress | None"] = ContextVar("progress_display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars and notices on standard error for the work inside this block.

    If standard error is not a terminal, a line of text every 10 seconds replaces each bar.

    Examples
    --------
    >>> with show_progress():
    ...     pass
    """
    if _display.get() is not None:
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    display = Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def log_notice(message: str) -> None:
    """Log an automatic decision at level INFO, and print it inside `show_progress`."""
    logging.getLogger("reidkit").info(message)
    if display := _display.get():
        display.console.print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def report_progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a thread-safe function that advances a progress bar by a number of steps."""
    display = _display.get()
    if display is None:
        yield lambda _: None
        return
    task = display.add_task(description, total=total)
    state = display.tasks[-1]
    logged_at = 0.0

    def advance(steps: int) -> None:
        nonlocal logged_at
        display.advance(task, steps)
        # Without a terminal, log a line periodically instead of drawing a bar.
        if display.disable and (state.elapsed or 0) > logged_at + 10:
            logged_at = state.elapsed or 0
            log_notice(f"{description}: {state.completed:.0f} of {total}")

    try:
        yield advance
    finally:
        display.remove_task(task)


def iter_with_progress(items: Sequence[Item], description: str) -> Iterable[Item]:
    with report_progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
