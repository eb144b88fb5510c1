"""Evaluation commands: demo, evaluate and reproduce."""

import json
import shutil
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import reidkit as rk
from reidkit.cli import options
from reidkit.cli.context import command_context, load_input_dataset
from reidkit.cli.output import print_json, print_table

_SCORE_HEADER = ["", "rank-1", "rank-5", "rank-10", "rank-15", "rank-20", "mAP", "mINP"]


def _print_scores(rows: dict[str, dict[str, Any]], metric_names: list[str]) -> None:
    cells = [[label, *(f"{row[name]:.2f}" for name in metric_names)] for label, row in rows.items()]
    print_table(_SCORE_HEADER, cells, "<" + ">" * len(metric_names))


def _link_synthetic_tracks(training_data: "rk.Dataset") -> dict[str, Any]:
    """Link the tracks of people who are not in `training_data`, and score the result."""
    from reidkit.datasets.tracks import select_track_samples
    from reidkit.ranking.linking.scores import compute_pairwise_scores

    model = rk.train(training_data, rk.ReIdentifier(calibrate=False))
    data = rk.make_pedestrians(30, n_shots=3, n_tracks=2, random_state=1)
    assert data.tracks is not None
    identities = model.link_tracks(data.images, data.tracks, data.cameras, data.timestamps)
    indices = select_track_samples(data.tracks, data.cameras, 1)
    scores = compute_pairwise_scores(data.ids[indices], identities[indices])
    return {
        "people": len(data.identities),
        "tracks": len(indices),
        "identities": len(set(identities.tolist())),
        **{name: 100 * value for name, value in scores.items()},
    }


def demo(
    report: options.Report = None, force: options.Force = False, as_json: options.Json = False
) -> None:
    """Compare a learned metric with Euclidean distance, and link tracks, on synthetic data."""
    with command_context(report, force=force):
        data = rk.extract_features(rk.make_pedestrians(300))
        results = {
            label: rk.run_protocol(
                data, rk.ReIdentifier(learner=method), trials=2, probabilities=report is not None
            )
            for label, method in [("plain distance", "euclidean"), ("learned metric", "auto")]
        }
        linking = _link_synthetic_tracks(data[:300])
        if report:
            rk.report.write_evaluation(report, data, results, overwrite=force)
    summaries = {label: trials.summary() for label, trials in results.items()}
    plain, learned = summaries.values()
    if as_json:
        print_json({"synthetic": True, "plain": plain, "learned": learned, "linking": linking})
        return
    typer.echo("300 synthetic pedestrians, rendered for two cameras. None is a real person.")
    typer.echo("Half are used for training; the others are matched across the cameras.\n")
    _print_scores(summaries, list(plain["std"]))
    typer.echo(f"\nLearning gains {learned['rank1'] - plain['rank1']:.1f} points of rank-1.")
    typer.echo(
        "\nLinking joins {tracks} tracks of {people} other people into {identities} identities, "
        "with no threshold.\nOver pairs of tracks, its precision is {precision:.1f}% and its "
        "recall {recall:.1f}%.".format(**linking)
    )


