"""Pairing of videos and MOTChallenge image sequences with their track files."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from reidkit.datasets.decoding import IMAGE_SUFFIXES
from reidkit.datasets.files import RelativePaths, list_files
from reidkit.datasets.mot import is_ground_truth, is_track_file
from reidkit.datasets.video import VIDEO_SUFFIXES

SEQUENCE_INFO_NAME = "seqinfo.ini"
_FRAME_DIRECTORY_NAME = "img1"
_TRACK_SUFFIXES = (".txt", ".csv")


@dataclass(frozen=True, eq=False)
class Recording:
    """A video or an image sequence of one camera, and its track file."""

    camera: str
    path: Path  # the video, or the directory of the sequence
    frame_paths: list[Path] | None  # None for a video
    track_path: Path


class _Listing:
    """The videos, image sequences and possible track files below `root`."""

    def __init__(self, root: Path, files: RelativePaths) -> None:
        self.has_images = False
        self.frames: dict[Path, list[Path] | None] = {}  # by `Recording.path`
        self.tables_by_stem: dict[str, list[Path]] = defaultdict(list)
        self.tables_by_directory: dict[Path, list[Path]] = defaultdict(list)
        described = {parts[:-1] for parts in files if parts[-1] == SEQUENCE_INFO_NAME}
        self.has_sequence_info = bool(described)
        sequences, videos = defaultdict(list), []
        for parts in files:
            name = parts[-1].lower()
            if name.endswith(IMAGE_SUFFIXES):
                self.has_images = True
                if len(parts) > 1 and (
                    parts[-2] == _FRAME_DIRECTORY_NAME or parts[:-2] in described
                ):
                    sequences[parts[:-2]].append(root.joinpath(*parts))
            elif name.endswith(VIDEO_SUFFIXES):
                videos.append(parts)
        self.frames |= {root.joinpath(*parts): paths for parts, paths in sequences.items()}
        # A video inside a sequence is a rendering of its frames.
        self.frames |= {root.joinpath(*each): None for each in videos if each[:-1] not in sequences}
        for parts in files if self.frames else []:
            if parts[-1].lower().endswith(_TRACK_SUFFIXES) and parts[-2:-1] != ("det",):
                path = root.joinpath(*parts)
                self.tables_by_stem[path.stem].append(path)
                directory = path.parent.parent if path.parent.name == "gt" else path.parent
                self.tables_by_directory[directory].append(path)
        self.paths_by_directory: dict[Path, list[Path]] = defaultdict(list)
        for path in self.frames:
            self.paths_by_directory[self.get_directory(path)].append(path)

    def get_directory(self, path: Path) -> Path:
        return path.parent if self.frames[path] is None else path

    def get_stem(self, path: Path) -> str:
        return path.stem if self.frames[path] is None else path.name

    def find_track_paths(self, path: Path) -> list[Path]:
        """Return the candidates: named after `path`, or else in a directory that has only it."""
        directory = self.get_directory(path)
        named = self.tables_by_stem[self.get_stem(path)]
        if nearby := [each for each in named if each.parent in (directory, path.parent)]:
            return [each for each in nearby if is_track_file(each)] or nearby[:1]
        candidates = [each for each in named if each.parent not in self.paths_by_directory]
        if not candidates and len(self.paths_by_directory[directory]) == 1:
            candidates = self.tables_by_directory[directory]
        candidates = [each for each in candidates if each.name == "gt.txt" or is_track_file(each)]
        results = [each for each in candidates if not is_ground_truth(each)]
        return results or [each for each in candidates if each.name == "gt.txt"] or candidates

    def make_recordings(self, track_paths: dict[Path, Path]) -> list[Recording]:
        """Name each camera after its recording, with enough directories to be unique."""
        names = {}
        for path, track_path in track_paths.items():
            directory, stem = self.get_directory(path), self.get_stem(path)
            is_in_own_directory = track_path.parent == directory / "gt"
            names[path] = directory.parts if is_in_own_directory else (*path.parent.parts, stem)
        while len(names) > 1 and len({parts[-1:] for parts in names.values()}) == 1:
            if len(set(names.values())) == 1:  # such as east.avi and east.mp4
                break
            names = {path: parts[:-1] for path, parts in names.items()}
        if len(set(names.values())) < len(names):
            first, second, *_ = sorted(
                names, key=lambda path: -[*names.values()].count(names[path])
            )
            raise ValueError(f"{first} and {second} have the same name; pass or keep only one")
        depth = 1
        while len({parts[-depth:] for parts in names.values()}) < len(names):
            depth += 1
        return [
            Recording("/".join(names[path][-depth:]), path, self.frames[path], track_path)
            for path, track_path in sorted(track_paths.items())
        ]


def _require_one_track_path(path: Path, candidates: list[Path]) -> Path:
    if not candidates:
        raise ValueError(
            f"{path} has no track file: expected a tracker's result in the MOTChallenge format, "
            f"named {path.stem}.txt, or gt/gt.txt"
        )
    if len(candidates) > 1:
        raise ValueError(
            f"{path} has several track files, such as {candidates[0]} and {candidates[1]}; "
            "pass the one to use instead"
        )
    return candidates[0]


def find_recordings(root: Path, files: RelativePaths) -> list[Recording]:
    """Return the recordings in a directory or zip, or [] if it is an ordinary tree of images."""
    listing = _Listing(root, files)
    candidates = {path: listing.find_track_paths(path) for path in listing.frames}
    has_tracks = any(is_track_file(path) for paths in candidates.values() for path in paths)
    if listing.has_images and not (has_tracks or listing.has_sequence_info):
        return []
    return listing.make_recordings(
        {path: _require_one_track_path(path, paths) for path, paths in candidates.items()}
    )


def _list_directory(directory: Path, stem: str) -> _Listing:
    """List the files that may belong to a recording in `directory`, or to the sequence `stem`."""
    files: RelativePaths = []
    for path in sorted(directory.iterdir()):
        if path.is_file() and not path.name.startswith("."):
            files.append((path.name,))
        elif path.is_dir() and (
            path.name in ("gt", _FRAME_DIRECTORY_NAME, stem)
            or (directory / SEQUENCE_INFO_NAME).exists()
        ):
            files += [(path.name, *parts) for parts in list_files(path)]
    return _Listing(directory, files)


def find_video_recording(video_path: Path) -> list[Recording]:
    listing = _list_directory(video_path.parent, video_path.stem)
    listing.frames[video_path] = None
    track_path = _require_one_track_path(video_path, listing.find_track_paths(video_path))
    return listing.make_recordings({video_path: track_path})


def find_track_file_recording(track_path: Path) -> list[Recording]:
    """Find the recording in the directory of `track_path`, or in its parent."""
    for directory in track_path.parents[:2]:
        listing = _list_directory(directory, track_path.stem)
        paths = [path for path in listing.frames if listing.get_stem(path) == track_path.stem]
        if len(paths := paths or list(listing.frames)) == 1:
            return listing.make_recordings({paths[0]: track_path})
    raise ValueError(
        f"{track_path} is a track file, but no video or image sequence named "
        f"{track_path.stem} is in its directory or the one above"
    )
