import pytest

from tests.cli.helpers import run_cli_json
from tests.helpers import write_images
from tests.onnx_graphs import write_convolutional_network


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", ["pretrained", "network.onnx"])
def test_a_network_indexes_and_searches_without_training(
    model, model_directory, pedestrians, tmp_path
):
    write_convolutional_network("network.onnx")
    write_images(tmp_path / "crops", [f"{index}.png" for index in range(4)], pedestrians.images)
    for expected_count in (4, 0):
        assert (
            run_cli_json("index", model, "crops", "--unlabelled", "-o", "g")["added"]
            == expected_count
        )
    (result,) = run_cli_json("search", "g", "crops/2.png")
    assert result["matches"][0]["key"].endswith("2.png")
    assert result["matches"][0]["distance"] == pytest.approx(0, abs=1e-6)


def test_evaluate_compares_several_methods(image_directory):
    options = image_directory, "--features", "elf6", "--trials", 1
    results = run_cli_json("evaluate", *options, "--method", "cosine", "--method", "xqda")
    assert [result["method"] for result in results] == ["cosine", "xqda"]
    assert results[1]["map"] == run_cli_json("evaluate", *options, "--method", "xqda")["map"]


@pytest.mark.parametrize("option", [["--unlabelled"], ["--layout", "camera/track/image"]])
def test_train_uses_tracks_or_cameras(option, image_directory):
    summary = run_cli_json("train", image_directory, "--features", "elf6", "-o", "m", *option)
    assert (summary["people"], summary["cameras"]) == (0, 2)
    assert "links" in summary["choices"]


def test_evaluate_hides_identities(image_directory):
    options = "--features", "elf6", "--trials", 1, "--supervision", "tracks"
    assert "links" in run_cli_json("evaluate", image_directory, *options)["trials"][0]["choices"]
