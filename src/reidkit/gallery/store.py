"""Consistent reads and exclusive writes of a gallery directory.

Writers hold the directory's lock. Readers take no lock: committed bytes change only after a later
commit has removed their rows, so a read is valid if no removal was committed while it ran.
"""

import os
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from reidkit import _core
from reidkit._utils.atomic import sync_path
from reidkit._utils.progress import log_notice
from reidkit.gallery import format1
from reidkit.gallery.database import ManifestCache
from reidkit.gallery.directory import LockedDirectory
from reidkit.gallery.locking import lock_directory
from reidkit.gallery.model import GalleryModel, load_model
from reidkit.gallery.recovery import delete_temporary_files, finish_write, is_temporary_file
from reidkit.gallery.schema import FORMAT_VERSION, CorruptionError, Manifest
from reidkit.gallery.snapshot import Snapshot
from reidkit.gallery.writing import commit_generation, make_empty_manifest, stage_model
from reidkit.storage.signatures import is_gallery

Result = TypeVar("Result")

_UNLOCKED_READ_ATTEMPTS = 2
_MIN_REMOVED_ROWS_TO_COMPACT = 1024


@contextmanager
def _lock_for_writing(path: Path) -> Iterator[LockedDirectory]:
    """Lock `path`. If the block fails, its uncommitted data is discarded."""
    with lock_directory(path, exclusive=True) as descriptor:
        directory = LockedDirectory(path, descriptor)
        try:
            yield directory
        except BaseException as error:
            with suppress(OSError, ValueError):  # the next writer tries again
                finish_write(directory)
            if isinstance(error, OSError) and error.errno and os.sep not in str(error.filename):
                error.filename = str(path)  # it was None, or relative to `descriptor`
            raise


def _is_empty(path: Path) -> bool:
    """Whether `path` is a directory with no files but those of an interrupted `create_store`."""
    return path.is_dir() and all(is_temporary_file(file.name, None) for file in path.iterdir())


def create_store(path: Path, model: Any) -> bool:
    """Create an empty gallery. Return False if `path` exists and is not an empty directory."""
    is_new_directory = False
    with suppress(FileExistsError):
        path.mkdir(0o700)
        is_new_directory = True
    if not _is_empty(path):
        return False
    try:
        with _lock_for_writing(path) as directory:
            if not _is_empty(path):
                return False
            try:
                commit_generation(directory, stage_model(directory, model))
            except BaseException:
                if not is_gallery(path):
                    delete_temporary_files(directory, None)
                raise
            finish_write(directory)
    except BaseException:
        if is_new_directory:
            with suppress(OSError):
                path.rmdir()
        raise
    sync_path(path.parent)
    return True


class Store:
    """Caches the model and the latest snapshot, and validates both on each use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest_cache = ManifestCache(path)
        self._model: GalleryModel | None = None
        self._snapshot: Snapshot | None = None

    def load_model(self) -> GalleryModel:
        """Return the gallery's current model."""
        with self._report_corruption():
            if (model := self._model) and model.checksum == self._read_manifest().model_checksum:
                return model
        return self._run_consistently(self._load_model)

    def read(self, operation: Callable[[Snapshot], Result]) -> Result:
        """Return `operation(snapshot)`. It is called again if a removal overlaps with it."""
        return self._run_consistently(lambda manifest: operation(self._load_snapshot(manifest)))

    @contextmanager
    def write(self) -> Iterator[tuple[LockedDirectory, Snapshot]]:
        """Yield the locked directory and its state, for at most one commit."""
        with self._report_corruption(), _lock_for_writing(self.path) as directory:
            manifest = finish_write(directory) or self._migrate(directory)
            yield directory, self._load_snapshot(manifest)
            try:
                manifest = finish_write(directory) or manifest
            except OSError as error:
                raise OSError(
                    f"the change to {self.path} is committed, but the replaced data is not erased "
                    f"until the next write: {error}"
                ) from error
            if manifest.removed_count >= max(manifest.entry_count, _MIN_REMOVED_ROWS_TO_COMPACT):
                self._compact(directory, manifest)

    def _run_consistently(self, operation: Callable[[Manifest], Result]) -> Result:
        with self._report_corruption():
            for _ in range(_UNLOCKED_READ_ATTEMPTS):
                manifest = self._read_manifest()
                try:
                    result = operation(manifest)
                except (OSError, ValueError):
                    if self._has_no_later_removal(manifest):
                        raise
                else:
                    if self._has_no_later_removal(manifest):
                        return result
            with lock_directory(self.path, exclusive=False):
                return operation(self._read_manifest())

    def _has_no_later_removal(self, manifest: Manifest) -> bool:
        latest = self._read_manifest()
        is_same_generation = latest.generation == manifest.generation
        return is_same_generation and latest.removed_count == manifest.removed_count

    def _read_manifest(self) -> Manifest:
        return self._manifest_cache.read() or format1.make_manifest(self.path)

    def _load_model(self, manifest: Manifest) -> GalleryModel:
        model = self._model
        if model is None or model.checksum != manifest.model_checksum:
            self._model = model = load_model(self.path, manifest)
        return model

    def _load_snapshot(self, manifest: Manifest) -> Snapshot:
        snapshot = self._snapshot
        if manifest.version == FORMAT_VERSION:
            snapshot = Snapshot.map_files(self.path, manifest, snapshot)
        elif snapshot is None or snapshot.manifest.generation != manifest.generation:
            dimension = self._load_model(manifest).dimension
            snapshot = format1.Format1Snapshot(self.path, manifest, dimension)
        self._snapshot = snapshot
        return snapshot

    def _migrate(self, directory: LockedDirectory) -> Manifest:
        """Convert format 1. The database stays complete until the manifest replaces it."""
        model = self._load_model(self._read_manifest())
        log_notice(f"Upgrading {self.path} to gallery format {FORMAT_VERSION}")
        self._snapshot = None
        manifest = make_empty_manifest(model.checksum, model.fingerprint, model.dimension)
        with format1.lock_database(self.path) as connection:
            commit_generation(
                directory, manifest, format1.read_batches(connection, model.dimension)
            )
        return self._read_manifest()

    def _compact(self, directory: LockedDirectory, manifest: Manifest) -> None:
        """Free the space of erased rows. A failure is not an error, since the write is complete."""
        live_bytes = sum(manifest.file_sizes.values()) * manifest.entry_count // manifest.row_count
        if shutil.disk_usage(self.path).free < live_bytes:  # else each write would fill the disk
            return
        try:
            snapshot = self._load_snapshot(manifest)
            empty_manifest = make_empty_manifest(
                manifest.model_checksum, manifest.model_fingerprint, manifest.embedding_dimension
            )
            batches = snapshot.copy_rows(snapshot.sort_rows(snapshot.live_rows))
            commit_generation(directory, empty_manifest, batches)
        except (OSError, ValueError) as error:
            log_notice(f"The space of the removed entries is not freed yet: {error}")
        self._snapshot = None  # its mappings would keep the deleted files allocated
        finish_write(directory)

    @contextmanager
    def _report_corruption(self) -> Iterator[None]:
        try:
            yield
        except (CorruptionError, _core.ChecksumError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is a damaged gallery: {error}") from error
