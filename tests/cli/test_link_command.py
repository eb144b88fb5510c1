import csv
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import reidkit as rk
from reidkit.datasets.spreadsheet_text import escape_label, is_escaped_label
from reidkit.ranking.linking.scores import compute_pairwise_scores
from reidkit.report import links
from tests.cli.helpers import get_cli_error, run_cli, run_cli_json
from tests.datasets.test_sequences import write_video
from tests.helpers import make_track_features, write_images

CAMERAS = ["=1+1", "007", "Süd; <script>alert(1)</script>"]
TRACKS = ["1", "01", "1e5", "Mar-1", "-1", "@a", "TRUE", "1234567890123456"]


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gallery(tmp_path):
    """Eight identities, with one track of two images in each of three cameras."""
    X, ids, cameras = make_track_features(8, 3, 2)
    names = [f"{index}.png" for index in range(len(X))]
    write_images(tmp_path / "images", names, rk.make_pedestrians(8, n_cameras=3, n_shots=2).images)
    gallery = rk.Gallery.create("g", rk.Euclidean().fit(X))
    gallery.add_embeddings(
        X,
        cameras=np.array(CAMERAS)[cameras],
        tracks=np.array(TRACKS)[(ids + cameras) % 8],
        timestamps=1735722000 + np.arange(len(X)),
        images=[f"images/{name}" for name in names],
    )
    return gallery


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_link_prints_each_track(gallery):
    expected = [
        {"camera": CAMERAS[camera], "track": TRACKS[(identity + camera) % 8], "identity": identity}
        for identity in range(8)
        for camera in range(3)
    ]
    assert run_cli_json("link", "g") == expected
    lines = run_cli("link", "g").stdout.splitlines()
    assert lines[2].split() == ["007", "01", "0"]
    assert lines[-2:] == ["tracks: 24", "identities: 8"]


@pytest.mark.parametrize("saved_as", ["csv", "semicolons", "xlsx"])
def test_corrected_manifest_trains(gallery, saved_as):
    run_cli("link", "g", "-o", "ids.csv")
    rows = read_rows("ids.csv")
    assert {row[1] for row in rows[1:]} == {"'=1+1", "'007", CAMERAS[2]}
    assert {row[2] for row in rows[1:]} == {"1", *(f"'{track}" for track in TRACKS[1:])}
    rows[1][3] = rows[2][3] = "ann"
    rows[3][3] = rows[4][3] = ""
    if saved_as == "xlsx":
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append([int(cell) if cell.isdigit() else cell for cell in row])
        workbook.save(path := "corrected.xlsx")
    else:
        with Path(path := "corrected.csv").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter="," if saved_as == "csv" else ";").writerows(rows)

    data = rk.load_dataset(path)
    columns = data.paths, data.cameras, data.tracks, data.timestamps
    assert list(zip(*columns, strict=True)) == [
        (entry.source, entry.camera, entry.track, entry.timestamp)
        for entry in gallery.list_entries()
    ]
    assert data.ids[:8].tolist() == ["ann", "ann", "", "", "0", "0", "1", "1"]
    summary = run_cli_json("train", path, "-o", "m.reid", "--features", "elf6", "--method", "kfda")
    assert (summary["people"], summary["distractors"]) == (9, 2)


def test_tracks_on_disk_are_indexed_linked_and_trained_on(tmp_path):
    data = rk.make_pedestrians(8, n_shots=2, n_tracks=2)
    labels = enumerate(zip(data.cameras, data.tracks, strict=True))
    write_images(
        tmp_path / "site", [f"cam{c}/{t}/{i:02d}.png" for i, (c, t) in labels], data.images
    )
    rk.save(rk.ReIdentifier("elf6", "kfda").fit(data.images, data.ids, data.cameras), "first.reid")
    run_cli("index", "first.reid", "site", "-o", "g", "--layout", "camera/track/image")
    run_cli("link", "g", "-o", "ids.csv")
    linked = rk.load_dataset("ids.csv")
    true_ids = data.ids[[int(Path(path).stem) for path in linked.paths]]
    assert compute_pairwise_scores(true_ids, linked.ids)["f1"] == 1
    assert run_cli_json("train", "ids.csv", "-o", "m.reid", "--features", "elf6")["people"] == 8


def test_manifest_of_video_crops_gives_the_same_images(tmp_path):
    for camera in ("east", "west"):
        write_video(tmp_path / f"site/{camera}.mkv")
        rows = [f"{frame},{track},{9 * track},3,8,20,1\n" for frame in (1, 9) for track in (1, 2)]
        (tmp_path / f"site/{camera}.txt").write_text("".join(rows))
    expected = rk.load_dataset("site")
    model = rk.ReIdentifier("elf6", "euclidean").fit(expected.images)
    rk.Gallery.create("g", model).add_dataset(expected)
    run_cli("link", "g", "-o", "ids.csv")
    actual = rk.load_dataset("ids.csv")
    actual, expected = (data[np.argsort(data.paths)] for data in (actual, expected))
    assert np.array_equal(list(actual.images), list(expected.images))
    assert actual.timestamps == pytest.approx(expected.timestamps)


def test_page_shows_each_track_and_escapes_labels(gallery, monkeypatch):
    run_cli("link", "g", "--report", "ids.html")
    html = Path("ids.html").read_text()
    assert (html.count("<h2>Identity"), html.count("data:image/jpeg")) == (8, 24)
    assert "<script>" not in html
    monkeypatch.setattr(links, "_MAX_PAGE_TRACKS", 10)
    run_cli("link", "g", "--report", "ids.html", "--force")
    html = Path("ids.html").read_text()
    assert html.count("data:image/jpeg") == 10
    assert "Only the first 10 tracks" in html


def test_link_keeps_an_existing_output_and_needs_tracks():
    gallery = rk.Gallery.create("g", rk.Euclidean().fit(np.eye(3)))
    assert run_cli_json("link", "g") == []
    gallery.add(np.eye(3), keys=["=a", "b", "c"])
    assert "has a track" in get_cli_error("link", "g")
    gallery.add(np.eye(3), keys=["=a", "b", "c"], tracks=[1, 2, 3])
    run_cli("link", "g", "-o", "ids.csv")
    assert read_rows("ids.csv")[1] == ["./=a", "", "1", "0", ""]
    assert "exists" in get_cli_error("link", "g", "-o", "ids.csv")
    run_cli("link", "g", "-o", "same", "--report", "same", exit_code=2)


@given(st.text("'=+-@ \t01a.NA", max_size=5))
def test_escaping_is_reversible_and_starts_no_formula(label):
    cell = escape_label(label)
    assert (cell[1:] if is_escaped_label(cell) else cell) == label
    assert not cell.startswith(tuple("=+-@ \t"))
