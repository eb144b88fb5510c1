"""Escaping of labels in a CSV file, so that a spreadsheet neither evaluates nor converts them."""

import re

from reidkit.datasets.label_text import parse_label

# A spreadsheet keeps a short integer, and text that starts with a letter, unless it is a Boolean
# or a date such as "Mar 1".
_PRESERVED_PATTERN = re.compile(
    r"(?is)0|[1-9][0-9]{0,10}"
    r"|(?!(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)[^\W\d].*"
)


def _needs_escape(label: str) -> bool:
    if label.startswith("'"):
        return _needs_escape(label.lstrip("'"))
    return bool(label) and not (_PRESERVED_PATTERN.fullmatch(label) and parse_label(label) == label)


def escape_label(label: str) -> str:
    """Prefix an apostrophe if a spreadsheet or a manifest would not read `label` as it is."""
    return f"'{label}" if _needs_escape(label) else label


def is_escaped_label(cell: str) -> bool:
    """Whether `cell` is `escape_label(cell[1:])`. A name such as "'t Hart" is not."""
    return cell.startswith("'") and _needs_escape(cell[1:])
