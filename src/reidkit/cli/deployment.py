"""Commands that extract features, train models and describe files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import reidkit as rk
from reidkit.cli import options
from reidkit.cli.context import command_context, load_input_dataset
from reidkit.cli.output import print_summary


def extract(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.npz", help="The output file.")],
    features: options.Features = None,
    layout: options.Layout = None,
    encoding: options.Encoding = None,
    unlabelled: options.Unlabelled = False,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Extract a data set's descriptors to a file. Rerun to resume after an interruption."""
    with command_context(output, force=force, jobs=jobs, scheduler=scheduler):
        dataset, skipped = load_input_dataset(data, layout, skip_bad, unlabelled, encoding=encoding)
        extracted = rk.extract_features(dataset, features, output, overwrite=force)
    print_summary({"output": str(output), **extracted.summary(), **skipped}, as_json)


def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The output file.")],
    features: options.Features = None,
    method: options.Method = "auto",
    seed: options.Seed = 0,
    layout: options.Layout = None,
    encoding: options.Encoding = None,
    unlabelled: options.Unlabelled = False,
    skip_bad: options.SkipBad = False,
    force: options.Force = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Train a model on the identities of a data set, or else on its tracks or cameras."""
    from reidkit.inspection import describe_model

    with command_context(output, force=force, jobs=jobs, scheduler=scheduler):
        dataset, skipped = load_input_dataset(data, layout, skip_bad, unlabelled, encoding=encoding)
        model = rk.train(dataset, rk.ReIdentifier(features or "auto", method, random_state=seed))
        rk.save(model, output, overwrite=force)
    summary = {"output": str(output), **dataset.summary(), **describe_model(model)}
    print_summary(summary | skipped, as_json)


def info(
    path: Annotated[Path, Argument(help="A data set, a model or a gallery.")],
    layout: options.Layout = None,
    encoding: options.Encoding = None,
    unlabelled: options.Unlabelled = False,
    as_json: options.Json = False,
) -> None:
    """Print a summary of a data set, a model or a gallery."""
    with command_context():
        summary = rk.describe(
            path, layout="unlabelled" if unlabelled else layout, encoding=encoding
        )
    print_summary(summary, as_json)
