"""Saving and loading models. A file is a zip of arrays, the first of which is a JSON header."""

import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from reidkit._utils.atomic import write_atomically
from reidkit._utils.npz import read_arrays, write_arrays
from reidkit.storage import migrations
from reidkit.storage.encoding import ModelEncoder, UnsupportedTypeError, decode_node
from reidkit.storage.signatures import MODEL_HEADER, is_model_file

_DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def save(model: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a model to a file, atomically. A new file is readable by its owner only.

    Parameters
    ----------
    model : ReIdentifier, learner, descriptor or Pipeline of them
        A fitted model. A kernel model contains descriptors of its training images, which are
        biometric data.
    path : str or path-like
        The file to write.
    overwrite : bool, default=False
        Whether to replace an existing file.
    """
    check_is_fitted(model)
    encoder = ModelEncoder()
    header = json.dumps({"version": migrations.FORMAT_VERSION, "model": encoder.encode(model)})
    with write_atomically(Path(path), overwrite) as partial_path, partial_path.open("wb") as file:
        write_arrays(file, {MODEL_HEADER: np.array(header.encode()), **encoder.arrays})


def load(path: str | os.PathLike[str], *, mapped: bool = False) -> Any:
    """Read a model that `save` wrote, in this or any earlier release. Nothing is unpickled.

    Parameters
    ----------
    path : str or path-like
        The model file.
    mapped : bool, default=False
        Whether to memory-map large arrays. Their checksums are verified either way.

    Returns
    -------
    model : ReIdentifier, learner, descriptor or Pipeline of them
    """
    path = Path(path)
    if path.is_dir() or not is_model_file(path):
        raise ValueError(f"{path} is not a reidkit model")
    try:
        arrays = read_arrays(path, mapped=mapped)
        header = json.loads(arrays[MODEL_HEADER].item())
        if header["version"] <= migrations.FORMAT_VERSION:
            migrations.migrate_tree(header["model"], header["version"])
            if not hasattr(model := decode_node(header["model"], arrays), "fit"):
                raise ValueError(f"it contains a {type(model).__name__}, not an estimator")
            return model
    except UnsupportedTypeError as error:
        raise ValueError(
            f"{path} contains the unsupported type {error.args[0]!r}; upgrade reidkit to open it"
        ) from None
    except _DAMAGE_ERRORS as error:
        raise ValueError(f"{path} is a truncated or damaged reidkit model: {error}") from error
    raise ValueError(
        f"{path} is from a newer reidkit (format {header['version']}; this one reads up to "
        f"{migrations.FORMAT_VERSION}); upgrade to open it"
    )
