"""Data sets of the tracked crops in videos and MOTChallenge image sequences."""

import configparser
from pathlib import Path

import numpy as np

from reidkit._utils.progress import log_notice
from reidkit.datasets.boxes import is_empty, round_boxes
from reidkit.datasets.dataset import Dataset, make_file_dataset
from reidkit.datasets.files import is_file, read_text
from reidkit.datasets.fragments import Crop, format_crop_path
from reidkit.datasets.images import convert_to_rgb
from reidkit.datasets.mot import read_track_file
from reidkit.datasets.sequence_discovery import SEQUENCE_INFO_NAME, Recording
from reidkit.datasets.tracks import select_track_samples
from reidkit.datasets.video import probe_video

_DEFAULT_FRAME_RATE = 30.0


def _read_sequence_info(directory: Path) -> dict[str, str]:
    if not is_file(path := directory / SEQUENCE_INFO_NAME):
        return {}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(read_text(path))
        info = {key: value for section in parser.values() for key, value in section.items()}
        for key in info.keys() & {"framerate", "imwidth", "imheight"}:
            if not 1e-6 < float(info[key]) < 1e9:
                raise ValueError(f"{key} must be a positive number, got {info[key]}")
    except (configparser.Error, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
    return info


def _number_frames(paths: list[Path]) -> dict[int, str]:
    """Map frame numbers to files, such as 000001.jpg or frame_1.jpg. A file 0 is frame 1."""
    frames: dict[int, str] = {}
    for path in paths:
        digits = path.stem[len(path.stem.rstrip("0123456789")) :]
        if not digits or frames.setdefault(int(digits), str(path)) != str(path):
            raise ValueError(f"the name of {path} must end in a unique frame number")
    return {number + (0 in frames): path for number, path in frames.items()}


def _probe_sequence(directory: Path, paths: list[Path]) -> tuple[int, int, float, dict[int, str]]:
    """Return the width, the height, the frame rate, and the file of each frame."""
    info = _read_sequence_info(directory)
    frames = _number_frames([p for p in paths if p.parent.name == info.get("imdir")] or paths)
    if "imwidth" in info and "imheight" in info:
        width, height = (int(float(info[key])) for key in ("imwidth", "imheight"))
    else:
        try:
            width, height = convert_to_rgb(first_path := frames[min(frames)]).size
        except ValueError as error:
            raise ValueError(f"{first_path}: {error}") from error
    return width, height, float(info.get("framerate", "nan")), frames


def _read_recording(
    recording: Recording, max_track_samples: int | None, encoding: str | None
) -> list[tuple[str, str, str, float]]:
    """Return (path, camera, track, timestamp) for each sample, in the order of the frames."""
    table = read_track_file(recording.track_path, encoding)
    if recording.frame_paths is None:
        width, height, frame_rate, frame_count = probe_video(str(recording.path))
        frame_files = None
    else:
        width, height, frame_rate, frame_files = _probe_sequence(
            recording.path, recording.frame_paths
        )
        frame_count = max(frame_files)
    if 0 < frame_count < table.frames.max(initial=0):
        raise ValueError(
            f"{recording.track_path} has boxes in frame {table.frames.max()}, "
            f"but {recording.path} ends at frame {frame_count}"
        )
    if np.isnan(frame_rate):
        frame_rate = _DEFAULT_FRAME_RATE
        log_notice(f"{recording.camera!r} states no frame rate; assuming {frame_rate:g} a second")
    boxes = round_boxes(table.boxes_xyxy, width, height)
    indices = np.flatnonzero(~is_empty(boxes))
    if max_track_samples is not None:
        indices = indices[select_track_samples(table.tracks[indices], None, max_track_samples)]
    samples = []
    for index in indices:
        frame, box = int(table.frames[index]), tuple(boxes[index].tolist())
        if frame_files is None:
            crop = Crop(str(recording.path), frame, box)
        else:  # a missing frame is reported when it is read, like any missing image
            missing_path = str(Path(frame_files[frame_count]).with_stem(f"{frame:06d}"))
            crop = Crop(frame_files.get(frame, missing_path), None, box)
        track, seconds = str(table.tracks[index]), (frame - 1) / frame_rate
        samples.append((format_crop_path(crop), recording.camera, track, seconds))
    return samples


def read_recordings(
    recordings: list[Recording], max_track_samples: int | None, encoding: str | None
) -> Dataset:
    samples = [
        sample
        for recording in recordings
        for sample in _read_recording(recording, max_track_samples, encoding)
    ]
    if not samples:
        raise ValueError(f"{recordings[0].track_path} has no box of a person inside the frame")
    paths, cameras, tracks, timestamps = map(list, zip(*samples, strict=True))
    is_video = recordings[0].frame_paths is None
    layout = "video" if is_video else "MOTChallenge"
    log_notice(
        f"Taking the tracks of {recordings[0].camera!r} from {recordings[0].track_path.name!r}"
    )
    return make_file_dataset(paths, layout, cameras=cameras, tracks=tracks, timestamps=timestamps)
