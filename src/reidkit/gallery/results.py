"""The values that a gallery's methods return."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from reidkit._utils.labels import Label


class Entry(NamedTuple):
    """The stored fields of one entry. A field that was not given is None.

    Attributes
    ----------
    key : str
        The entry's unique name.
    label : int, str or None
        The identity.
    camera : int, str or None
        The camera.
    track : int, str or None
        The track id within `camera`.
    timestamp : float or None
        The time in POSIX seconds.
    source : str or None
        The absolute path of the image, if the entry came from a file.
    """

    key: str
    label: Label
    camera: Label
    track: Label
    timestamp: float | None
    source: str | None


class _MatchTuple(NamedTuple):
    key: str
    label: Label
    camera: Label
    distance: float
    probability: float | None


class Match(_MatchTuple):
    """One search result: a tuple of the first five attributes, with two more by name only.

    Attributes
    ----------
    key : str
        The entry's key.
    label : int, str or None
        The entry's identity.
    camera : int, str or None
        The entry's camera.
    distance : float
        The model's distance from the query to the entry.
    probability : float or None
        The probability of the same identity, if that is as likely to be among the searched
        entries as not. None if the gallery has fewer than 10 identities and the model was not
        calibrated on its cameras.
    track : int, str or None
        The entry's track id within `camera`.
    timestamp : float or None
        The entry's time in POSIX seconds.
    """

    track: Label = None
    timestamp: float | None = None

    def __new__(
        cls, *fields: Any, track: Label = None, timestamp: float | None = None, **named_fields: Any
    ) -> Self:
        match = super().__new__(cls, *fields, **named_fields)
        match.track, match.timestamp = track, timestamp
        return match

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"track": self.track, "timestamp": self.timestamp}

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**self._asdict() | changes)

    def __repr__(self) -> str:
        return f"Match({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


class AddedKeys(list[str]):
    """The key of each sample passed to an `add` method, and the effect of that call.

    Attributes
    ----------
    added_count : int
        The number of new entries.
    updated_count : int
        The number of existing entries whose embedding or fields changed.
    unchanged_count : int
        The number of samples that were skipped, because the gallery already held them.
    """

    def __init__(self, keys: Iterable[str] = ()) -> None:
        super().__init__(keys)
        self.added_count = self.updated_count = 0

    @property
    def unchanged_count(self) -> int:
        return len(self) - self.added_count - self.updated_count
