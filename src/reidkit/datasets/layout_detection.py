"""Guessing the layout of a tree of images. A guess stands only if nothing contradicts it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from reidkit.datasets.files import RelativePaths
from reidkit.datasets.label_text import SPLIT_NAMES
from reidkit.datasets.layout_evidence import (
    MARKER_PATTERNS,
    TRACK_PATTERN,
    are_camera_names,
    find_contradictions,
)
from reidkit.datasets.patterns import NAMED_LAYOUTS, Fields, LayoutPattern

_GUESSES_BY_DEPTH = {1: "person_image", 2: "person/image", 3: "camera/person/image"}
_MAX_SUGGESTIONS = 3
_SPECULATIVE_PATTERNS = ("{camera}_{id}_*", "*_{id}_*")  # no label in the names marks their fields
_LAYOUTS_BY_PATTERN = {pattern: layout for layout, pattern in NAMED_LAYOUTS.items()}
_PLURALS = {"id": "identities", "camera": "cameras", "track": "track ids", "split": "splits"}


def _get_levels(files: RelativePaths) -> list[set[str]]:
    """Return the names at each directory level that all files have, the innermost last."""
    depth = min(map(len, files))
    return [{parts[level] for parts in files} for level in range(-depth, -1)]


def find_cameras(files: RelativePaths) -> list[str] | None:
    """Return each file's camera if a directory level or a labelled field plainly names it."""
    levels = _get_levels(files)
    for level, names in reversed(list(enumerate(levels, -len(levels) - 1))):
        if are_camera_names(names) and not all(name[1:].isdecimal() for name in names):
            return [parts[level] for parts in files]
    matches = (MARKER_PATTERNS["camera"].search(parts[-1]) for parts in files)
    cameras = [match["value"] for match in matches if match]
    return cameras if len(cameras) == len(files) else None


def _make_name_pattern(name: str) -> str:
    """Return a pattern for the labelled fields of a file name, such as *_c{camera:d}*."""
    matches = {field: pattern.search(name) for field, pattern in MARKER_PATTERNS.items()}
    pattern = ""
    for _, field, match in sorted((m.start(), field, m) for field, m in matches.items() if m):
        field_format = "d" if match["value"].isdecimal() else "1"
        pattern += f"{'*' * (match.start() > 0)}{match['label']}{{{field}:{field_format}}}"
    return f"{pattern}*"


def _iter_patterns(files: RelativePaths) -> Iterator[str]:
    """Yield patterns that keep every directory level whose names show its meaning."""
    levels = []
    has_one_depth = len(set(map(len, files))) == 1  # otherwise, outer levels do not line up
    for names in _get_levels(files)[-3 if has_one_depth else -1 :]:
        if len(names) > 1 and {name.lower() for name in names} <= SPLIT_NAMES:
            levels.append("{split}")
        elif all(map(TRACK_PATTERN.fullmatch, names)):
            levels.append("{track}")
        else:
            levels.append("{camera}" if are_camera_names(names) else "*" if len(names) == 1 else "")
    name = files[0][-1]
    id_prefix_pattern = "{id}_" + _make_name_pattern(name.partition("_")[2])
    name_patterns = [_make_name_pattern(name), id_prefix_pattern, "*", *_SPECULATIVE_PATTERNS]
    open_levels = [index for index, level in enumerate(levels) if not level][-2:]
    for assignment in ["{camera}/{id}", "{id}/{camera}", "*/{id}", "{id}/*", "*/{camera}", "*/*"]:
        directories = [level or "*" for level in levels]
        for index, field in zip(open_levels[::-1], assignment.split("/")[::-1], strict=False):
            directories[index] = field
        prefix = "".join(f"{directory}/" for directory in directories)
        while prefix.startswith("*/"):
            prefix = prefix.removeprefix("*/")
        for pattern in (prefix + name_pattern for name_pattern in name_patterns):
            if pattern.count("{camera") <= 1 and pattern.count("{id") + ("{track" in pattern) == 1:
                yield _LAYOUTS_BY_PATTERN.get(pattern, pattern)


