"""Layout patterns, such as `{camera}/{id}_*`, which name the fields of an image's path."""

import re
from collections import defaultdict

from reidkit.datasets.files import RelativePaths

UNLABELLED = "unlabelled"
NAMED_LAYOUTS = {
    "person/image": "{id}/*",
    "person_image": "{id}_*",
    "camera/person/image": "{camera}/{id}/*",
    "person/camera/image": "{id}/{camera}/*",
    "camera/person_image": "{camera}/{id}_*",
    "camera/track/image": "{camera}/{track}/*",
    "camera/image": "{camera}/*",
}
_FIELD_NAMES = ("id", "camera", "track", "split", "timestamp", "frame")
_FIELD_ALIASES = {"person": "id", "identity": "id", "cam": "camera", "time": "timestamp"}
_TOKEN_PATTERN = re.compile(r"(\{[^{}]*\}|\*+)")
_FIELD_PATTERN = re.compile(r"\{(\w+)(?::([1-9]\d?)?(d)?)?\}")

Fields = dict[str, list[str]]  # field name -> its text in each path


def _translate_field(token: str, excluded_character: str) -> tuple[str, str]:
    """Return the name and the regular expression of a field such as {id}, {id:d} or {id:4}."""
    match = _FIELD_PATTERN.fullmatch(token)
    if not match or (name := _FIELD_ALIASES.get(match[1], match[1])) not in _FIELD_NAMES:
        names = ", ".join(f"{{{name}}}" for name in _FIELD_NAMES)
        raise ValueError(f"the fields of layout are {names}, got {token}")
    width, is_numeric = match[2], match[3] or name == "frame"
    if width:
        return name, f"({'[0-9]' if is_numeric else '[^/]'}{{{width}}})"
    if is_numeric:
        return name, "(-1|[0-9]++)" if name == "id" else "([0-9]++)"
    return name, f"([^/{re.escape(excluded_character)}]+?)"


class LayoutPattern:
    """A named layout or a pattern. It matches the last components of a path."""

    def __init__(self, layout: str) -> None:
        self.layout = layout
        pattern = NAMED_LAYOUTS.get(layout, layout.replace("\\", "/").strip("/"))
        tokens = _TOKEN_PATTERN.split(pattern)  # literals alternate with fields and wildcards
        self.depth = pattern.count("/") + 1
        self._names, expressions = [], []
        for index, token in enumerate(tokens):
            if index % 2 == 0:
                if "{" in token or "}" in token:
                    raise ValueError(f"layout has an unmatched brace: {layout!r}")
                expressions.append(re.escape(token))
            elif token.startswith("*"):
                expressions.append("[^/]*?")
            else:  # after a wildcard, as in *_{id}, a field cannot contain its separator
                separator = tokens[index - 1][-1:]
                follows_wildcard = index > 1 and "*" in tokens[index - 2]
                name, expression = _translate_field(
                    token, separator if follows_wildcard and not separator.isalnum() else ""
                )
                self._names.append(name)
                expressions.append(expression)
        if not self._names:
            raise ValueError(
                f"layout must be one of {', '.join(NAMED_LAYOUTS)}, or a pattern with fields "
                f"such as {{camera}}_{{id}}_*, got {layout!r}"
            )
        self._expression = re.compile("".join(expressions), re.IGNORECASE)

    def parse_paths(self, files: RelativePaths) -> Fields:
        """Extract the fields. The pattern may omit the file extension."""
        fields: Fields = defaultdict(list)
        for parts in files:
            path = "/".join(parts[-self.depth :])
            match = self._expression.fullmatch(path.rpartition(".")[0])
            if (match := match or self._expression.fullmatch(path)) is None:
                raise ValueError(f"{'/'.join(parts)} does not match the layout {self.layout}")
            values: dict[str, str] = {}
            for name, value in zip(self._names, match.groups(), strict=True):
                if values.setdefault(name, value) != value:
                    raise ValueError(
                        f"{'/'.join(parts)} has both {values[name]!r} and {value!r} as its {name}"
                    )
            for name, value in values.items():
                fields[name].append(value)
        return dict(fields)
