"""Descriptors by name, for `--features` and `ReIdentifier`.

A feature file names a descriptor that reads its weights from a path as NAME@DIGEST, so that its
rows are never paired with other weights under the same name.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from reidkit.datasets.files import make_absolute_path
from reidkit.descriptors.backbone.estimator import Backbone
from reidkit.descriptors.base import Descriptor
from reidkit.descriptors.embeddings import Embeddings
from reidkit.descriptors.handcrafted import ELF6, GOG, LOMO
from reidkit.descriptors.network.estimator import Network
from reidkit.descriptors.network.files import NETWORK_SUFFIXES
from reidkit.descriptors.network.published import PUBLISHED_NETWORKS

DEFAULT_FEATURES = "gog,lomo-plain,elf6-centre"
FEATURE_SETS = {"auto": DEFAULT_FEATURES, "pretrained": f"intel-0277,{DEFAULT_FEATURES}"}
DESCRIPTORS: dict[str, Callable[[], Descriptor]] = {
    "gog": GOG,
    "lomo": LOMO,
    "lomo-plain": partial(LOMO, retinex=False),
    "elf6": ELF6,
    "elf6-centre": partial(ELF6, centre=True),
    "dinov2": Backbone,
    **{name: partial(Network, name) for name in PUBLISHED_NETWORKS},
}
# Descriptors that are constructed from a file, by the file's lowercase suffix.
FILE_DESCRIPTORS: dict[str, Callable[[str], Descriptor]] = {
    ".npz": Embeddings,
    **dict.fromkeys(NETWORK_SUFFIXES, Network),
}
_DIGEST_LENGTH = 16
_DIGEST_SUFFIX = re.compile(rf"@[0-9a-f]{{{_DIGEST_LENGTH}}}$")


def _get_suffix(name: str) -> str:
    return Path(name).suffix.lower()


def _remove_digest(name: str) -> str:
    return _DIGEST_SUFFIX.sub("", name)


def _canonicalize_name(name: str) -> str:
    if name.lower() in DESCRIPTORS:
        return name.lower()
    if _get_suffix(name) in FILE_DESCRIPTORS or Path(name, "config.json").is_file():
        return str(make_absolute_path(name))
    if "/" in name:
        return "dinov2" if name == Backbone().name else name
    raise ValueError(
        f"unknown features {name!r}; choose from {', '.join([*FEATURE_SETS, *DESCRIPTORS])}, "
        "an .onnx or .xml network, an .npz file of embeddings, "
        "or a Hugging Face model's name or directory"
    )


def parse_descriptor_names(features: str) -> list[str]:
    """Split a comma-separated list into unique canonical names, with absolute paths."""
    names = []
    for name in (part.strip() for part in features.split(",")):
        if name.lower() in FEATURE_SETS:
            names += FEATURE_SETS[name.lower()].split(",")
        else:
            source = _remove_digest(name)
            names.append(_canonicalize_name(source) + name.removeprefix(source))
    return list(dict.fromkeys(names))


def _make_descriptor(name: str) -> Descriptor:
    if name in DESCRIPTORS:
        return DESCRIPTORS[name]()
    source = _remove_digest(name)
    descriptor = FILE_DESCRIPTORS.get(_get_suffix(source), Backbone)(source)
    if name != source and name != source + _format_digest(descriptor):
        raise ValueError(
            f"the weights in {source} have changed since these features were extracted; "
            "restore them, or extract the features again"
        )
    return descriptor


def _format_digest(descriptor: Descriptor) -> str:
    digest = descriptor.get_weights_digest()
    return f"@{hashlib.sha256(digest.encode()).hexdigest()[:_DIGEST_LENGTH]}" if digest else ""


def _get_extraction_params(descriptor: Descriptor) -> tuple[type, dict[str, Any]]:
    """Return the class and the parameters that determine raw rows, in a comparable form."""
    return type(descriptor), {
        key: os.fspath(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()
        for key, value in descriptor.get_params(deep=False).items()
        if key not in ("normalize", "n_jobs")
    }


def get_descriptor_name(descriptor: Descriptor) -> str:
    """Return the name that identifies its raw rows in feature files, or else its repr."""
    _, params = expected = _get_extraction_params(descriptor)
    for name, make_descriptor in DESCRIPTORS.items():
        if _get_extraction_params(make_descriptor()) == expected:
            return name
    source = params.get("name") or params.get("path") or params.get("model")
    if not isinstance(source, str) or _get_extraction_params(_make_descriptor(source)) != expected:
        return repr(descriptor)
    is_path = _get_suffix(source) in FILE_DESCRIPTORS or Path(source).is_dir()
    return (str(make_absolute_path(source)) if is_path else source) + _format_digest(descriptor)


def find_stored_name(descriptor: Descriptor, stored_names: list[str]) -> str:
    """Return the element of `stored_names` that identifies the raw rows of `descriptor`."""
    name = get_descriptor_name(descriptor)
    if name in stored_names:
        return name
    # Release 0.1.0 stored no digest, and used ImageNet's statistics for every backbone.
    source = _remove_digest(name)
    if (
        source in stored_names
        and isinstance(descriptor, Backbone)
        and descriptor.uses_imagenet_statistics()
    ):
        return source
    raise ValueError(f"this data holds {','.join(stored_names)}, not {name}; extract it again")


def make_descriptors(features: Any) -> list[Descriptor]:
    """Return unfitted descriptors from names, a descriptor, or a list of either."""
    if isinstance(features, Descriptor):
        return [clone(features)]
    if isinstance(features, str):
        return [_make_descriptor(name) for name in parse_descriptor_names(features)]
    if isinstance(features, list | tuple) and features:
        return [descriptor for item in features for descriptor in make_descriptors(item)]
    raise ValueError(f"features must be names, a descriptor or a list of those, got {features!r}")
