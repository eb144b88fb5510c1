"""Evidence in file and directory names against a guessed layout."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reidkit.datasets.files import RelativePaths
from reidkit.datasets.label_text import CLASS_NAMES, SPLIT_NAMES, parse_label
from reidkit.datasets.patterns import Fields

_MAX_SUSPECT_IDENTITIES = 9  # so few identities ...
_MIN_SUSPECT_IMAGES = 100  # ... with so many images each are usually sites, classes or videos

_NUMBER = r"[ _.-]?\d+"
CAMERA_PATTERN = re.compile(rf"(?i)(cam|camera|view)({_NUMBER}|[ _-]?[a-z]|[ _-]\w+)|(ch|c)0*\d\d?")
TRACK_PATTERN = re.compile(rf"(?i)(track|tracklet|trk)([ _-]?id)?{_NUMBER}")
_TIME_PATTERN = re.compile(r"20\d\d[_.-]?[01]\d[_.-]?[0-3]\d([T _-]?[\d_.:-]+)?|1\d{9}(\d{3})?")
_GENERIC_PATTERN = re.compile(
    r"(?i)(frame|img|image|pic|crop|det|detection|dsc|pxl|vid|video|snapshot|screenshot|photo|clip"
    r"|seq|sequence|scene|session|day|batch|part|fold|split|run|exp|predict|output|mask|thumbnail"
    rf"|data|dataset|sample)s?({_NUMBER})?|labell?ed|detected|junk|others?|misc|(fe)?male"
    r"|.*\.(mp4|avi|mkv|mov)"
)
_POSE_PATTERN = re.compile(r"(?i)front|back|side|left|right|[a-z]")
# Fields that a file name labels itself, as in 0001_c2s1_000151.jpg and frame9_id7.jpg.
_FIELD_START = r"(?P<label>(?:^|[ _.-]|(?<=\d))"
MARKER_PATTERNS = {
    "camera": re.compile(
        rf"(?i){_FIELD_START}(?:cam(?:era)?[ _-]?|c(?=\d{{1,3}}(?:[ _.-]|[stf]\d)))"
        r")(?P<value>\d+|[a-z](?=[ _.-]))"
    ),
    "id": re.compile(
        r"(?i)(?P<label>(?:^|[ _.-])(?<!track[ _-])(?<!cam[ _-])(?<!camera[ _-])(?<!frame[ _-])"
        r"(?:(?:pid|id|identity)[ _-]?|person|p))(?P<value>\d+)(?=[ _.-])"
    ),
}


class Contradiction(NamedTuple):
    reason: str
    is_conclusive: bool  # if False, the layout may still be right


def are_camera_names(names: Iterable[str]) -> bool:
    return all(map(CAMERA_PATTERN.fullmatch, names))


def is_time_name(name: str) -> bool:
    return bool(_TIME_PATTERN.fullmatch(name))


def _get_name_kind(name: str) -> str | None:
    """Return what `name` denotes, if it is a reserved word or has the form of another field."""
    word = name.lower().replace(" ", "_")
    if word in SPLIT_NAMES or re.sub(r"[_-]?(set|data|images|\d+)$", "", word) in SPLIT_NAMES:
        return "a split"
    if word in CLASS_NAMES:
        return "a detector's class"
    patterns = {
        "a camera": CAMERA_PATTERN,
        "a track": TRACK_PATTERN,
        "a time": _TIME_PATTERN,
        "a generic name": _GENERIC_PATTERN,
    }
    return next((kind for kind, pattern in patterns.items() if pattern.fullmatch(name)), None)


def _check_names(names: set[str], meaning: str, allowed_kinds: set[str]) -> Iterator[Contradiction]:
    kinds = {name: _get_name_kind(name) for name in names}
    suspects = sorted(name for name, kind in kinds.items() if kind and kind not in allowed_kinds)
    is_majority = 2 * len(suspects) > len(names)
    if not is_majority:  # "Val", "Cat" and "Cami" among other names are people, and "C3" is a code
        suspects = [name for name in suspects if not re.fullmatch(r"[A-Z][a-z]+|[Cc]\d+", name)]
    if suspects:
        reason = f"{suspects[0]!r} looks like {kinds[suspects[0]]}, not {meaning}"
        yield Contradiction(reason, is_majority)


def _check_markers(names: list[str], fields: Fields) -> Iterator[Contradiction]:
    """Find a labelled field of the file names that varies where the layout's own does not."""
    for field, pattern in MARKER_PATTERNS.items():
        first_matches: dict[str, re.Match[str]] = {}
        match_count, reason = 0, None
        for name, assigned_value in zip(names, fields.get(field, [""] * len(names)), strict=True):
            if match := pattern.search(name):
                match_count += 1
                first_match = first_matches.setdefault(assigned_value, match)
                if not reason and first_match["value"].lstrip("0") != match["value"].lstrip("0"):
                    meaning = "cameras" if field == "camera" else "identities"
                    reason = f"{first_match.string!r} and {name!r} look like different {meaning}"
        if reason and 2 * match_count > len(names):  # a few random names match by chance
            yield Contradiction(reason, True)


