import re
import shutil

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import reidkit as rk
from tests.cli.helpers import get_cli_error, run_cli, run_cli_json
from tests.helpers import make_clustered_features, run_python, write_images


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_demo_reports_synthetic_data_and_a_rank1_gain(tmp_path):
    output = run_cli("demo", "--report", "demo.html").stdout
    assert output.startswith("300 synthetic pedestrians")
    assert float(output.split("Learning gains ")[1].split()[0]) > 20
    assert float(output.split("its precision is ")[1].split("%")[0]) > 85
    assert float(output.split("its recall ")[1].split("%")[0]) > 85
    assert "data:image/jpeg" in (tmp_path / "demo.html").read_text()


@pytest.mark.parametrize("method", ["auto", "xqda", "nlml2"])
def test_extracted_features_give_the_same_result_as_their_images(image_directory, method):
    run_cli("extract", image_directory, "-o", "f.npz", "--features", "elf6,LOMO")
    options = "--features", "lomo", "--method", method, "--trials", 2
    from_images, from_features = (
        run_cli_json("evaluate", data, *options) for data in (image_directory, "f.npz")
    )
    assert from_images["trials"] == from_features["trials"]
    expected_keys = {*(f"rank{k}" for k in (1, 5, 10, 15, 20)), "map", "minp", "seconds"}
    assert expected_keys <= from_images.keys()
    assert from_images["rank1"] == np.mean([trial["rank1"] for trial in from_images["trials"]])
    assert "not gog" in get_cli_error("evaluate", "f.npz", "--features", "gog")


@pytest.mark.parametrize("method", ["auto", "xqda"])
def test_a_report_has_probabilities_and_changes_no_score(image_directory, method, tmp_path):
    command = "evaluate", image_directory, "--features", "elf6", "--method", method, "--trials", 2
    assert (
        run_cli_json(*command, "--report", "r.html")["trials"] == run_cli_json(*command)["trials"]
    )
    html = (tmp_path / "r.html").read_text()
    assert html.count("<div>p ") == html.count("<div>d ") > 0
    assert "the probability" in html


def test_train_index_search_and_remove_on_an_image_directory(image_directory, tmp_path):
    summary = run_cli("info", image_directory).stdout
    assert "layout: camera/person/image\nimages: 96\npeople: 24\ncameras: 2" in summary
    summary = run_cli("train", image_directory, "-o", "m.reid", "--features", "elf6-centre").stdout
    estimated_rank1 = run_cli_json("info", "m.reid")["estimated_rank1"]
    assert f"estimated rank1: {estimated_rank1:.4g}\n" in summary
    assert run_cli_json("info", "m.reid")["choices"]["parts"] == 6
    for expected_added_count in (96, 0):
        summary = run_cli_json("index", "m.reid", image_directory, "-o", "g")
        assert summary["added"] == expected_added_count
    frames = write_images(tmp_path / "frames", ["frame_001.jpg", "frame_002.jpg"])
    assert "'frame' looks like a generic name" in get_cli_error(
        "index", "m.reid", frames, "-o", "g"
    )
    assert run_cli_json("index", "m.reid", frames, "-o", "g", "--unlabelled")["unlabelled"] == 2

    query = image_directory / "cam0/p003/12.png"
    (result,) = run_cli_json(
        "search", "g", query, "--top", 3, "--camera", "cam0", "--report", "s.html"
    )
    assert result["query"] == result["matches"][0]["key"] == str(query)
    assert result["matches"][1]["label"] == "p003"
    (multi_shot_result,) = run_cli_json(
        "search", "g", query.parent, "--same-person", "--in-camera", "cam1"
    )
    best_match = multi_shot_result["matches"][0]
    assert (best_match["label"], best_match["camera"]) == ("p003", "cam1")
    assert f"{query}\nrank  label  camera" in run_cli("search", "g", query).stdout
    assert "'cam9' is not in the gallery; available cameras: cam0, cam1" in get_cli_error(
        "search", "g", query, "--in-camera", "cam9"
    )

    assert "the key absent; nothing was removed" in get_cli_error("remove", "g", query, "absent")
    assert run_cli_json("remove", "g", frames / "frame_001.jpg", "--label", "p003")["removed"] == 5
    assert "no entry with the label p003" in get_cli_error("remove", "g", "--label", "p003")
    assert (run_cli_json("info", "g")["images"], run_cli_json("info", "g")["people"]) == (93, 23)


def test_stored_descriptors_are_matched_by_name_not_by_feature_count(image_directory):
    run_cli(
        "train", image_directory, "-o", "m", "--features", "elf6-centre", "--method", "euclidean"
    )
    run_cli("extract", image_directory, "-o", "other.npz", "--features", "elf6")
    run_cli("extract", image_directory, "-o", "both.npz", "--features", "elf6,elf6-centre")
    assert "not elf6-centre" in get_cli_error("index", "m", "other.npz", "-o", "g")
    run_cli("index", "m", "both.npz", "-o", "g")
    assert "not elf6-centre" in get_cli_error("search", "g", "other.npz")
    for queries in (image_directory, "both.npz"):
        assert {
            result["matches"][0]["distance"] for result in run_cli_json("search", "g", queries)
        } == {0}
    for model in (
        rk.ReIdentifier(rk.ELF6(centre=True)),
        make_pipeline(rk.ELF6(size=(64, 24)), rk.KFDA()),
    ):
        with pytest.raises(ValueError, match="holds elf6, not"):
            rk.train(rk.load_dataset("other.npz"), model)


