"""Arguments and options that several commands share. An invalid value exits with status 2."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def _validate_method(name: str) -> str:
    from reidkit.models.registry import make_learner

    try:
        make_learner(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return name.lower()


def _validate_methods(names: list[str] | None) -> list[str]:
    return list(dict.fromkeys(map(_validate_method, names or [])))


def _validate_features(names: str | None) -> str | None:
    from reidkit.descriptors.names import parse_descriptor_names

    try:
        return None if names is None else ",".join(parse_descriptor_names(names))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _validate_layout(layout: str | None) -> str | None:
    if layout is None:
        return None
    from reidkit.datasets.patterns import LayoutPattern

    try:
        return LayoutPattern(layout).layout
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


Data = Annotated[
    Path,
    Argument(
        help="A directory, a zip archive, a video with a tracker's result, a manifest, "
        "or a file of features."
    ),
]
GalleryPath = Annotated[Path, Argument(help="A gallery created by `reidkit index`.")]
Features = Annotated[
    str | None,
    Option(
        callback=_validate_features,
        metavar="NAMES",
        help="Comma-separated descriptors: pretrained (the most accurate), gog, lomo, lomo-plain, "
        "elf6, elf6-centre, dinov2, "
        "intel-0277, intel-0287, intel-0288, a network as FILE.onnx or FILE.xml, "
        "a Hugging Face model, or an .npz file of embeddings.  "
        "[default: gog,lomo-plain,elf6-centre]",
    ),
]
_METHOD_HELP = (
    "The learner: auto, kfda, np-mfml, sm-mfml, nlml, nlml1, nlml2, xqda, kissme, lfda, klfda, "
    "mfa, knfst, lmnn, itml or mahalanobis; or cosine, euclidean or l1, which learn nothing."
)
Method = Annotated[str, Option(callback=_validate_method, metavar="NAME", help=_METHOD_HELP)]
Methods = Annotated[
    list[str] | None,
    Option(
        "--method",
        callback=_validate_methods,
        metavar="NAME",
        help=f"{_METHOD_HELP} Repeat it for one table of several.  [default: auto]",
    ),
]
Model = Annotated[
    str,
    Argument(help="A model file written by `reidkit train`, or a network's name or file."),
]
Layout = Annotated[
    str | None,
    Option(
        callback=_validate_layout,
        metavar="NAME|PATTERN",
        help="The layout of the images: person/image, camera/person/image, person/camera/image, "
        "person_image, camera/person_image, camera/track/image, camera/image, or a pattern such "
        "as '{camera}_{id}_*'.  [default: detected]",
    ),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The text encoding of a manifest.  [default: UTF-8]"),
]
Unlabelled = Annotated[bool, Option("--unlabelled", help="Load the images without ids.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Skip and list unreadable images.")]
Trials = Annotated[int | None, Option(min=1, help="Number of trials.  [default: 10]")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Random seed.")]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write an HTML report with thumbnails.")
]
Force = Annotated[bool, Option("--force", help="Overwrite existing output files.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int | None, Option(min=1, help="Number of threads.  [default: all usable cores]")]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Dask scheduler address. TMPDIR must be a directory shared with the workers.",
    ),
]
