"""Plots, and self-contained HTML pages."""

from reidkit.report.links import write_link_manifest, write_links
from reidkit.report.pages import write_evaluation, write_reproduction, write_search
from reidkit.report.plots import plot_cmc, plot_curves, plot_matches

__all__ = [
    "plot_cmc",
    "plot_curves",
    "plot_matches",
    "write_evaluation",
    "write_link_manifest",
    "write_links",
    "write_reproduction",
    "write_search",
]
