"""Commands that build, search, link and edit galleries."""

from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import reidkit as rk
from reidkit.cli import options
from reidkit.cli.context import command_context, load_input_dataset, load_input_model
from reidkit.cli.output import escape_unprintable, print_json, print_summary, print_table

_OPTIONAL_COLUMNS = ("track", "time")
_NUMERIC_COLUMNS = ("rank", "distance", "probability")


def _validate_time(value: str | None) -> str | None:
    from reidkit.datasets.timestamps import as_timestamp

    if value is not None:
        try:
            as_timestamp(value, "the time")
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
    return value


def _make_time_option(help_text: str) -> Any:
    forms = "TIME is ISO 8601, in UTC unless it has an offset, or POSIX seconds."
    return Option(callback=_validate_time, metavar="TIME", help=f"{help_text} {forms}")


def _assign_camera(data: "rk.Dataset", camera: str) -> "rk.Dataset":
    import numpy as np

    if data.tracks is not None and (camera_count := data.summary()["cameras"]) > 1:
        raise ValueError(
            f"--camera would merge the tracks of the {camera_count} cameras in the data; "
            "index each camera separately, or omit it"
        )
    return replace(data, cameras=np.full(len(data), camera))


def index(
    model: options.Model,
    data: options.Data,
    output: Annotated[
        Path, Option("--output", "-o", metavar="GALLERY", help="The gallery to create or extend.")
    ],
    camera: Annotated[
        str | None, Option(metavar="NAME", help="The camera of all the images.")
    ] = None,
    unlabelled: options.Unlabelled = False,
    layout: options.Layout = None,
    encoding: options.Encoding = None,
    skip_bad: options.SkipBad = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Add images to a gallery. Existing entries are updated or skipped, never duplicated."""
    with command_context(jobs=jobs):
        dataset, skipped = load_input_dataset(data, layout, skip_bad, unlabelled, encoding=encoding)
        if camera is not None:
            dataset = _assign_camera(dataset, camera)
        gallery = rk.Gallery.create(output, load_input_model(model), exist_ok=True)
        keys = gallery.add_dataset(dataset)
        summary = {
            "gallery": str(output),
            "added": keys.added_count,
            "updated": keys.updated_count,
            "unchanged": keys.unchanged_count,
            **gallery.summary(),
        }
    print_summary(summary | skipped, as_json)


def _load_queries(images: list[Path], model: Any) -> tuple[list[str], list[Any]]:
    """Return (query names, query samples). A feature file provides one query per row."""
    from reidkit.datasets.feature_files import FEATURE_SUFFIXES
    from reidkit.models.adapter import ModelAdapter

    names, samples = list[str](), list[Any]()
    for path in images:
        if path.suffix.lower() in FEATURE_SUFFIXES or path.is_dir():
            data = ModelAdapter(model).select_features(rk.load_dataset(path, layout="unlabelled"))
            row_names = [f"{path}[{i}]" for i in range(len(data))]
            paths = row_names if data.paths is None else data.paths.tolist()
            names += paths
            samples += paths if data.features is None else list(data.features)
        else:
            names.append(str(path))
            samples.append(path)
    return names, samples


def _require_known_cameras(cameras: list[str], known_cameras: list[str]) -> None:
    from reidkit._utils.labels import normalize_label

    for camera in cameras:
        if normalize_label(camera) not in known_cameras:
            raise ValueError(
                f"--in-camera {camera!r} is not in the gallery; "
                f"available cameras: {', '.join(known_cameras) or 'none'}"
            )


def _format_match(rank: int, match: "rk.Match") -> dict[str, Any]:
    from reidkit.datasets.timestamps import convert_to_datetime

    time = None if match.timestamp is None else convert_to_datetime(match.timestamp).isoformat()
    return {
        "rank": rank,
        "label": match.label,
        "camera": match.camera,
        "track": match.track,
        "time": time,
        "distance": f"{match.distance:.4g}",
        "probability": None if match.probability is None else f"{match.probability:.1%}",
        "key": match.key,
    }


def _print_matches(name: str, matches: "list[rk.Match]") -> None:
    typer.echo(escape_unprintable(name) + ": no match" * (not matches))
    if rows := [_format_match(rank, match) for rank, match in enumerate(matches, 1)]:
        header = [
            column
            for column in rows[0]
            if column not in _OPTIONAL_COLUMNS or any(row[column] is not None for row in rows)
        ]
        alignments = "".join(">" if column in _NUMERIC_COLUMNS else "<" for column in header)
        print_table(header, [[row[column] for column in header] for row in rows], alignments)
    typer.echo()


def search(
    gallery: options.GalleryPath,
    images: Annotated[
        list[Path], Argument(help="Image files, image directories or files of features.")
    ],
    top: Annotated[int, Option(min=1, help="Number of matches per query.")] = 10,
    camera: Annotated[
        str | None, Option(metavar="NAME", help="The camera of the query images.")
    ] = None,
    in_camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Search only this camera's entries; repeatable."),
    ] = None,
    since: Annotated[str | None, _make_time_option("Search only entries at or after TIME.")] = None,
    until: Annotated[
        str | None, _make_time_option("Search only entries at or before TIME.")
    ] = None,
    group_by: Annotated[
        Literal["track", "label"] | None,
        Option(help="Show only the nearest entry of each track or label."),
    ] = None,
    same_person: Annotated[
        bool, Option("--same-person", help="Combine the images into one multi-shot query.")
    ] = False,
    false_accept_rate: Annotated[
        float | None,
        Option(
            metavar="RATE",
            help="Drop weak matches, so that this fraction of impostor queries returns a match.",
        ),
    ] = None,
    report: options.Report = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Find the nearest gallery entries for each query image."""
    if false_accept_rate is not None and not 0 < false_accept_rate < 1:
        raise typer.BadParameter(f"--false-accept-rate must be in (0, 1), got {false_accept_rate}")
    with command_context(report, force=force, jobs=jobs):
        opened_gallery = rk.Gallery.open(gallery)
        names, queries = _load_queries(images, opened_gallery.model)
        if in_camera:
            _require_known_cameras(in_camera, opened_gallery.cameras())
        if same_person:
            names, queries = [", ".join(names)], [queries]
        results = opened_gallery.search(
            queries,
            top,
            camera,
            in_camera or None,
            false_accept_rate=false_accept_rate,
            group_by=group_by,
            since=since,
            until=until,
        )
        if report:
            rk.report.write_search(report, opened_gallery, queries, results, overwrite=force)
    named_results = zip(names, results, strict=True)
    if as_json:
        print_json(
            [
                {"query": name, "matches": [match._asdict() for match in matches]}
                for name, matches in named_results
            ]
        )
    else:
        for name, matches in named_results:
            _print_matches(name, matches)


def link(
    gallery: options.GalleryPath,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE.csv",
            help="Also write each image's identity, as a manifest for `reidkit train`.",
        ),
    ] = None,
    report: options.Report = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Give each person one identity across the tracks of a gallery, which is not changed."""
    if output and report and output.resolve() == report.resolve():
        raise typer.BadParameter(f"--output and --report must differ, got {output} for both")
    with command_context(output, report, force=force, jobs=jobs):
        opened_gallery = rk.Gallery.open(gallery)
        if not (identities := opened_gallery.link_tracks()) and len(opened_gallery):
            raise ValueError(
                f"no entry of {gallery} has a track; index data with tracks, such as the layout "
                "camera/track/image or a manifest with a track column"
            )
        if output:
            rk.report.write_link_manifest(output, opened_gallery, identities, overwrite=force)
        if report:
            rk.report.write_links(report, opened_gallery, identities, overwrite=force)
    header = ["camera", "track", "identity"]
    rows = [[*key, identity] for key, identity in identities.items()]
    if as_json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
        return
    if not output:
        print_table(header, sorted(rows, key=itemgetter(2)), "<<>")
    print_summary({"tracks": len(rows), "identities": len(set(identities.values()))}, as_json)


def remove(
    gallery: options.GalleryPath,
    keys: Annotated[
        list[str] | None, Argument(help="Entry keys, which are image paths by default.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Remove all entries with this label; repeatable."),
    ] = None,
    camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Remove only this camera's entries; repeatable."),
    ] = None,
    before: Annotated[
        str | None, _make_time_option("Remove only entries earlier than TIME.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Erase entries from a gallery's files. An unknown key, label or camera removes nothing."""
    if not (keys or label or camera or before):
        raise typer.BadParameter("specify at least one key or --label, --camera or --before")
    with command_context():
        opened_gallery = rk.Gallery.open(gallery)
        removed_count = opened_gallery.remove(
            keys or None, label or None, cameras=camera or None, before=before, strict=True
        )
        summary = {"removed": removed_count, **opened_gallery.summary()}
    print_summary(summary, as_json)


def reindex(
    gallery: options.GalleryPath,
    model: options.Model,
    use_thumbnails: Annotated[
        bool,
        Option("--use-thumbnails", help="Embed the thumbnail where a source image is unusable."),
    ] = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Move a gallery to a new model, by embedding its source images again."""
    with command_context(jobs=jobs):
        opened_gallery = rk.Gallery.open(gallery)
        opened_gallery.reindex(load_input_model(model), use_thumbnails=use_thumbnails)
        summary = {"gallery": str(gallery), **opened_gallery.summary()}
    print_summary(summary, as_json)
