"""Tables, JSON and escaped text on standard output."""

import json
from typing import Any

import typer


def escape_unprintable(text: object) -> str:
    """Escape unprintable characters, so that file names cannot inject terminal control codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


def print_summary(summary: dict[str, Any], as_json: bool, indent: str = "") -> None:
    if as_json:
        print_json(summary)
        return
    for name, value in summary.items():
        heading = indent + escape_unprintable(
            name if indent and "/" in name else name.replace("_", " ")
        )
        if isinstance(value, dict) and value:
            typer.echo(f"{heading}:")
            print_summary(value, False, indent + "  ")
        elif value is not None and value != {}:
            text = f"{value:.4g}" if isinstance(value, float) else escape_unprintable(value)
            typer.echo(f"{heading}: {text}")


def print_table(header: list[str], rows: list[list[Any]], alignments: str) -> None:
    """Print a table without truncating cells. `alignments` has "<" or ">" for each column."""
    cells = [
        [escape_unprintable("-" if cell is None else cell) for cell in row]
        for row in [header, *rows]
    ]
    column_widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            f"{cell:{alignment}{width}}"
            for cell, alignment, width in zip(row, alignments, column_widths, strict=True)
        )
        typer.echo("  ".join(padded).rstrip())
