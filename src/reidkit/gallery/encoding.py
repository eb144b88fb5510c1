"""Conversion between entries and the bytes of the data files."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from reidkit._utils.labels import Label
from reidkit.gallery.schema import FIELDS_DTYPE, CorruptionError, Record
from reidkit.ranking.stored_rows import StoredRows, set_checksums

_HIGHEST_BIT = np.uint64(1 << 63)
_TEXT_ERRORS = "surrogatepass"  # `os` decodes a file name that is not UTF-8 to surrogates


@dataclass(frozen=True, eq=False)
class RowBatch:
    """Entries to append. `order` is None unless they keep the positions of earlier versions."""

    records: list[Record]
    rows: StoredRows
    thumbnails: Sequence[bytes | None]
    order: np.ndarray | None = None


def hash_labels(labels: Sequence[Label]) -> np.ndarray:
    """Hash the text of keys or normalized labels to uint64. None becomes 0.

    The highest bit is set, so that a hash differs from 0 and from every row index.
    """
    digests: dict[Label, bytes] = {
        label: hashlib.blake2b(str(label).encode(errors=_TEXT_ERRORS), digest_size=8).digest()
        for label in set(labels)
    }
    digests[None] = bytes(8)
    hashes = np.frombuffer(b"".join(map(digests.__getitem__, labels)), "<u8")
    return np.where(hashes, hashes | _HIGHEST_BIT, 0)


def view_as_words(fields: np.ndarray) -> np.ndarray:
    return fields.view(np.uint32).reshape(len(fields), FIELDS_DTYPE.itemsize // 4)


def _encode_records(records: list[Record]) -> list[bytes]:
    """Return each record as JSON. One call for all avoids creating an encoder for each."""
    # JSON escapes control characters within strings, so they can mark the boundaries.
    text = json.dumps(records, ensure_ascii=False, check_circular=False, separators=("\n", ":"))
    text = text[1:-1].replace("]\n[", "]\0[").replace("\n", ",")
    return text.encode(errors=_TEXT_ERRORS).split(b"\0")


def encode_batch(batch: RowBatch, first_row: int, record_offset: int) -> dict[str, Any]:
    """Return the bytes to append to each kind of data file, for a batch that is not empty."""
    texts = _encode_records(batch.records)
    thumbnails = [thumbnail or b"" for thumbnail in batch.thumbnails]
    keys, labels, cameras, tracks, timestamps = (
        list(map(attrgetter(name), batch.records))
        for name in ("key", "label", "camera", "track", "timestamp")
    )

    fields = np.empty(len(texts), FIELDS_DTYPE)
    fields["key"], fields["label"], fields["camera"] = map(hash_labels, (keys, labels, cameras))
    track_hashes = hash_labels(tracks)
    pair_hashes = (track_hashes + 3 * fields["camera"]) | _HIGHEST_BIT  # 3 makes it asymmetric
    fields["track"] = np.where(track_hashes, pair_hashes, 0)
    fields["timestamp"] = np.array(timestamps, float)
    fields["order"] = first_row + np.arange(len(texts)) if batch.order is None else batch.order
    for name, contents in (("record", texts), ("thumbnail", thumbnails)):
        fields[f"{name}_size"] = list(map(len, contents))
        fields[f"{name}_crc"] = list(map(zlib.crc32, contents))
    sizes = fields["record_size"].astype(np.int64) + fields["thumbnail_size"]
    fields["record_offset"] = record_offset + np.cumsum(sizes) - sizes
    set_checksums(view_as_words(fields))
    return {
        "vectors": batch.rows.vectors.data,
        "codes": batch.rows.codes.data,
        "fields": view_as_words(fields).data,
        "records": b"".join(map(bytes.__add__, texts, thumbnails)),
    }


def decode_records(buffer: Any, fields: np.ndarray) -> list[Record]:
    texts = _read_spans(
        buffer, fields["record_offset"], fields["record_size"], fields["record_crc"]
    )
    values = json.loads(f"[{b','.join(texts).decode(errors=_TEXT_ERRORS)}]")
    return list(map(Record._make, values))


def decode_thumbnails(buffer: Any, fields: np.ndarray) -> list[bytes | None]:
    offsets = fields["record_offset"] + fields["record_size"]
    spans = _read_spans(buffer, offsets, fields["thumbnail_size"], fields["thumbnail_crc"])
    return [span or None for span in spans]


def _read_spans(
    buffer: Any, offsets: np.ndarray, sizes: np.ndarray, crcs: np.ndarray
) -> Iterable[bytes]:
    for offset, size, crc in zip(offsets.tolist(), sizes.tolist(), crcs.tolist(), strict=True):
        span = bytes(buffer[offset : offset + size])
        if zlib.crc32(span) != crc:
            raise CorruptionError(f"the record at offset {offset} does not match its checksum")
        yield span
