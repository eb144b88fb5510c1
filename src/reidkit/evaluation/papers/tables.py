"""The two papers' experiments, and their published scores, in percent.

MFML: "Multiple Kernel Fisher Discriminant Metric Learning for Person Re-identification".
NLML: "Nonlinear Local Metric Learning for Person Re-identification".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

ScoresByRank = dict[int, float]
ScoresByMethod = Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Run:
    """One evaluation. `settings` holds the learner parameters specified by the paper."""

    features: str
    method: str
    train_size: int | None = None
    settings: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Row:
    label: str
    run: Run | None  # None if the method is not implemented and has only published scores
    published: ScoresByRank = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    """`figure` is "cmc", "dimensions", "times", or the name of the swept parameter."""

    paper: str
    layout: str
    title: str
    rows: list[Row]
    figure: str = "cmc"
    note: str = ""


METHOD_LABELS = {
    "euclidean": "Euclidean", "l1": "L1", "mahalanobis": "Mahalanobis", "klfda": "kLFDA",
    "auto": "reidkit's default",
}  # fmt: skip
_FIVE_RANKS, _FOUR_RANKS, _THREE_RANKS = (1, 5, 10, 15, 20), (1, 5, 10, 20), (1, 10, 20)


def _make_rows(
    features: str,
    ranks: tuple[int, ...],
    published: ScoresByMethod,
    train_size: int | None = None,
    **nlml_params: float,
) -> list[Row]:
    return [
        Row(
            METHOD_LABELS.get(method, method.upper()),
            Run(features, method, train_size, _get_nlml_params(method, nlml_params)),
            dict(zip(ranks, scores, strict=False)),
        )
        for method, scores in published.items()
    ]


def _get_nlml_params(method: str, params: dict[str, float]) -> tuple[tuple[str, float], ...]:
    if not method.startswith("nlml"):
        return ()
    return tuple(sorted((params | ({"n_regions": 0} if method == "nlml1" else {})).items()))


def _make_quoted_rows(ranks: tuple[int, ...], published: ScoresByMethod) -> list[Row]:
    return [
        Row(name, None, dict(zip(ranks, scores, strict=True))) for name, scores in published.items()
    ]


def _make_labeled_row(label: str, features: str, method: str, scores: tuple[float, ...]) -> Row:
    return Row(label, Run(features, method), dict(zip(_THREE_RANKS, scores, strict=False)))


def _make_mfml_tables() -> list[Table]:
    default_row = _make_labeled_row(METHOD_LABELS["auto"], "auto", "auto", ())
    grid_gog = {
        "euclidean": (13.28,),
        "kissme": (21.36, 40.64, 51.20, 57.44, 62.56),
        "lfda": (21.60, 39.60, 51.68, 58.32, 63.28),
        "xqda": (24.80, 46.96, 58.40, 64.00, 68.88),
        "klfda": (23.76, 45.60, 53.44, 59.92, 64.48),
        "mfa": (24.16, 44.08, 55.76, 61.28, 65.12),
        "knfst": (24.88, 43.68, 53.28, 61.04, 65.44),
        "kfda": (24.96, 44.24, 54.80, 61.60, 66.24),
        "np-mfml": (25.76, 48.56, 60.24, 67.20, 70.80),
        "sm-mfml": (25.04, 46.40, 57.76, 63.36, 68.80),
    }
    grid_lomo = {
        "kissme": (11.12, 26.80, 36.32, 43.84, 48.96),
        "lfda": (13.28, 29.20, 36.88, 42.72, 46.88),
        "xqda": (16.56, 33.84, 41.84, 47.68, 52.40),
        "klfda": (14.24, 28.40, 37.52, 43.84, 49.36),
        "mfa": (15.12, 30.80, 40.80, 46.48, 52.40),
        "knfst": (14.88, 29.76, 41.28, 46.56, 50.88),
        "kfda": (14.32, 29.68, 38.88, 43.92, 48.56),
        "np-mfml": (18.32, 36.24, 47.76, 54.40, 59.68),
        "sm-mfml": (18.00, 36.72, 46.32, 53.04, 57.92),
    }
    grid_quoted = {
        "MtMCML": (14.08, 45.84, 59.84),
        "PolyMap": (16.30, 46.00, 57.60),
        "MLAPG": (16.64, 41.20, 52.96),
        "KEPLER": (18.40, 50.24, 61.44),
        "DR-KISS": (20.60, 51.40, 62.60),
        "SSSVM": (22.40, 51.28, 61.20),
        "SCSP": (24.24, 54.08, 65.20),
        "SSDAL (re-ranked)": (22.40, 48.00, 58.40),
        "SSM (re-ranked)": (27.20, 61.12, 70.56),
    }
    prid_rows = [
        *_make_quoted_rows(
            _THREE_RANKS,
            {
                "SCNCD": (41.60, 79.40, 87.80),
                "CSL": (44.40, 82.20, 89.80),
                "TMA": (52.89, 85.78, 93.33),
                "SSSVM": (60.49, 88.58, 93.60),
                "SSM (re-ranked)": (72.98, 96.76, 99.11),
            },
        ),
        _make_labeled_row("LOMO + XQDA", "lomo", "xqda", (59.78, 90.09, 95.29)),
        _make_labeled_row("LOMO + KNFST", "lomo", "knfst", (59.47, 91.96, 96.53)),
        _make_labeled_row("GOG + XQDA", "gog", "xqda", (68.00, 94.36, 97.64)),
        *_make_rows(
            "gog",
            _THREE_RANKS,
            {"np-mfml": (67.38, 94.36, 97.82), "sm-mfml": (67.29, 94.44, 97.78)},
        ),
    ]
    viper_rows = [
        *_make_quoted_rows(
            _THREE_RANKS,
            {
                "MLFL": (29.11, 65.95, 79.87),
                "PolyMap": (36.80, 83.70, 91.70),
                "MKML": (36.97, 80.68, 90.76),
                "MLAPG": (40.73, 82.34, 92.37),
                "SSSVM": (42.66, 84.27, 91.93),
                "PDC": (51.30, 84.20, 91.50),
                "SSM (re-ranked)": (53.70, 91.50, 96.10),
            },
        ),
        _make_labeled_row("LOMO + XQDA", "lomo", "xqda", (40.00, 80.51, 91.08)),
        _make_labeled_row("LOMO + KNFST", "lomo", "knfst", (42.28, 82.94, 92.06)),
        _make_labeled_row("GOG + XQDA", "gog", "xqda", (49.72, 88.67, 94.53)),
        *_make_rows(
            "gog",
            _THREE_RANKS,
            {"kfda": (), "np-mfml": (50.76, 89.72, 95.00), "sm-mfml": (50.47, 89.30, 95.06)},
        ),
    ]
    mfml_scores = {method: grid_gog[method] for method in ("np-mfml", "sm-mfml")}
    timed_methods = dict.fromkeys(
        ["knfst", "mfa", "xqda", "klfda", "kfda", "np-mfml", "sm-mfml"], ()
    )
    times_note = (
        "The paper's seconds, in MATLAB on an i7-6700: KNFST 0.52, MFA 3.99, XQDA 0.33, "
        "kLFDA 4.13, KFDA 0.52, NP-MFML 0.57, SM-MFML 0.56. "
        "reidkit's times exclude the descriptors' Gram matrices, which all trials share."
    )
    make_table = partial(Table, "MFML")
    mfml_rows = _make_rows("gog", _FIVE_RANKS, mfml_scores)
    return [
        make_table(
            "GRID", "Table 1a and Figure 3: GRID with GOG", _make_rows("gog", _FIVE_RANKS, grid_gog)
        ),
        make_table("GRID", "Table 1b: GRID with LOMO", _make_rows("lomo", _FIVE_RANKS, grid_lomo)),
        make_table(
            "GRID",
            "Table 2: GRID",
            [*_make_quoted_rows(_THREE_RANKS, grid_quoted), *mfml_rows, default_row],
        ),
        make_table("GRID", "Figure 4: rank-1 against subspace dimension", mfml_rows, "dimensions"),
        make_table("PRID450S", "Table 3: PRID450S", [*prid_rows, default_row]),
        make_table("VIPeR", "Table 4: VIPeR", [*viper_rows, default_row]),
        make_table(
            "VIPeR",
            "Table 5: test time on VIPeR",
            _make_rows("gog", (), timed_methods),
            "times",
            times_note,
        ),
    ]


def _make_nlml_tables() -> list[Table]:
    baselines = dict.fromkeys(
        ["euclidean", "mahalanobis", "lmnn", "itml", "kissme", "klfda", "xqda"], ()
    )
    # K (n_regions) and beta as published for each data set
    params_by_layout: dict[str, dict[str, float]] = {
        "VIPeR": {"n_regions": 4, "beta": 1.0},
        "GRID": {"n_regions": 3, "beta": 1.5},
        "CUHK01": {"n_regions": 7, "beta": 1.5},
    }

    def make_comparison_table(
        layout: str,
        title: str,
        features: str,
        published: ScoresByMethod,
        quoted: ScoresByMethod,
        train_size: int | None = None,
        note: str = "",
    ) -> Table:
        rows = _make_rows(
            features,
            _FOUR_RANKS,
            {**baselines, **published},
            train_size,
            **params_by_layout[layout],
        )
        return Table(
            "NLML", layout, title, [*_make_quoted_rows(_FOUR_RANKS, quoted), *rows], note=note
        )

    def make_sweep_table(
        layout: str, figure_number: int, param_name: str, symbol: str, values: tuple[float, ...]
    ) -> Table:
        runs = (
            Run(
                "lomo",
                "nlml",
                None,
                _get_nlml_params("nlml", params_by_layout[layout] | {param_name: value}),
            )
            for value in values
        )
        rows = [Row(f"{symbol} = {value}", run) for value, run in zip(values, runs, strict=True)]
        return Table(
            "NLML",
            layout,
            f"Figure {figure_number}: rank-1 against {symbol} on {layout}",
            rows,
            param_name,
        )

    ablation_methods = dict.fromkeys(["nlml1", "nlml2", "nlml"], ())
    return [
        make_comparison_table(
            "VIPeR",
            "Table 1 and Figure 4a: VIPeR, 316 training people",
            "lomo",
            {"xqda": (40.00, 68.13, 80.51, 91.08), "nlml": (42.30, 70.99, 85.23, 94.25)},
            {
                "LADF": (29.88, 61.04, 75.98, 88.10),
                "SalMatch": (30.16, 52.31, 75.31, 86.71),
                "kBiCov": (31.11, 58.33, 70.71, 82.44),
                "PolyMap": (36.80, 70.40, 83.70, 91.70),
            },
        ),
        make_comparison_table(
            "VIPeR",
            "Table 2 and Figure 4b: VIPeR, 100 training people",
            "lomo",
            {"nlml": (20.56, 48.02, 60.88, 74.15)},
            {
                "PCCA": (9.27, 24.89, 37.43, 52.89),
                "RPML": (10.90, 26.70, 37.70, 51.60),
                "LADF": (12.90, 30.30, 42.70, 58.00),
                "PolyMap": (17.40, 41.60, 55.30, 70.80),
            },
            train_size=100,
            note="For NLML's rank-1 the paper's text gives 24.30, and its table 20.56.",
        ),
        make_comparison_table(
            "GRID",
            "Table 3 and Figure 5a: GRID with LOMO",
            "lomo",
            {"xqda": (16.56, 33.84, 41.84, 52.40), "nlml": (24.54, 35.86, 43.53, 55.25)},
            {
                "LCRML": (10.68, 25.76, 35.04, 46.48),
                "MtMCML": (14.08, 34.64, 45.84, 59.84),
                "PolyMap": (16.30, 35.80, 46.00, 57.60),
            },
            note="For NLML's rank-1 the paper's text gives 20.56, and its table 24.54.",
        ),
        make_comparison_table(
            "GRID",
            "Table 3 and Figure 5b: GRID with ELF6",
            "elf6",
            {"l1": (4.40, 11.68, 16.24, 24.80), "xqda": (10.48, 28.08, 38.64, 52.56), "nlml": ()},
            {"PRDC": (9.68, 22.00, 32.96, 44.32), "RankSVM": (10.24, 24.56, 33.28, 43.68)},
            note="This ELF6 is a reconstruction; the original's bins are not published.",
        ),
        make_comparison_table("CUHK01", "Figure 6: CUHK01, multi-shot", "lomo", {"nlml": ()}, {}),
        *(
            make_sweep_table(layout, 7, "n_regions", "K", (1, 2, 3, 4, 6))
            for layout in ("VIPeR", "GRID")
        ),
        *(
            make_sweep_table(layout, 8, "beta", "beta", (0.25, 0.5, 1.0, 1.5, 3.0))
            for layout in ("VIPeR", "GRID")
        ),
        *(
            Table(
                "NLML",
                layout,
                f"Figure 9: ablations on {layout}",
                _make_rows("lomo", (), ablation_methods, None, **params),
                note="NLML1 has no local networks, and NLML2 has linear ones.",
            )
            for layout, params in params_by_layout.items()
        ),
    ]


def get_tables(layout: str) -> list[Table]:
    """Return the papers' tables for `layout`, or a table of the main methods if there is none."""
    tables = [
        table for table in _make_mfml_tables() + _make_nlml_tables() if table.layout == layout
    ]
    rows = [
        *_make_rows("gog", (), dict.fromkeys(["euclidean", "kfda", "np-mfml", "sm-mfml"], ())),
        _make_labeled_row(METHOD_LABELS["auto"], "auto", "auto", ()),
    ]
    return tables or [Table("MFML", layout, f"Not in the papers: {layout}, with GOG", rows)]
