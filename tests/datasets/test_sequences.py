import pickle
import shutil

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reidkit as rk
from reidkit.datasets import crop_cache, video
from reidkit.datasets.files import get_file_signature
from tests.helpers import write_images

FRAMES = np.random.default_rng(0).integers(256, size=(40, 48, 64, 3), dtype=np.uint8)
# 5 tracks of 20 frames. Track t starts in frame 1 + 5 * t, with its left edge at pixel 10 * t.
ROWS = [
    (1 + 5 * t + k, t, 1 + 10 * t, 1 + k, 8, 20, 0.9, -1, -1, -1)
    for t in range(5)
    for k in range(20)
]


def write_rows(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))


def write_video(path, frames=FRAMES):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=64, height=48, pix_fmt="bgr0")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_sequence(directory):
    write_images(directory, [f"img1/{i + 1:06}.png" for i in range(len(FRAMES))], FRAMES)
    info = "[Sequence]\nimDir=img1\nframeRate=10\nimWidth=64\nimHeight=48\n"
    (directory / "seqinfo.ini").write_text(info)
    return directory


@pytest.fixture(params=["video", "sequence"])
def site(request, tmp_path):
    for camera in ("east", "west"):
        if request.param == "video":
            write_video(tmp_path / f"site/{camera}.mkv")
        else:
            write_sequence(tmp_path / "site" / camera)
        write_rows(tmp_path / f"site/{camera}.txt", ROWS)
    return tmp_path / "site"


@pytest.fixture
def decoded_frames(monkeypatch):
    """A list with one item for each frame that is decoded from a video or an image file."""
    items, decode_image, decode_video = [], crop_cache.decode_image, video._decode_and_close
    monkeypatch.setattr(
        crop_cache, "decode_image", lambda file: items.append(1) or decode_image(file)
    )
    monkeypatch.setattr(
        video,
        "_decode_and_close",
        lambda *args: (items.append(1) or frame for frame in decode_video(*args)),
    )
    return items


@pytest.mark.parametrize("zipped", [False, True])
def test_recordings_give_thinned_tracks_with_exact_pixels(site, zipped):
    data = rk.load_dataset(shutil.make_archive(site, "zip", site) if zipped else site)
    assert (set(data.ids), set(data.cameras), len(data)) == ({""}, {"east", "west"}, 2 * 5 * 8)
    for index in np.random.default_rng(0).permutation(len(data)):
        track, frame_index = int(data.tracks[index]), round(10 * data.timestamps[index])
        top, left = frame_index - 5 * track, 10 * track
        assert_array_equal(data.images[index], FRAMES[frame_index, top : top + 20, left : left + 8])
    times = data.timestamps[data.tracks == "2"]
    assert_allclose([times.min(), times.max()], [1.0, 2.9])
    assert len(rk.load_dataset(site, max_track_samples=None)) == 200
    assert rk.load_dataset(site / "east.txt").cameras.tolist() == ["east"] * 40


@pytest.mark.parametrize("as_list", [False, True])
def test_indexing_decodes_each_frame_once(site, small_model, tmp_path, decoded_frames, as_list):
    data = rk.load_dataset(site, max_track_samples=None)[::-1]
    gallery, paths = rk.Gallery.create(tmp_path / "g", small_model), data.paths.tolist()
    if as_list:
        del data
        keys = gallery.add(paths)
    else:
        keys = gallery.add_dataset(data.without_bad_images()[0])
    rk.ELF6(n_jobs=4).extract(paths)
    assert len(decoded_frames) == 2 * len(FRAMES)
    assert keys == paths
    assert gallery.thumbnail(keys[0]).startswith(b"\xff\xd8")
    assert gallery.search(paths[7:8], k=1)[0][0].key == paths[7]


def test_crops_survive_pickling_and_follow_a_rewritten_video(tmp_path):
    write_rows(tmp_path / "a.txt", ROWS)
    images = pickle.loads(pickle.dumps(rk.load_dataset(write_video(tmp_path / "a.mkv")).images))
    assert_array_equal(images[0], FRAMES[0, :20, :8])
    signature = get_file_signature(images.paths[0])
    write_video(tmp_path / "a.mkv", FRAMES[:-11:-1])
    assert get_file_signature(images.paths[0]) != signature
    assert_array_equal(images[0], FRAMES[-1, :20, :8])


def test_frames_after_the_end_of_a_video_are_bad_images(tmp_path):
    write_rows(tmp_path / "a.txt", ROWS)
    data, problems = rk.load_dataset(
        write_video(tmp_path / "a.mkv", FRAMES[:30])
    ).without_bad_images()
    assert set(problems.values()) == {"the video ends at frame 30"}
    assert data.timestamps.max() <= 2.9