def _describe_choice(layout: str, fields: Fields) -> str:
    counts = [
        f"{plural}: {len(set(fields[name]))}" for name, plural in _PLURALS.items() if name in fields
    ]
    return f"--layout {shlex.quote(layout)} ({', '.join(counts)})"


def _is_plausible(files: RelativePaths, layout: str, fields: Fields, guess: str | None) -> bool:
    contradictions = find_contradictions(files, fields)
    if layout == guess:
        return not any(contradiction.is_conclusive for contradiction in contradictions)
    if contradictions or not layout.endswith(_SPECULATIVE_PATTERNS):
        return not contradictions
    has_constant_field = any(len(set(values)) == 1 for values in fields.values())
    return not has_constant_field and len(set(fields["id"])) < len(files)


def _suggest_layouts(files: RelativePaths, guess: str | None) -> list[str]:
    """Describe the layouts that fit, except those that only drop a field of another."""
    suggestions: dict[str, Fields] = {}
    for layout in dict.fromkeys([*_iter_patterns(files), *filter(None, [guess])]):
        try:
            fields = LayoutPattern(layout).parse_paths(files)
        except ValueError:
            continue
        others = (other for name, other in suggestions.items() if name != guess)
        is_redundant = any(fields.items() <= other.items() for other in others)
        if not is_redundant and _is_plausible(files, layout, fields, guess):
            suggestions[layout] = fields
    layouts = sorted(suggestions, key=lambda layout: layout == guess)[:_MAX_SUGGESTIONS]
    return [_describe_choice(layout, suggestions[layout]) for layout in layouts]


def _make_ambiguity_error(
    root: Path, files: RelativePaths, reason: str, guess: str | None = None
) -> ValueError:
    examples = " and ".join(dict.fromkeys("/".join(parts) for parts in (files[0], files[-1])))
    choices = (
        " or ".join(_suggest_layouts(files, guess))
        or "the fields, as in --layout '{camera}_{id}_*'"
    )
    return ValueError(
        f"the layout of {root} is ambiguous: {reason}. Its paths include {examples}. "
        f"Specify {choices} (layout= in Python), or use a manifest; "
        "--unlabelled reads images without ids"
    )


def _count_common_levels(files: RelativePaths) -> int:
    """Count the leading directories that all the sorted `files` share."""
    pairs = zip(files[0][:-1], files[-1][:-1], strict=False)
    return next(
        (i for i, (a, b) in enumerate(pairs) if a != b), min(len(files[0]), len(files[-1])) - 1
    )


def detect_layout(root: Path, files: RelativePaths) -> str:
    shallowest, deepest = min(files, key=len), max(files, key=len)
    if len(shallowest) != len(deepest):
        reason = f"{'/'.join(shallowest)} and {'/'.join(deepest)} are at different depths"
        raise _make_ambiguity_error(root, files, reason)
    # Ignore the common leading directories of a zip archive, or of a tree deeper than 3 levels.
    min_depth = 1 if root.is_file() else min(len(deepest), 3)
    depth = max(len(deepest) - _count_common_levels(files), min_depth)
    if depth not in _GUESSES_BY_DEPTH:
        raise _make_ambiguity_error(root, files, f"its paths have {depth} levels")
    layout = _GUESSES_BY_DEPTH[depth]
    if depth == 3 and all(TRACK_PATTERN.fullmatch(parts[-2]) for parts in files):
        layout = "camera/track/image"
    try:
        fields = LayoutPattern(layout).parse_paths(files)
    except ValueError as error:
        raise _make_ambiguity_error(root, files, f"{error}, as 007_a.jpg does") from None
    if contradictions := find_contradictions(files, fields):
        raise _make_ambiguity_error(root, files, contradictions[0].reason, layout)
    return layout
