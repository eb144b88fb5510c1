"""Summaries of data sets, models and galleries."""

import os
from pathlib import Path
from typing import Any

import reidkit
from reidkit.datasets.loading import load_dataset
from reidkit.storage.signatures import is_gallery, is_model_file


def describe_model(model: Any) -> dict[str, Any]:
    from reidkit.models.adapter import ModelAdapter  # a data set needs no scikit-learn

    return ModelAdapter(model).summarize()


def describe(
    path: str | os.PathLike[str], *, layout: str | None = None, encoding: str | None = None
) -> dict[str, Any]:
    """Summarize a data set, a model file or a gallery.

    Parameters
    ----------
    path : str or path-like
        The file or directory.
    layout : str, default=None
        The layout of a data set, as `load_dataset` takes it. None detects it.
    encoding : str, default=None
        The text encoding of a manifest. None is UTF-8.

    Returns
    -------
    summary : dict
        JSON-serializable. Its "kind" is "data set", "model" or "gallery".
    """
    path = Path(path)
    if is_gallery(path):
        gallery = reidkit.Gallery.open(path)
        return {"kind": "gallery", **gallery.summary(), **describe_model(gallery.model)}
    if path.is_file() and (path.suffix == ".reid" or is_model_file(path)):
        return {"kind": "model", **describe_model(reidkit.load(path))}
    return {"kind": "data set", **load_dataset(path, layout=layout, encoding=encoding).summary()}