def test_manifest_of_video_frames_gives_crops_and_times(tmp_path):
    write_video(tmp_path / "a.mkv")
    (tmp_path / "m.csv").write_text("video,frame,track,x1,y1,x2,y2\na.mkv,6,1,-3,4,9,99\n")
    data = rk.load_dataset(tmp_path / "m.csv")
    assert_array_equal(data.images[0], FRAMES[5, 4:, :9])
    assert data.timestamps.tolist() == [0.5]


def test_ground_truth_rules_are_followed(tmp_path):
    rows = [
        (1, 1, -4, 41, 10, 20, 1, 1, 0.5),  # leaves the frame
        (1, 2, 1, 1, 10, 20, 0, 1, 1),  # ignored
        (1, 3, 1, 1, 10, 20, 1, 3, 1),  # a car
        (1, 4, 1, 1, 10, 20, 1, 1, 0),  # wholly occluded
        (1, 5, 65, 1, 10, 20, 1, 1, 1),  # outside the frame
    ]
    write_rows(write_sequence(tmp_path / "MOT17-02") / "gt/gt.txt", rows)
    write_rows(tmp_path / "MOT17-02/det/det.txt", [(1, -1, 1, 1, 10, 20, 0.9)])
    for path in ("", "MOT17-02", "MOT17-02/gt/gt.txt"):
        data = rk.load_dataset(tmp_path / path)
        assert (data.tracks.tolist(), data.cameras.tolist()) == (["1"], ["MOT17-02"])
        assert_array_equal(data.images[0], FRAMES[0, 40:, :5])
    write_rows(tmp_path / "MOT17-02/gt/gt.txt", [(1, 1, 1, 1, 10, 20, 1, 3.5, 7.1, 0)])  # MOT15
    assert len(rk.load_dataset(tmp_path)) == 1
    write_rows(tmp_path / "results/MOT17-02.txt", rows)
    assert rk.load_dataset(tmp_path).tracks.tolist() == [*"1234"]


@pytest.mark.parametrize("track_file", ["gt/gt.txt", "vdo.txt", "tracks.csv"])
def test_videos_with_one_name_take_their_directories_as_cameras(tmp_path, track_file):
    for camera in ("c001", "c002"):
        write_video(tmp_path / camera / "vdo.mkv", FRAMES[:1])
        write_rows(tmp_path / camera / track_file, ROWS[:1])
        (tmp_path / camera / "calibration.txt").write_text("Homography: 1 0 0")
    assert rk.load_dataset(tmp_path).cameras.tolist() == ["c001", "c002"]


@given(
    rows=st.lists(
        st.tuples(st.integers(1, 40), st.integers(0, 3), st.integers(-5, 60), st.integers(1, 40)),
        min_size=1,
        unique_by=lambda row: row[:2],
    ),
    delimiter=st.sampled_from([",", ", ", " ", "\t", ";"]),
)
def test_random_track_files_are_read_back(tmp_path, rows, delimiter):
    if not (tmp_path / "a").exists():
        write_sequence(tmp_path / "a")
    write_rows(tmp_path / "a.txt", [(*row, 8.0, 5.0) for row in rows], delimiter)
    data = rk.load_dataset(tmp_path, max_track_samples=None)
    for index, (frame, track, left, top) in enumerate(sorted(rows)):
        expected = FRAMES[frame - 1, top - 1 : top + 4, max(left - 1, 0) : left + 7]
        assert_array_equal(data.images[index], expected)
        assert data.tracks[index] == str(track)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 1, 1, 1, 9, 9)], "line 1: frames must count from 1"),
        ([(1, 1, 1, 1, 9, 9), (2, 1, 1, 1, 9)], "line 2 has 5 fields, expected 6"),
        ([(1, 1, 1, 1, 9, "nan")], "line 1: a value is NaN"),
        ([("frame", "id", "x1", "y1", "x2", "y2")], "line 1 must start with the numbers"),
        ([(1, -1, 1, 1, 9, 9)], "these are detections"),
        ([(1, 1, 1, 1, 9, 9), (1, 1, 5, 1, 9, 9)], "the id 1 has 2 boxes in frame 1"),
        ([(41, 1, 1, 1, 9, 9)], "boxes in frame 41, but .* ends at frame 40"),
        ([(1, 1, 0.1, 0.2, 0.3, 0.4)], "boxes must be in pixels"),
        ([], "has no box of a person"),
        (None, r"has no track file: .* named a\.txt"),
    ],
)
def test_invalid_track_file_raises_with_the_cause(tmp_path, rows, message):
    write_sequence(tmp_path / "a")
    if rows is not None:
        write_rows(tmp_path / "a.txt", rows)
    with pytest.raises(ValueError, match=message):
        rk.load_dataset(tmp_path)


def test_playlist_with_a_video_extension_is_not_followed(tmp_path):
    write_video(tmp_path / "real.mkv")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile real.mkv\n")
    write_rows(tmp_path / "a.txt", ROWS)
    with pytest.raises(ValueError, match=r"a\.mp4: cannot decode frame 1"):
        rk.load_dataset(tmp_path / "a.mp4")
