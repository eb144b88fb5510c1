"""The command line: argument parsing and printing only.

Commands import the library lazily, so that `--help` does not load it.
"""

import atexit
import gc

import typer

import reidkit
from reidkit.cli import deployment, gallery, research

app = typer.Typer(
    help="Match people across cameras from a few hundred labelled pairs, on a CPU.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    research.demo,
    research.evaluate,
    research.reproduce,
    deployment.extract,
    deployment.train,
    gallery.index,
    gallery.search,
    gallery.link,
    gallery.remove,
    gallery.reindex,
    deployment.info,
):
    app.command()(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"reidkit {reidkit.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    # Imports allocate millions of long-lived objects. At the default threshold, garbage collection
    # takes a third of the run time of `reidkit search`.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="reidkit")
