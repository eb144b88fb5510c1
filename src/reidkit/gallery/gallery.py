"""The public interface of a gallery."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

from numpy.typing import ArrayLike

from reidkit.datasets.dataset import Dataset
from reidkit.datasets.files import make_absolute_path
from reidkit.gallery.additions import add_entries
from reidkit.gallery.editing import relabel_entries, remove_entries
from reidkit.gallery.filters import EntryFilter, find_key_rows
from reidkit.gallery.inputs import EntryBatch, QueryBatch, as_embeddings
from reidkit.gallery.linking import TrackIdentities, link_snapshot
from reidkit.gallery.listing import list_cameras, list_records, summarize_entries
from reidkit.gallery.model import GalleryModel, ModelChangedError, embed_samples, validate_model
from reidkit.gallery.reembedding import reembed_entries
from reidkit.gallery.results import AddedKeys, Entry, Match
from reidkit.gallery.search import SearchOptions, search_snapshot
from reidkit.gallery.snapshot import Snapshot
from reidkit.gallery.store import Store, create_store
from reidkit.storage.encoding import compute_fingerprint
from reidkit.storage.signatures import is_gallery


class Gallery:
    """A directory of searchable embeddings, with the model that produced them.

    A write that has returned survives a crash. Threads and processes may search and write
    concurrently, and each call sees the latest commit at `path`. Corrupt data raises ValueError.

    Labels, cameras and tracks are integers or strings, compared after normalization: 7, 7.0 and
    "7" are equal, and "007" is not. A time is a datetime, a numpy.datetime64, POSIX seconds or
    ISO 8601 text, in UTC unless it has an offset.

    Parameters
    ----------
    path : str or path-like
        An existing gallery. `Gallery.create` makes a new one.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the directory.
    model : ReIdentifier, learner or Pipeline
        The gallery's current model.

    Examples
    --------
    >>> import tempfile, reidkit as rk
    >>> data = rk.make_pedestrians(12)
    >>> model = rk.ReIdentifier("elf6").fit(data.images, data.ids)
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     gallery = rk.Gallery.create(f"{directory}/site.gallery", model)
    ...     keys = gallery.add(data.images, labels=data.ids)
    ...     gallery.search([data.images[6]], k=1)[0][0].label
    3
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = make_absolute_path(path)
        if not self.path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        if not is_gallery(self.path):
            raise ValueError(f"{path} is not a reidkit gallery")
        self._store = Store(self.path)
        self._caller_model = self._store.load_model()  # the source of the caller's own embeddings

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Open a gallery of this or any earlier release. Only a write upgrades its format.

        Parameters
        ----------
        path : str or path-like
            The gallery's directory, which may be read-only.

        Returns
        -------
        gallery : Gallery
        """
        return cls(path)

    @classmethod
    def create(cls, path: str | os.PathLike[str], model: Any, *, exist_ok: bool = False) -> Self:
        """Create an empty gallery that holds a copy of `model`.

        Parameters
        ----------
        path : str or path-like
            A new directory, which only its owner can read, or an empty one, whose permissions
            also apply to the gallery's files.
        model : ReIdentifier, learner or Pipeline of them
            A fitted model.
        exist_ok : bool, default=False
            Whether to open an existing gallery, if its model produces the same embeddings.

        Returns
        -------
        gallery : Gallery
        """
        path = make_absolute_path(path)
        validate_model(model)
        if not path.parent.is_dir():
            raise FileNotFoundError(f"the directory {path.parent} does not exist")
        if create_store(path, model):
            return cls(path)
        if not (exist_ok and is_gallery(path)):
            advice = "; open it to add to it" if is_gallery(path) else ", and is not a gallery"
            raise FileExistsError(f"{path} exists{advice}")
        gallery = cls(path)
        if gallery._caller_model.fingerprint != compute_fingerprint(model):
            raise ValueError(
                f"{path} was made with another model; reindex it, or use a new gallery"
            )
        return gallery

    @property
    def model(self) -> Any:
        return self._store.load_model().adapter.model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def __len__(self) -> int:
        return self._store.read(lambda snapshot: snapshot.manifest.entry_count)

    def __contains__(self, key: object) -> bool:
        return self._store.read(lambda snapshot: bool(find_key_rows(snapshot, [key])[0] >= 0))

    def keys(self) -> list[str]:
        """List the keys.

        Returns
        -------
        keys : list of str
            In the order in which the embeddings were added.
        """
        return [record.key for record in self._store.read(list_records)]

    def cameras(self) -> list[str]:
        """List the cameras of the entries.

        Returns
        -------
        cameras : list of str
            The distinct cameras as text, sorted.
        """
        return self._store.read(list_cameras)

    def summary(self) -> dict[str, int]:
        """Count the entries and their distinct fields.

        Returns
        -------
        summary : dict of str to int
            Has the keys "images", "people", "cameras" and "unlabelled", and "tracks" if any entry
            has a track.
        """
        return self._store.read(summarize_entries)

    def thumbnail(self, key: str) -> bytes | None:
        """Read an entry's thumbnail.

        Parameters
        ----------
        key : str
            The entry's key.

        Returns
        -------
        jpeg : bytes or None
            A JPEG of at most 64 x 128 pixels. None if the key is unknown or had no image.
        """

        def read_thumbnail(snapshot: Snapshot) -> bytes | None:
            rows = find_key_rows(snapshot, [key])
            return None if rows[0] < 0 else snapshot.read_thumbnails(rows)[0]

        return self._store.read(read_thumbnail)

    def list_entries(
        self,
        *,
        labels: Any = None,
        in_cameras: Any = None,
        since: Any = None,
        until: Any = None,
        exclude_keys: Any = None,
    ) -> list[Entry]:
        """List the stored fields of the entries that pass all the given filters.

        Parameters
        ----------
        labels : label or iterable of labels, default=None
            Keep only these identities.
        in_cameras : label or iterable of labels, default=None
            Keep only the entries from these cameras.
        since, until : time, default=None
            Keep only the entries with a timestamp in this range, which includes both ends.
        exclude_keys : str or iterable of str, default=None
            Leave out these entries.

        Returns
        -------
        entries : list of Entry
            In the order in which the embeddings were added.
        """
        entry_filter = EntryFilter.from_inputs(in_cameras, since, until, exclude_keys, labels)
        records = self._store.read(lambda snapshot: list_records(snapshot, entry_filter))
        return [Entry._make(record[: len(Entry._fields)]) for record in records]

    def add(
        self,
        X: Any,
        labels: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        *,
        keys: Iterable[Any] | None = None,
        tracks: ArrayLike | None = None,
        timestamps: Any = None,
    ) -> AddedKeys:
        """Embed samples and store them.

        An entry with the same key is updated. It keeps the fields that are not given, unless its
        file now holds a different image. A long call commits in batches, and skips the stored
        samples when it is repeated.

        Parameters
        ----------
        X : sequence of images, or array-like of shape (n_samples, n_features)
            Paths, PIL images or arrays; or feature rows, if the model takes those.
        labels : label or array-like of shape (n_samples,), default=None
            The identity of all samples or of each. None and NaN mean unknown.
        cameras : label or array-like of shape (n_samples,), default=None
            The camera of all samples or of each.
        keys : iterable of length n_samples, default=None
            Unique names, converted to str. None uses a file's absolute path or an array's hash.
        tracks : label or array-like of shape (n_samples,), default=None
            The track id, within its camera, of all samples or of each.
        timestamps : time or array-like of shape (n_samples,), default=None
            The time of all samples or of each.

        Returns
        -------
        keys : AddedKeys
            A list with each sample's key, and the counts of added, updated and unchanged ones.
        """
        entries = EntryBatch.from_inputs(X, None, keys, labels, cameras, tracks, timestamps)
        return add_entries(self._store, entries)

    def add_embeddings(
        self,
        embeddings: ArrayLike,
        labels: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        *,
        keys: Iterable[Any] | None = None,
        tracks: ArrayLike | None = None,
        timestamps: Any = None,
        images: Any = None,
    ) -> AddedKeys:
        """Store embeddings that the caller has computed. An entry with the same key is updated.

        Parameters
        ----------
        embeddings : array-like of shape (n_samples, n_dimensions)
            The output of `model.embed`, which equals `model.transform` except for XQDA and NLML.
        labels : label or array-like of shape (n_samples,), default=None
            The identity of all samples or of each. None and NaN mean unknown.
        cameras : label or array-like of shape (n_samples,), default=None
            The camera of all samples or of each.
        keys : iterable of length n_samples, default=None
            Unique names, converted to str. None uses the absolute path of the image, if that is a
            file, and otherwise the embedding's hash.
        tracks : label or array-like of shape (n_samples,), default=None
            The track id, within its camera, of all samples or of each.
        timestamps : time or array-like of shape (n_samples,), default=None
            The time of all samples or of each.
        images : sequence of n_samples images, default=None
            The images behind the embeddings, for thumbnails and for `reindex`.

        Returns
        -------
        keys : AddedKeys
            A list with each sample's key, and the counts of added, updated and unchanged ones.

        Raises
        ------
        ValueError
            If the gallery's model has been replaced by anything but this object's `reindex`.
        """
        matrix = as_embeddings(embeddings, self._caller_model.dimension)
        entries = EntryBatch.from_inputs(
            matrix, images, keys, labels, cameras, tracks, timestamps, has_embeddings=True
        )
        return add_entries(self._store, entries, self._caller_model)

    def add_dataset(self, data: Dataset) -> AddedKeys:
        """Add the samples of a data set, with their ids, cameras, tracks and timestamps.

        Parameters
        ----------
        data : Dataset
            Images or stored features. Distractors get no label. The keys are `data.paths`; a
            relative path that a different sample has taken gets the suffix "#" and a hash.

        Returns
        -------
        keys : AddedKeys
            A list with each sample's key, and the counts of added, updated and unchanged ones.
        """
        data, labels = (
            self._store.load_model().adapter.select_features(data),
            data.ids.astype(object),
        )
        labels[data.distractors] = None
        columns = data.paths, labels, data.cameras, data.tracks, data.timestamps
        entries = EntryBatch.from_inputs(
            data.samples, data.images, *columns, has_path_keys=data.paths is not None
        )
        return add_entries(self._store, entries)

    def search(
        self,
        queries: Any,
        k: int = 10,
        cameras: ArrayLike | None = None,
        in_cameras: Any = None,
        *,
        false_accept_rate: float | None = None,
        group_by: Literal["track", "label"] | None = None,
        since: Any = None,
        until: Any = None,
        exclude_keys: Any = None,
    ) -> list[list[Match]]:
        """Find the exact k nearest entries to each query, by the model's distance.

        Parameters
        ----------
        queries : sequence of n_queries images, or array-like of shape (n_queries, n_features)
            A query that is itself a list is several samples of one identity, whose distances to
            an entry are averaged.
        k : int, default=10
            The maximum number of matches per query.
        cameras : label or array-like of shape (n_queries,), default=None
            The camera of all queries or of each.
        in_cameras : label or iterable of labels, default=None
            Keep only the entries from these cameras.
        false_accept_rate : float in (0, 1), default=None
            Drop distant matches, so that this fraction of impostor queries returns a match. It
            raises ValueError if the gallery has fewer than 10 identities and the model was not
            calibrated on its cameras.
        group_by : {"track", "label"}, default=None
            Return only the nearest entry of each track or label. An entry without one is a group.
        since, until : time, default=None
            Keep only the entries with a timestamp in this range, which includes both ends.
        exclude_keys : str or iterable of str, default=None
            Leave out these entries.

        Returns
        -------
        matches : list of list of Match, of length n_queries
            Nearest first.
        """
        entry_filter = EntryFilter.from_inputs(in_cameras, since, until, exclude_keys)
        options = SearchOptions(k, entry_filter, group_by, false_accept_rate)
        batch = QueryBatch.from_samples(queries, cameras)
        while len(batch):
            model = self._store.load_model()
            embeddings = embed_samples(model.adapter, batch.samples, batch.cameras)
            with suppress(ModelChangedError):  # a concurrent `reindex` has committed
                return self._search(model, replace(batch, samples=embeddings), options)
        return []

    def search_embeddings(
        self,
        embeddings: Any,
        k: int = 10,
        cameras: ArrayLike | None = None,
        in_cameras: Any = None,
        *,
        false_accept_rate: float | None = None,
        group_by: Literal["track", "label"] | None = None,
        since: Any = None,
        until: Any = None,
        exclude_keys: Any = None,
    ) -> list[list[Match]]:
        """Find the exact k nearest entries to embeddings that the caller has computed.

        Parameters
        ----------
        embeddings : array-like of shape (n_queries, n_dimensions), or list of n_queries matrices
            The output of `model.embed`, which equals `model.transform` except for XQDA and NLML.
            A matrix in a list is several samples of one identity, whose distances are averaged.
        k : int, default=10
            The maximum number of matches per query.
        cameras : label or array-like of shape (n_queries,), default=None
            The camera of all queries or of each.
        in_cameras : label or iterable of labels, default=None
            Keep only the entries from these cameras.
        false_accept_rate : float in (0, 1), default=None
            Drop distant matches, so that this fraction of impostor queries returns a match. It
            raises ValueError if the gallery has fewer than 10 identities and the model was not
            calibrated on its cameras.
        group_by : {"track", "label"}, default=None
            Return only the nearest entry of each track or label. An entry without one is a group.
        since, until : time, default=None
            Keep only the entries with a timestamp in this range, which includes both ends.
        exclude_keys : str or iterable of str, default=None
            Leave out these entries.

        Returns
        -------
        matches : list of list of Match, of length n_queries
            Nearest first.

        Raises
        ------
        ValueError
            If the gallery's model has been replaced by anything but this object's `reindex`.
        """
        entry_filter = EntryFilter.from_inputs(in_cameras, since, until, exclude_keys)
        options = SearchOptions(k, entry_filter, group_by, false_accept_rate)
        batch = QueryBatch.from_embeddings(embeddings, cameras, self._caller_model.dimension)
        return self._search(self._caller_model, batch, options)

    def _search(
        self, model: GalleryModel, queries: QueryBatch, options: SearchOptions
    ) -> list[list[Match]]:
        return self._store.read(lambda snapshot: search_snapshot(snapshot, model, queries, options))

    def link_tracks(self) -> TrackIdentities:
        """Give each person one identity across cameras, from the stored embeddings.

        It works as `ReIdentifier.link_tracks` does. Entries without a track are left out, and
        labels are neither read nor changed.

        Returns
        -------
        identities : dict of (camera, track) to int
            Counting from 0, in the order in which the tracks were added.
        """
        while True:
            with suppress(ModelChangedError):  # a concurrent `reindex` has committed
                return self._store.read(partial(link_snapshot, model=self._store.load_model()))

    def set_labels(self, keys: Any, labels: Any) -> None:
        """Change the labels of entries, in one commit and without their images.

        Parameters
        ----------
        keys : str or iterable of n_keys str
            The entries. If one is unknown, ValueError is raised and nothing changes.
        labels : label or array-like of shape (n_keys,)
            One label for all keys, or one for each. None makes an entry unlabelled.
        """
        relabel_entries(self._store, keys, labels)

    def remove(
        self,
        keys: Any = None,
        labels: Any = None,
        *,
        cameras: Any = None,
        before: Any = None,
        strict: bool = False,
    ) -> int:
        """Remove entries in one commit, and overwrite their bytes in the gallery's files.

        `keys` and `labels` each select entries. `cameras` and `before` narrow that selection, or
        select alone. The model is unchanged, even if it was trained on a removed identity.

        Parameters
        ----------
        keys : str or iterable of str, default=None
            Entries to remove. A path may be relative to the working directory.
        labels : label or iterable of labels, default=None
            Identities to remove.
        cameras : label or iterable of labels, default=None
            Remove only entries from these cameras.
        before : time, default=None
            Remove only entries with an earlier timestamp. Those without a timestamp stay.
        strict : bool, default=False
            Whether to raise ValueError, and remove nothing, if a key, label or camera is unknown.

        Returns
        -------
        removed_count : int
        """
        return remove_entries(self._store, keys, labels, cameras, before, strict=strict)

    def reindex(self, model: Any, *, use_thumbnails: bool = False) -> None:
        """Replace the model and embed every entry again, in one commit. Keys and fields stay.

        Searches use the old model until the commit, and other writers wait for it.

        Parameters
        ----------
        model : ReIdentifier or Pipeline
            A fitted model that takes images.
        use_thumbnails : bool, default=False
            Whether to embed the stored thumbnail where the source file is unusable. A thumbnail
            is a small JPEG, so its matches are less accurate.

        Raises
        ------
        MissingSourcesError
            If a source file is missing or has changed, or an entry had none. Nothing changes.
        """
        validate_model(model)
        checksum = reembed_entries(self._store, model, use_thumbnails=use_thumbnails)
        if (stored_model := self._store.load_model()).checksum == checksum:
            self._caller_model = stored_model
