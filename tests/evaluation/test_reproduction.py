import json

import pytest
from typer.testing import CliRunner

import reidkit as rk
from reidkit.cli import app
from reidkit.evaluation.papers import reproduction
from tests.helpers import write_images

PATH_FORMATTERS = {
    "VIPeR": lambda identity, camera, shot: f"cam_{'ab'[camera]}/{identity:03d}_90.bmp",
    "GRID": lambda identity, camera, shot: (
        f"{['probe', 'gallery'][camera]}/{identity + 1:04d}_1_2_3_4_5_6.jpeg"
    ),
    "PRID450S": lambda identity, camera, shot: f"cam_{'ab'[camera]}/img_{identity + 1:04d}.png",
    "CUHK01": lambda identity, camera, shot: (
        f"campus/{identity + 1:04d}00{2 * camera + shot + 1}.png"
    ),
}


def write_public_dataset(directory, layout):
    shot_count = 2 if layout == "CUHK01" else 1
    data = rk.make_pedestrians(10, n_shots=shot_count)
    names = [
        PATH_FORMATTERS[layout](data.ids[i], data.cameras[i], i % shot_count)
        for i in range(len(data))
    ]
    return str(write_images(directory / layout, names, data.images))


def test_reproduce_writes_every_table_applicable_to_the_data(tmp_path):
    dataset_paths = [write_public_dataset(tmp_path, layout) for layout in PATH_FORMATTERS]
    (tmp_path / "splits").mkdir()
    (tmp_path / "splits/grid.json").write_text('{"trials": [{"train": [1, 2, 3, 4]}]}')
    result = CliRunner().invoke(
        app, ["reproduce", *dataset_paths, "--trials", "1", "-o", str(tmp_path / "out.html")]
    )
    assert result.exit_code == 0, result.output
    tables = {
        table["title"]: table for table in json.loads((tmp_path / "out.json").read_text())["tables"]
    }
    assert {table["layout"] for table in tables.values()} == set(PATH_FORMATTERS)
    assert "Table 1 and Figure 4a: VIPeR, 316 training people" in tables
    assert not any("100 training people" in title for title in tables)
    row = tables["Table 1a and Figure 3: GRID with GOG"]["rows"][-2]
    assert (row["label"], row["published"]["1"]) == ("NP-MFML", 25.76)
    assert row["ours"]["trials"][0]["queries"] == 6
    html = (tmp_path / "out.html").read_text()
    assert html.count("data:image/svg+xml") == len(tables)
    assert "(25.76)" in html
    assert 'class="match"' in html
    assert not list(tmp_path.glob(".*"))


def test_reproduce_resumes_from_the_cache_after_an_interruption(tmp_path, monkeypatch):
    path, call_seeds = write_public_dataset(tmp_path, "PRID450S"), []

    def interrupt_third_call(*args, **options):
        call_seeds.append(options["random_state"])
        if len(call_seeds) == 3:
            raise KeyboardInterrupt
        return rk.run_protocol(*args, **options)

    monkeypatch.setattr(reproduction, "run_protocol", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        rk.reproduce([path], trials=1, cache=tmp_path / "cache")
    resumed = rk.reproduce([path], trials=1, cache=tmp_path / "cache")
    assert sum(bool(row["ours"]) for row in resumed.tables[0]["rows"]) == 6
    assert len(call_seeds) == 7
    rk.reproduce([path], trials=1, cache=tmp_path / "cache", random_state=1)
    assert call_seeds.count(1) == 6