def evaluate(
    data: options.Data,
    features: options.Features = None,
    methods: options.Methods = None,
    splits: Annotated[
        Path | None, Option(metavar="FILE", help="JSON file with each trial's training ids.")
    ] = None,
    trials: options.Trials = None,
    seed: options.Seed = 0,
    train_size: Annotated[
        int | None, Option(min=2, help="Number of training identities.  [default: half]")
    ] = None,
    gallery: Annotated[
        Literal["single", "all"],
        Option(help="One gallery image per test identity, or all other test images."),
    ] = "single",
    supervision: Annotated[
        Literal["identities", "tracks", "none"],
        Option(help="The labels that training sees, beside the cameras."),
    ] = "identities",
    rerank: Annotated[
        Literal["k-reciprocal", "one-to-one"] | None, Option(help="Also report re-ranked scores.")
    ] = None,
    report: options.Report = None,
    layout: options.Layout = None,
    encoding: options.Encoding = None,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Train and test on disjoint identities, and print the scores."""
    start_time, results, seconds = time.perf_counter(), {}, dict[str, float]()
    with command_context(report, force=force, jobs=jobs, scheduler=scheduler):
        dataset, skipped = load_input_dataset(data, layout, skip_bad, encoding=encoding)
        if len(methods := methods or ["auto"]) > 1:  # extract once for all of them
            dataset = rk.extract_features(dataset, features)
        for method in methods:
            results[method] = rk.run_protocol(
                dataset,
                rk.ReIdentifier(features or "auto", method, random_state=seed),
                trials,
                splits=splits,
                train_size=train_size,
                gallery=gallery,
                supervision=supervision,
                rerank=rerank,
                probabilities=report is not None,
                random_state=seed,
            )
            seconds[method] = time.perf_counter() - start_time - sum(seconds.values())
        if report:
            rk.report.write_evaluation(report, dataset, results, overwrite=force)
    summaries = [
        {"method": method, **result.summary(), "seconds": seconds[method]}
        for method, result in results.items()
    ]
    if as_json:
        outputs = [summary | {"data": dataset.summary(), **skipped} for summary in summaries]
        print_json(outputs if len(outputs) > 1 else outputs[0])
    else:
        _print_evaluation(dataset.layout, summaries, rerank)


def _print_evaluation(layout: str, summaries: list[dict[str, Any]], rerank: str | None) -> None:
    trials, is_single = summaries[0]["trials"], len(summaries) == 1
    typer.echo(
        f"{layout}, method {', '.join(summary['method'] for summary in summaries)}: "
        f"{len(trials)} trial{'s' * (len(trials) > 1)} in "
        f"{sum(summary['seconds'] for summary in summaries):.1f} s; "
        f"{trials[0]['queries']} queries against {trials[0]['gallery_size']} in the gallery\n"
    )
    rows: dict[str, Any] = {}
    for summary in summaries:
        prefix = "" if is_single else f"{summary['method']}, "
        rows |= {f"{prefix}mean": summary, f"{prefix}std": summary["std"]}
        if rerank:
            rows[f"{prefix}re-ranked ({rerank})"] = summary["reranked"]
    _print_scores(rows, list(summaries[0]["std"]))
    if unmatched_count := sum(trial["unmatched"] for trial in trials):
        typer.echo(f"\nNot scored: {unmatched_count} queries in total have no cross-camera match.")


def reproduce(
    data: Annotated[
        list[Path], Argument(help="Data sets, such as VIPeR, GRID, PRID450S or CUHK01.")
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            "--report",
            metavar="FILE.html",
            help="The HTML report. A .json file with the same stem is also written.",
        ),
    ] = Path("reproduction.html"),
    splits: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A split file named after its data set, such as viper.json; repeatable. "
            "Defaults to the file in `splits/` in the data set's parent directory.",
        ),
    ] = None,
    paper: Annotated[
        Literal["mfml", "nlml"] | None, Option(help="Run only this paper's experiments.")
    ] = None,
    trials: options.Trials = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Reproduce the papers' tables and figures. Rerun to resume after an interruption."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"--output must end in .html, got {output.name!r}")
    json_path = output.with_suffix(".json")
    cache_directory = output.with_name(f".{output.name}.partial")
    with command_context(output, json_path, force=force, jobs=jobs, scheduler=scheduler):
        papers = [paper] if paper else ["mfml", "nlml"]
        reproduction = rk.reproduce(
            data,
            splits=splits or (),
            papers=papers,
            trials=trials,
            cache=cache_directory,
            random_state=seed,
        )
        rk.report.write_reproduction(output, reproduction, overwrite=force)
        json_path.write_text(json.dumps({"tables": reproduction.tables}))
        shutil.rmtree(cache_directory)
    if as_json:
        print_json({"tables": reproduction.tables})
        return
    for table in reproduction.tables:
        typer.echo(f"{table['paper']}, {table['title']}")
        rows = [
            [
                row["label"],
                f"{scores['rank1']:.2f}",
                f"{scores['std']['rank1']:.2f}",
                row["published"].get(1),
            ]
            for row in table["rows"]
            if (scores := row["ours"])
        ]
        print_table(["", "rank-1", "std", "published"], rows, "<>>>")
        typer.echo()
    typer.echo(f"Wrote {output} and {json_path}")
