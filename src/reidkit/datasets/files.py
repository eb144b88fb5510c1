"""File access that supports zip members, such as `VIPeR.zip/VIPeR/cam_a/000_45.bmp`."""

import errno
import io
import os
import sys
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from reidkit.datasets.fragments import Crop, parse_crop_path

MAX_FILE_BYTES = 256 << 20  # uncompressed size of one zip member
MAX_ZIP_BYTES = 1 << 40
MAX_TEXT_BYTES = 1 << 30
_MAX_COMPRESSION_RATIO = 200  # applies above 1 GiB uncompressed; photographs reach about 3
_UTF8_NAME_FLAG = 0x800
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")

RelativePaths = list[tuple[str, ...]]  # each path as a tuple of components


def _get_member_name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    # macOS and Linux write UTF-8 names without the flag, which `zipfile` decodes as CP437.
    if not (info.flag_bits & _UTF8_NAME_FLAG or name.isascii()):
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")  # some Windows programs write backslashes


class _Archive:
    def __init__(self, path: Path) -> None:
        try:
            self.zip = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
            raise ValueError(f"{path} is not a zip file or is truncated") from error
        self.members = {}
        for info in self.zip.infolist():
            *directories, name = _get_member_name(info).split("/")
            if name:
                parts = [directory for directory in directories if directory not in ("", ".")]
                self.members["/".join([*parts, name])] = info
        uncompressed_bytes = sum(info.file_size for info in self.members.values())
        max_bytes = min(MAX_ZIP_BYTES, max(1 << 30, _MAX_COMPRESSION_RATIO * path.stat().st_size))
        if uncompressed_bytes > max_bytes:
            raise ValueError(
                f"{path} is too large: the uncompressed size is {uncompressed_bytes / 1e9:,.1f} GB"
                f", and the limit for this archive is {max_bytes / 1e9:,.1f} GB"
            )

    def read_member(self, info: zipfile.ZipInfo) -> bytes:
        if info.file_size > MAX_FILE_BYTES:
            raise ValueError(
                f"too large: the uncompressed size is {info.file_size:,} bytes, "
                f"and the limit is {MAX_FILE_BYTES >> 20} MiB"
            )
        try:
            return self.zip.read(info)
        except Exception as error:  # each decompressor has its own exception type
            raise ValueError(f"cannot extract {info.filename!r}: {error}") from error


@lru_cache(maxsize=4)
def _open_archive_cached(path: Path, *_cache_key: int) -> _Archive:
    return _Archive(path)


def _open_archive(path: Path) -> _Archive:
    file_stat = path.stat()
    # The process id is in the cache key because a forked child shares its parent's file offset.
    return _open_archive_cached(path, file_stat.st_mtime_ns, file_stat.st_size, os.getpid())


def _find_member(path: Path) -> tuple[_Archive, zipfile.ZipInfo] | None:
    archive_path = next((parent for parent in path.parents if parent.is_file()), None)
    if archive_path is None:
        return None
    archive = _open_archive(archive_path)
    member = archive.members.get(path.relative_to(archive_path).as_posix())
    return None if member is None else (archive, member)


def make_absolute_path(path: str | os.PathLike[str]) -> Path:
    """Normalize `path`. A symlink is resolved only before "..", since its name may be a label."""
    absolute_path = Path(path).expanduser().absolute()
    if ".." not in absolute_path.parts:
        return absolute_path
    result = Path()
    for part in absolute_path.parts:
        if part != "..":
            result /= part
        else:
            result = (Path(os.path.realpath(result)) if result.is_symlink() else result).parent
    return result


def is_file(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a regular file or a zip member."""
    try:
        return Path(path).is_file() or _find_member(Path(path)) is not None
    except (OSError, ValueError):
        return False


def find_crop(path: str | os.PathLike[str]) -> Crop | None:
    """Return the crop that the fragment of `path` selects, unless a file has that very name."""
    crop = parse_crop_path(os.fspath(path))
    return None if crop is None or is_file(path) else crop


def open_file(path: str | os.PathLike[str]) -> BinaryIO:
    path = Path(path)
    try:
        return path.open("rb")
    except (NotADirectoryError, FileNotFoundError):
        if (location := _find_member(path)) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path)) from None
    archive, member = location
    return io.BytesIO(archive.read_member(member))


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file or zip member, without its byte-order mark. `encoding` defaults to UTF-8."""
    with open_file(path) as file:
        if file.seek(0, os.SEEK_END) > MAX_TEXT_BYTES:
            raise ValueError(f"too large: the limit for a text file is {MAX_TEXT_BYTES >> 30} GiB")
        file.seek(0)
        try:
            if "\0" in (text := file.read().decode(encoding or "utf-8")):
                raise UnicodeError("contains a null character")
            return text.removeprefix("\ufeff")
        except LookupError as error:
            raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from error
        except UnicodeError as error:
            raise ValueError(
                f"not {encoding or 'UTF-8'} text; save it as UTF-8, or specify its encoding, "
                "as in --encoding cp1252 or --encoding utf-16 (encoding= in Python)"
            ) from error


def get_file_signature(path: str) -> tuple[int, int] | None:
    """Return (mtime_ns, size) of the file, archive or video that holds `path`, if it exists."""
    source = Path(crop.source if (crop := find_crop(path)) else path)
    file = next((candidate for candidate in (source, *source.parents) if candidate.is_file()), None)
    return None if file is None else (file.stat().st_mtime_ns, file.stat().st_size)


def _is_system_file(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _SYSTEM_DIRECTORIES


def list_files(root: Path) -> RelativePaths:
    """List a directory or zip as sorted tuples of path components, excluding system files."""
    if not root.is_file():
        return sorted(_walk_directory(root))
    members = (tuple(map(sys.intern, name.split("/"))) for name in _open_archive(root).members)
    return sorted(parts for parts in members if not any(map(_is_system_file, parts)))


def _walk_directory(root: Path) -> RelativePaths:
    files: RelativePaths = []
    pending: list[tuple[tuple[str, ...], frozenset[Path]]] = [((), frozenset())]
    while pending:
        parts, ancestors = pending.pop()
        directory = root.joinpath(*parts)
        if (resolved_path := directory.resolve()) in ancestors:  # symlink cycle
            continue
        ancestors |= {resolved_path}
        with os.scandir(directory) as entries:
            for entry in entries:
                if _is_system_file(entry.name):
                    continue
                if entry.is_dir():
                    pending.append(((*parts, entry.name), ancestors))
                else:
                    files.append((*parts, entry.name))
    return files


def join_paths(root: Path, files: RelativePaths) -> list[str]:
    prefix = str(root / "_").removesuffix("_")
    return [prefix + os.sep.join(parts) for parts in files]  # noqa: PTH118  (Path is slow)
