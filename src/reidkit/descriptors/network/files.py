"""The contents of a network's files, which a model keeps in memory and stores."""

import hashlib
import os
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from reidkit.datasets.files import make_absolute_path
from reidkit.descriptors.network.openvino_core import get_core, import_openvino, summarize_error
from reidkit.descriptors.network.published import PUBLISHED_NETWORKS, read_published_network

NETWORK_SUFFIXES = (".onnx", ".xml")

# The protobuf encoding of the key that every ONNX tensor with external data has.
_EXTERNAL_DATA_KEY = b"\x0a\x08location\x12"


@dataclass(frozen=True, eq=False)
class NetworkFiles:
    """A self-contained network. Instances compare and hash by `digest`.

    Attributes
    ----------
    topology : uint8 ndarray of shape (n_bytes,)
        An .xml file, or an .onnx file without external data.
    weights : uint8 ndarray of shape (n_bytes,)
        The .bin file that belongs to an .xml file; empty for ONNX.
    digest : str
        The SHA-384 checksums of the source file and of `weights`, concatenated.
    """

    topology: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    digest: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NetworkFiles) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def is_published(self) -> bool:
        networks = PUBLISHED_NETWORKS.values()
        return any(self.digest == each.xml_checksum + each.bin_checksum for each in networks)


@dataclass(eq=False)
class NetworkSource:
    """The state that a `Network` shares with its clones, and that is stored with it.

    Attributes
    ----------
    name : str
        A published network's name, or a path.
    files : NetworkFiles or None
        None until the first use.
    map_names : dict of str to list of str
        The tensor names of the selected feature maps, by input size. Storing them makes a model
        independent of later changes to the selection rule and to OpenVINO's ONNX conversion.
    """

    name: str
    files: NetworkFiles | None = None
    map_names: dict[str, list[str]] = field(default_factory=dict)

    def get_files(self) -> NetworkFiles:
        if self.files is None:
            self.files = _read_files(self.name)
        return self.files


@lru_cache(maxsize=8)
def parse_network(files: NetworkFiles) -> Any:
    """Return the `openvino.Model` of `files`. It is shared, so callers must not modify it."""
    return get_core().read_model(files.topology.tobytes(), files.weights.tobytes())


def _make_files(topology: bytes, weights: bytes, source: bytes | None = None) -> NetworkFiles:
    digest = "".join(hashlib.sha384(part).hexdigest() for part in (source or topology, weights))
    return NetworkFiles(np.frombuffer(topology, np.uint8), np.frombuffer(weights, np.uint8), digest)


def _read_onnx(path: Path) -> NetworkFiles:
    content = path.read_bytes()
    if _EXTERNAL_DATA_KEY not in content:
        return _make_files(content, b"")
    # OpenVINO's own format includes the external data. The conversion generates node names that
    # vary between runs, so the digest covers the ONNX file instead of the .xml file.
    with tempfile.TemporaryDirectory() as directory:
        xml_path = Path(directory, "network.xml")
        model = get_core().read_model(os.fspath(path))
        import_openvino().save_model(model, os.fspath(xml_path), compress_to_fp16=False)
        return _make_files(*_read_xml_and_bin(xml_path), source=content)


def _read_xml_and_bin(xml_path: Path) -> tuple[bytes, bytes]:
    return xml_path.read_bytes(), xml_path.with_suffix(".bin").read_bytes()


def _read_files(name: str) -> NetworkFiles:
    path = make_absolute_path(name)
    if name not in PUBLISHED_NETWORKS and path.suffix.lower() not in NETWORK_SUFFIXES:
        raise ValueError(
            f"model must be one of {', '.join(PUBLISHED_NETWORKS)}, an .onnx or .xml file, "
            f"or a callable, got {name!r}"
        )
    import_openvino()  # report a missing extra before any download
    if name in PUBLISHED_NETWORKS:
        return _make_files(*read_published_network(name))
    try:
        is_onnx = path.suffix.lower() == ".onnx"
        files = _read_onnx(path) if is_onnx else _make_files(*_read_xml_and_bin(path))
        parse_network(files)
    except RuntimeError as error:
        raise ValueError(
            f"{path} is not a readable ONNX or OpenVINO network: {summarize_error(error)}"
        ) from error
    return files
