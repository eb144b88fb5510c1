"""HTML reports. They embed thumbnails, so they are as sensitive as the source images."""

import io
import os
from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reidkit._utils.atomic import write_atomically
from reidkit.datasets.dataset import Dataset
from reidkit.datasets.images import is_path, make_thumbnail
from reidkit.evaluation.papers.reproduction import Reproduction
from reidkit.evaluation.results import QueryResult, RankedImage, Trials
from reidkit.gallery.gallery import Gallery
from reidkit.gallery.results import Match
from reidkit.ranking.scores import REPORTED_RANKS
from reidkit.report.plots import plot_cmc, plot_curves

StrPath = str | os.PathLike[str]
ImageContext = dict[str, Any]

_templates = Environment(
    loader=PackageLoader("reidkit.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_to_file(template_name: str, path: StrPath, overwrite: bool, **context: Any) -> None:
    html = _templates.get_template(template_name).render(ranks=REPORTED_RANKS, **context)
    with write_atomically(Path(path), overwrite) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="replace")


def encode_data_uri(content: bytes | None, media_type: str) -> str | None:
    return f"data:{media_type};base64,{b64encode(content).decode()}" if content else None


def _render_chart(draw: Callable[[Axes], Any]) -> str | None:
    figure = Figure((5.6, 3.8), layout="constrained")
    draw(figure.subplots())
    empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(svg := io.BytesIO(), format="svg", metadata=empty_metadata)
    return encode_data_uri(svg.getvalue(), "image/svg+xml")


def _make_image_context(
    jpeg: bytes | None, name: str, label: Any = None, camera: Any = None, match: Any = None
) -> ImageContext:
    return {
        "thumbnail": encode_data_uri(jpeg, "image/jpeg"),
        "name": name,
        "short_name": Path(name).name,
        "label": label,
        "camera": camera,
        "distance": getattr(match, "distance", None),
        "probability": getattr(match, "probability", None),
        "is_match": getattr(match, "is_match", False),
    }


def _make_ranking_context(data: Dataset, query_result: QueryResult) -> dict[str, Any]:
    def make_context(sample_index: int, match: RankedImage | None = None) -> ImageContext:
        name = f"image {sample_index}" if data.paths is None else str(data.paths[sample_index])
        thumbnail = None
        if data.images is not None:
            thumbnail = make_thumbnail(data.images[sample_index] if data.paths is None else name)
        label = None if data.distractors[sample_index] else data.ids[sample_index]
        camera = None if data.cameras is None else data.cameras[sample_index]
        return _make_image_context(thumbnail, name, label, camera, match)

    ranked_images = [
        (rank, make_context(match.sample_index, match))
        for rank, match in enumerate(query_result.nearest, 1)
    ]
    if query_result.rank > len(ranked_images):
        match = query_result.true_match
        ranked_images.append((query_result.rank, make_context(match.sample_index, match)))
    return {"queries": [make_context(query_result.sample_index)], "matches": ranked_images}


def write_evaluation(
    path: StrPath, data: Dataset, results: dict[str, Trials], *, overwrite: bool = False
) -> None:
    """Write an HTML report with scores, CMC curves and example rankings.

    Parameters
    ----------
    path : str or path-like
        The output file.
    data : Dataset
        The evaluated data set, which provides the thumbnails.
    results : dict of str to Trials
        The results of `run_protocol`, keyed by label. The example rankings come from the first
        trial of the last entry.
    overwrite : bool, default=False
        Whether to replace an existing file at `path`.
    """
    summaries, curves = {}, dict[str, Any]()
    for label, trials in results.items():
        summaries[label], curves[label] = trials.summary(), trials
        if "reranked" in summaries[label]:
            summaries[f"{label}, re-ranked"] = summaries[label]["reranked"]
    first_trial = list(results.values())[-1][0]
    render_to_file(
        "evaluation.html",
        path,
        overwrite,
        data=data.summary(),
        summaries=summaries,
        chart=_render_chart(lambda ax: plot_cmc(curves, ax=ax)),
        trial=first_trial,
        worst_rankings=[
            _make_ranking_context(data, query_result) for query_result in first_trial.worst_queries
        ],
        sampled_rankings=[
            _make_ranking_context(data, query_result)
            for query_result in first_trial.sampled_queries
        ],
    )


def write_search(
    path: StrPath,
    gallery: Gallery,
    queries: Sequence[Any],
    results: list[list[Match]],
    *,
    overwrite: bool = False,
) -> None:
    """Write an HTML report that shows each query with its matches.

    Parameters
    ----------
    path : str or path-like
        The output file.
    gallery : Gallery
        The searched gallery, which provides the thumbnails of the matches.
    queries : sequence of length n_queries
        The queries passed to `gallery.search`. Each is an image, or a list of images of one
        identity.
    results : list of list of Match, of length n_queries
        The return value of `gallery.search`.
    overwrite : bool, default=False
        Whether to replace an existing file at `path`.
    """

    def make_query_context(image: Any, query_number: int) -> ImageContext:
        name = str(image) if is_path(image) else f"query {query_number}"
        return _make_image_context(make_thumbnail(image), name)

    def make_match_context(match: Match) -> ImageContext:
        thumbnail = gallery.thumbnail(match.key)
        return _make_image_context(thumbnail, match.key, match.label, match.camera, match)

    rankings = [
        {
            "queries": [
                make_query_context(image, query_number)
                for image in (query if isinstance(query, list | tuple) else [query])
            ],
            "matches": list(enumerate(map(make_match_context, matches), 1)),
        }
        for query_number, (query, matches) in enumerate(zip(queries, results, strict=True), 1)
    ]
    render_to_file(
        "search.html",
        path,
        overwrite,
        gallery_name=gallery.path.name,
        gallery_size=len(gallery),
        rankings=rankings,
    )


def _plot_table(table: dict[str, Any], ax: Axes) -> None:
    rows, figure = [row for row in table["rows"] if row["ours"]], table["figure"]
    results = {row["label"]: row["ours"] for row in rows}
    if figure == "cmc":
        plot_cmc({label: np.divide(scores["cmc"], 100) for label, scores in results.items()}, ax=ax)
    elif figure == "dimensions":
        curves: Any = {
            label: tuple(zip(*scores["dimensions"], strict=True))
            for label, scores in results.items()
        }
        plot_curves(curves, "Subspace dimension", "Rank-1 (%)", ax=ax)
    elif figure == "times":
        ax.barh(list(results), [1000 * scores["test_seconds"] for scores in results.values()])
        ax.set_xlabel("Milliseconds to embed, rank and score one trial")
    else:
        param_values = [dict(row["run"]["settings"])[figure] for row in rows]
        rank1_values = [scores["rank1"] for scores in results.values()]
        plot_curves({"": (param_values, rank1_values)}, figure, "Rank-1 (%)", ax=ax)


def _deserialize_query_result(fields: list[Any]) -> QueryResult:
    sample_index, rank, nearest, true_match = fields
    ranked_images = [RankedImage(*image_fields) for image_fields in nearest]
    return QueryResult(sample_index, rank, ranked_images, RankedImage(*true_match))


def write_reproduction(
    path: StrPath, reproduction: Reproduction, *, overwrite: bool = False
) -> None:
    """Write an HTML report with the papers' tables and plots, and example rankings.

    Parameters
    ----------
    path : str or path-like
        The output file.
    reproduction : Reproduction
        The return value of `reproduce`.
    overwrite : bool, default=False
        Whether to replace an existing file at `path`.
    """
    tables = [
        {**table, "chart": _render_chart(partial(_plot_table, table))}
        for table in reproduction.tables
    ]
    rankings_by_layout = {}
    for table in tables:
        data = reproduction.datasets[table["dataset"]]
        for row in table["rows"]:
            if row["ours"] and row["ours"]["examples"] and data.layout not in rankings_by_layout:
                query_results = map(_deserialize_query_result, row["ours"]["examples"])
                rankings = [_make_ranking_context(data, result) for result in query_results]
                rankings_by_layout[data.layout] = row["label"], rankings
    render_to_file(
        "reproduction.html", path, overwrite, tables=tables, rankings_by_layout=rankings_by_layout
    )