def test_commands_accept_custom_feature_files():
    X, y, _ = make_clustered_features()
    np.savez("custom.npz", features=X, ids=y)
    np.savez("query.npz", features=X[[41]])
    np.savez("junk.npz", features=X, ids=y - 1)
    assert "ignored 4 with the junk id -1" in run_cli("info", "junk.npz").stderr
    run_cli("train", "custom.npz", "-o", "m")
    run_cli("index", "m", "custom.npz", "-o", "g")
    assert run_cli_json("search", "g", "query.npz")[0]["matches"][0]["label"] == 10
    options = "--rerank", "k-reciprocal", "--gallery", "all", "--trials", 1
    assert "re-ranked (k-reciprocal)" in run_cli("evaluate", "custom.npz", *options).stdout


def test_train_index_and_search_rank_grid_as_evaluate_does(grid, real_data, tmp_path):
    splits = real_data / "data/splits/grid.json"
    split = rk.make_splits(grid, splits=splits)[0]
    for name, indices in [("train", split.train), ("gallery", split.gallery)]:
        lines = [
            f"{grid.paths[i]},{grid.ids[i] if grid.ids[i] > 0 else ''},{grid.cameras[i]}"
            for i in indices
        ]
        (tmp_path / f"{name}.csv").write_text("\n".join(["path,id,camera", *lines]))
    run_cli("train", "train.csv", "-o", "m")
    run_cli("index", "m", "gallery.csv", "-o", "g")
    results = run_cli_json(
        "search", "g", *grid.paths[split.query], "--camera", "probe", "--top", 900
    )
    ranks = [
        [match["label"] for match in result["matches"]].index(str(identity)) + 1
        for result, identity in zip(results, grid.ids[split.query], strict=True)
    ]
    assert ranks == rk.run_protocol(grid, splits=splits, trials=1)[0].scores.ranks.tolist()


def test_bad_images_stop_the_run_unless_skipped(image_directory, tmp_path):
    shutil.copytree(image_directory, "site")
    corrupt_names = "cam0/p000/0.png", "cam1/p023/95.png"
    for name in corrupt_names:
        (tmp_path / "site" / name).write_text("\x1b[2J")
    message = get_cli_error("train", "site", "-o", "m", "--features", "elf6")
    assert all(part in message for part in ("p000/0.png", "p023/95.png", "--skip-bad"))
    summary = run_cli_json("train", "site", "-o", "m", "--features", "elf6", "--skip-bad")
    skipped_paths = [str(tmp_path / "site" / name) for name in corrupt_names]
    assert summary["skipped"] == dict.fromkeys(skipped_paths, "not an image in a supported format")
    assert summary["images"] == 94


def test_invalid_input_prints_a_one_line_error(tmp_path, image_directory):
    write_images(tmp_path, ["single/a/1.png", "single/b/1.png"])
    (tmp_path / "one.csv").write_text("path,id\na.png,1\nb.png,1")
    (tmp_path / "existing").write_text("original")
    assert "at least 2 samples" in get_cli_error("train", "single", "-o", "m")
    assert "at least 2 identities" in get_cli_error("train", "one.csv", "-o", "m")
    assert r"absent\x1b does not exist" in get_cli_error("evaluate", "absent\x1b")
    assert "absent.json: No such file" in get_cli_error(
        "evaluate", image_directory, "--splits", "absent.json"
    )
    assert "--force" in get_cli_error("train", image_directory, "-o", "existing")
    assert "--force" in get_cli_error("evaluate", image_directory, "--report", "existing")
    assert "not a reidkit model" in get_cli_error("index", "existing", image_directory, "-o", "g")
    assert "not a reidkit gallery" in get_cli_error("search", "single", "x.png")
    assert (tmp_path / "existing").read_text() == "original"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate", "Missing argument"),
        ("evaluate x --method magic", "Invalid value for '--method': .*magic"),
        ("evaluate x --features sift", "Invalid value for '--features': .*sift"),
        ("evaluate x --trials 0", "Invalid value for '--trials': .*1"),
        ("search g x --false-accept-rate 1", r"--false-accept-rate must be in \(0, 1\), got 1"),
        ("reproduce x -o out.pdf", "--output must end in .html, got 'out.pdf'"),
        ("remove g", "specify at least one key or --label"),
    ],
)
def test_usage_error_exits_with_code_2(arguments, message):
    stderr = run_cli(*arguments.split(), exit_code=2).stderr
    assert stderr.startswith("Usage")
    assert re.search(message, stderr)


def test_a_search_in_a_new_process_compiles_nothing(small_model, image_directory):
    rk.Gallery.create("g", small_model).add([query := image_directory / "cam0/p000/0.png"])
    code = """
        import sys
        from reidkit.cli import app
        app(["search", "g", sys.argv[1]], standalone_mode=False)
        stats = sys.modules["reidkit.descriptors._numba.elf6"].compute_elf6.stats
        print(len(stats.cache_hits), len(stats.cache_misses))
    """
    assert run_python(code, query).split()[-2:] == ["1", "0"]