def _check_leading_field(names: list[str], ids: list[str]) -> Iterator[Contradiction]:
    """Find an unused leading field that repeats and has more values than there are identities."""
    counts: Counter[str] = Counter()
    for name, identity in zip(names, ids, strict=True):
        value, separator, _ = name.removeprefix(f"{identity}_").partition("_")
        if separator and value != identity:
            counts[value] += 1
    repeated = [
        value
        for value, count in counts.items()
        if count > 1 and not (_get_name_kind(value) or _POSE_PATTERN.fullmatch(value))
    ]
    if len(repeated) > len(set(ids)) and 2 * len(repeated) > len(counts):
        reason = f"the field {min(repeated)!r} of the file names may be the identity"
        yield Contradiction(reason, False)


def _check_identity_sizes(names: list[str], ids: list[str]) -> Iterator[Contradiction]:
    identities = {identity for identity in set(ids) if parse_label(identity)}
    if not identities:
        return
    mean_size = sum(identity in identities for identity in ids) // len(identities)
    if len(identities) <= _MAX_SUSPECT_IDENTITIES and mean_size >= _MIN_SUSPECT_IMAGES:
        reason = f"identities such as {min(identities)!r} would have {mean_size:,} images each"
        yield Contradiction(reason, False)
    prefixes = {name.partition("_")[0] for name in names if "_" in name}
    if len(set(ids)) == 1 and prefixes and (len(prefixes) > 1 or names[0].startswith(f"{ids[0]}_")):
        yield Contradiction(f"every image would have the identity {ids[0]!r}", False)


def _check_cameras(names: list[str], fields: Fields) -> Iterator[Contradiction]:
    cameras, identities = set(fields["camera"]), set(fields.get("id", ()))
    if len(cameras) == 1 or are_camera_names(cameras):
        return
    yield from _check_names(cameras, "a camera", {"a camera", "a generic name"})
    if not identities:
        return
    pairs = set(zip(fields["camera"], fields["id"], strict=True))
    if len(cameras) > len(identities) or (len(cameras) > 2 and len(pairs) == len(identities)):
        reason = f"{min(cameras)!r} may be an identity, since few identities cross such cameras"
        yield Contradiction(reason, False)


def find_contradictions(files: RelativePaths, fields: Fields) -> list[Contradiction]:
    """Return what contradicts reading `files` as `fields`, conclusive evidence first."""
    names = [parts[-1] for parts in files]
    contradictions: list[Contradiction] = []
    if "id" in fields:
        contradictions += _check_names(set(fields["id"]), "an identity", set())
        contradictions += _check_leading_field(names, fields["id"])
        contradictions += _check_identity_sizes(names, fields["id"])
    if "track" in fields:
        contradictions += _check_names(set(fields["track"]), "a track", {"a track"})
    if "camera" in fields:
        contradictions += _check_cameras(names, fields)
    contradictions += _check_markers(names, {"id": fields.get("track", [""] * len(names))} | fields)
    return sorted(contradictions, key=lambda contradiction: not contradiction.is_conclusive)
