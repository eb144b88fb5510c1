"""The networks that have names, and their download from the publisher."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reidkit._utils.optional import require_extra
from reidkit._utils.progress import report_progress

BASE_URL = "https://storage.openvinotoolkit.org/repositories/open_model_zoo/2023.0/models_bin/1"
MODEL_DIRECTORY_VARIABLE = "REIDKIT_MODEL_DIR"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PublishedNetwork:
    """A network of Intel's Open Model Zoo, with the SHA-384 checksums of its two files."""

    stem: str
    xml_checksum: str
    bin_checksum: str

    @property
    def checksums(self) -> dict[str, str]:
        return {f"{self.stem}.xml": self.xml_checksum, f"{self.stem}.bin": self.bin_checksum}

    def get_url(self, filename: str) -> str:
        return f"{BASE_URL}/{self.stem}/FP16/{filename}"


PUBLISHED_NETWORKS = {
    "intel-0277": PublishedNetwork(
        "person-reidentification-retail-0277",
        "554b403108fea776cb54c971c4c8acfaaeaae3884b5945ee"
        "fbcbad8b9ed3c84f0382cb72c666c02c07129826a668d79e",
        "0466aa71c44a14aa902a609c6500f4bc087cabbfa09c1e5b"
        "fb309f0a7e89fcdd9971e0359663e31803e3611bfa4d2353",
    ),
    "intel-0287": PublishedNetwork(
        "person-reidentification-retail-0287",
        "922cc5560fa298a9f02cac5bad5cbeeaee2a913ec435ae6f"
        "446d0c783936598b333c017ce1a702b605c2fd7fa33a6ee7",
        "ad86ea0b8661e43b01482fef63b2fe423ec9df8e55f6283f"
        "28c01094223f7731e4d60de5700036e6a2df7ebae0f5012d",
    ),
    "intel-0288": PublishedNetwork(
        "person-reidentification-retail-0288",
        "18814c6445b35224987bc44bcbdb47da6c3826e5da0b6aa0"
        "0a88c06bf71491a8c4f42e1f62424c077cce46e76a41f7a2",
        "0a5ca9d000ce63b078149a3aa3993cd6e92d52fdecf1ff58"
        "fbe717481c2043db348938c32fed964846817dc321825a4c",
    ),
}


@dataclass
class _DownloadProgress:
    """Adapts a percentage bar to the part of tqdm's interface that pooch uses."""

    advance: Callable[[int], None]
    total: int = 0
    _byte_count: int = 0
    _percentage: int = 0

    def update(self, byte_count: int) -> None:
        self._byte_count += byte_count
        percentage = min(100 * self._byte_count // self.total, 100) if self.total else 0
        self.advance(percentage - self._percentage)
        self._percentage = percentage

    def reset(self) -> None:
        self._byte_count = 0

    def close(self) -> None:
        """Do nothing: `report_progress` removes the bar."""


def read_published_network(name: str) -> tuple[bytes, bytes]:
    """Return the verified .xml and .bin files, from the model directory or the download cache."""
    network = PUBLISHED_NETWORKS[name]
    topology, weights = (_read_file(network, filename) for filename in network.checksums)
    return topology, weights


def _read_file(network: PublishedNetwork, filename: str) -> bytes:
    directory = os.environ.get(MODEL_DIRECTORY_VARIABLE)
    if not directory or not (path := Path(directory, filename).expanduser()).exists():
        return _fetch_file(network, filename).read_bytes()
    content = path.read_bytes()
    if hashlib.sha384(content).hexdigest() != network.checksums[filename]:
        raise ValueError(
            f"{path} does not have the published checksum; "
            f"delete it, or replace it with {network.get_url(filename)}"
        )
    return content


def _fetch_file(network: PublishedNetwork, filename: str) -> Path:
    """Return the path of the file in the user's cache, after downloading it if necessary."""
    require_extra("network", "pooch")
    import pooch

    def download(url: str, output_file: str, _: object) -> None:
        with report_progress(f"Downloading {filename}", 100) as advance:
            progress = _DownloadProgress(advance)
            downloader = pooch.HTTPDownloader(progress, 1 << 16, timeout=_TIMEOUT_SECONDS)
            downloader(url, output_file, None)

    cache_directory, url = pooch.os_cache("reidkit"), network.get_url(filename)
    checksum = f"sha384:{network.checksums[filename]}"
    try:
        return Path(pooch.retrieve(url, checksum, filename, cache_directory, downloader=download))
    except (OSError, ValueError) as error:  # pooch reports a checksum mismatch as ValueError
        is_mismatch = not isinstance(error, OSError)
        cause = "wrong checksum" if is_mismatch else error.__class__.__name__
        urls = " and ".join(map(network.get_url, network.checksums))
        directory = os.environ.get(MODEL_DIRECTORY_VARIABLE) or cache_directory
        raise OSError(
            f"the download of {filename} failed ({cause}); put {urls} in {directory}, "
            f"or set {MODEL_DIRECTORY_VARIABLE} to a directory that contains them"
        ) from error
