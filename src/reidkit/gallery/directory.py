"""File access within a gallery directory whose exclusive lock is held."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from reidkit._utils.atomic import copy_permissions, sync_descriptor, write_atomically
from reidkit.gallery import database
from reidkit.gallery.locking import is_directory_at
from reidkit.gallery.schema import Manifest
from reidkit.storage.signatures import GALLERY_ENTRIES


@dataclass(frozen=True)
class LockedDirectory:
    """Files are opened through `descriptor`, so none is written in a directory moved to `path`."""

    path: Path
    descriptor: int

    def open_file(self, name: str, mode: str = "r+b") -> BinaryIO:
        def open_descriptor(name: str, flags: int) -> int:
            return os.open(name, flags, 0o600, dir_fd=self.descriptor)

        return open(name, mode, opener=open_descriptor)  # type: ignore[return-value]

    def list_files(self) -> list[str]:
        return os.listdir(self.descriptor)  # noqa: PTH208

    def rename_file(self, name: str, new_name: str) -> None:
        os.replace(name, new_name, src_dir_fd=self.descriptor, dst_dir_fd=self.descriptor)

    def delete_file(self, name: str) -> None:
        os.unlink(name, dir_fd=self.descriptor)

    def set_permissions(self, name: str) -> None:
        """Give a file the manifest's permissions or, in a new gallery, the directory's."""
        try:
            status = os.stat(GALLERY_ENTRIES, dir_fd=self.descriptor)
        except FileNotFoundError:
            status = os.fstat(self.descriptor)
        with self.open_file(name) as file:
            copy_permissions(os.stat_result((status.st_mode & 0o666, *status[1:])), file.fileno())

    def sync(self) -> None:
        sync_descriptor(self.descriptor)

    def read_manifest(self) -> Manifest | None:
        """Return the manifest, or None if the gallery has format 1."""
        manifest = database.read_manifest(self.path)
        self._require_unmoved()
        return manifest

    def replace_manifest(self, manifest: Manifest) -> None:
        """Commit. If the directory is moved after the check, the rename finds no file and fails."""
        with write_atomically(self.path / GALLERY_ENTRIES, overwrite=True) as partial_path:
            self._require_unmoved()
            database.write_manifest(partial_path, manifest)
            self.set_permissions(partial_path.name)

    def _require_unmoved(self) -> None:
        if not is_directory_at(self.descriptor, self.path):
            raise OSError(f"the gallery {self.path} was replaced during a write; repeat the write")
