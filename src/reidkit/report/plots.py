"""Matplotlib plots. Each function creates a pyplot figure if `ax` is None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from reidkit.datasets.images import load_images

_IMAGE_SIZE = (128, 56)  # (height, width) in pixels
_IMAGE_SPACING = 8


def _get_or_create_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plot_curves(
    curves: Mapping[str, tuple[Any, Any]], xlabel: str, ylabel: str, *, ax: Axes | None = None
) -> Axes:
    """Plot one line per label, with a legend if there are several.

    Parameters
    ----------
    curves : mapping of str to (x, y)
        The coordinates of each line, as two array-likes of shape (n_points,).
    xlabel : str
        Label of the x axis.
    ylabel : str
        Label of the y axis.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that contain the plot.
    """
    ax = _get_or_create_axes(ax)
    lines = [
        ax.plot(x, y, marker="o" if len(x) < 15 else None, markersize=4)[0]
        for x, y in curves.values()
    ]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.3)
    if len(curves) > 1:
        for text in ax.legend(lines, list(curves), fontsize="small", loc="lower right").get_texts():
            text.set_parse_math(False)
    return ax


def plot_cmc(scores: Any, *, max_rank: int = 30, ax: Axes | None = None) -> Axes:
    """Plot cumulative matching characteristic (CMC) curves, in percent.

    Parameters
    ----------
    scores : Scores, Trials, array-like of shape (n_ranks,), or a mapping of str to these
        One curve, or several keyed by legend label. An array holds fractions, starting at rank 1.
    max_rank : int, default=30
        The highest rank to plot.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that contain the plot.
    """
    curves = {}
    for label, entry in (scores if isinstance(scores, Mapping) else {"": scores}).items():
        cmc = 100 * np.asarray(getattr(entry, "cmc", entry))[:max_rank]
        curves[label] = np.arange(1, len(cmc) + 1), cmc
    ax = plot_curves(curves, "Rank", "Matched (%)", ax=ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_matches(
    query: Any,
    matches: Sequence[Any],
    distances: ArrayLike | None = None,
    correct: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a query image followed by its ranked matches.

    Parameters
    ----------
    query : ndarray of shape (height, width, 3), PIL image or path
        The query image.
    matches : sequence of length n_matches
        The gallery images in rank order, as arrays, PIL images or paths.
    distances : array-like of shape (n_matches,), default=None
        The distance to print below each match. None prints the ranks.
    correct : array-like of bool of shape (n_matches,), default=None
        Mask of the true matches, which are outlined in green.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. None creates a pyplot figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that contain the plot.
    """
    ax, (height, width) = _get_or_create_axes(ax), _IMAGE_SIZE
    pixels = load_images([query, *matches], slice(0, len(matches) + 1), _IMAGE_SIZE)
    left_edges = np.arange(len(pixels)) * (width + _IMAGE_SPACING) + 2 * _IMAGE_SPACING * (
        np.arange(len(pixels)) > 0
    )
    for image, left in zip(pixels, left_edges, strict=True):
        ax.imshow(image, extent=(left, left + width, height, 0))
    for left in left_edges[1:][np.asarray(correct, bool)] if correct is not None else ():
        ax.add_patch(Rectangle((left, 0), width, height, fill=False, color="green", linewidth=3))
    captions = np.arange(1, len(pixels)) if distances is None else np.ravel(distances)
    ax.set_xticks(
        left_edges + width / 2, ["query", *map("{:.3g}".format, captions)], fontsize="small"
    )
    ax.set(xlim=(-2, left_edges[-1] + width + 2), ylim=(height + 2, -2), yticks=[], frame_on=False)
    return ax
