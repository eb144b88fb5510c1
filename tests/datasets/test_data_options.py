import json
import os

from typer.testing import CliRunner

import reidkit as rk
from reidkit.cli import app
from tests.helpers import write_images


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_encoding_option_resolves_the_error_that_suggests_it(tmp_path):
    (path := tmp_path / "m.csv").write_text("path,id\na.jpg,José\n", encoding="cp1252")
    assert "--encoding cp1252" in run_cli("info", path).stderr
    assert "got 'klingon'" in run_cli("info", path, "--encoding", "klingon").stderr
    assert run_cli("info", path, "--encoding", "cp1252").stderr == (
        "Read 'm.csv' as 'manifest' (images: 1, people: 1, distractors: 0, cameras: 0)\n"
    )


def test_unlabelled_keeps_the_other_fields_of_a_pattern(tmp_path):
    root, output = write_images(tmp_path / "in", ["e_1_a.png", "w_1_a.png"]), tmp_path / "f.npz"
    arguments = ["extract", root, "-o", output, "--features", "elf6", "--unlabelled", "--layout"]
    assert run_cli(*arguments, "{site}_*").exit_code == 2
    assert run_cli(*arguments, "{camera}_{id}_*").exit_code == 0
    data = rk.load_dataset(output)
    assert (data.ids.tolist(), data.cameras.tolist()) == (["", ""], ["e", "w"])


def test_name_that_is_not_utf8_is_reported_or_skipped(tmp_path):
    root = write_images(tmp_path / "in", ["ann/0.png", os.fsdecode(b"Jos\xe9/0.png")])
    arguments = ["extract", root, "-o", tmp_path / "f.npz", "--features", "elf6", "--json"]
    assert "Jos\\udce9/0.png (the name is not valid UTF-8" in run_cli(*arguments).stderr
    summary = json.loads(run_cli(*arguments, "--skip-bad").stdout)
    assert (summary["images"], len(summary["skipped"])) == (1, 1)
