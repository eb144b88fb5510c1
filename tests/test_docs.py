"""The tutorials and docstring examples run, and the reference lists the whole public API."""

import doctest
import importlib
import os
import pkgutil
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest
from matplotlib import pyplot
from typer.main import get_command

import reidkit as rk
from reidkit.cli import app
from reidkit.descriptors.names import DESCRIPTORS
from reidkit.models.registry import METHODS
from reidkit.ranking.linking.scores import compute_pairwise_scores

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


@pytest.fixture
def run_tutorial(tmp_path, monkeypatch):
    """Run a tutorial's code blocks in an empty directory and return its Python namespace."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)

    def run_code_blocks(filename):
        namespace = {}
        for language, code in re.findall(
            r"```(\w+)\n(.*?)```", (DOCS_DIRECTORY / filename).read_text(), re.S
        ):
            if language == "python":
                exec(code, namespace)
            else:
                subprocess.run(["sh", "-ec", code], check=True)
        return namespace

    yield run_code_blocks
    pyplot.close("all")


def test_gallery_tutorial(run_tutorial, tmp_path):
    assert run_tutorial("tutorial-gallery.md")["matches"][0].label == "p045"
    assert len(rk.Gallery.open(tmp_path / "site.gallery")) == 38


def test_papers_tutorial(run_tutorial, real_data, tmp_path):
    (tmp_path / "VIPeR.zip").symlink_to(real_data / "data/VIPeR.zip")
    (tmp_path / "viper.json").symlink_to(real_data / "data/splits/viper.json")
    assert run_tutorial("tutorial-papers.md")["results"]["NP-MFML"].cmc[0] > 0.45
    assert "(50.76)" in (tmp_path / "reproduction.html").read_text()


def test_embeddings_tutorial(run_tutorial):
    namespace = run_tutorial("tutorial-embeddings.md")
    assert namespace["learned"].map > namespace["plain"].map + 0.2


@pytest.mark.filterwarnings("ignore:OpenCV:UserWarning")  # supervision works without it
def test_tracking_tutorial(run_tutorial, tmp_path):
    namespace = run_tutorial("tutorial-tracking.md")
    data, identities = namespace["people"], namespace["identities"]
    keys = zip(data.cameras.tolist(), data.tracks.tolist(), strict=True)
    linked_ids = [identities[namespace["CAMERAS"][camera], track] for camera, track in keys]
    assert compute_pairwise_scores(data.ids, linked_ids)["f1"] > 0.9
    assert len(namespace["gallery"]) == len(data)
    assert "data:image/jpeg" in (tmp_path / "identities.html").read_text()


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(rk.__path__, "reidkit.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    failed, attempted = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert failed == 0
    assert attempted > 0


def test_reference_lists_every_public_name_and_option():
    commands = get_command(app).commands
    options = {param.opts[0] for command in commands.values() for param in command.params}
    names = [
        *rk.__all__,
        *METHODS,
        *DESCRIPTORS,
        *commands,
        *(option for option in options if option.startswith("-")),
    ]
    words = set(re.findall(r"[\w-]+", (DOCS_DIRECTORY / "reference.md").read_text()))
    assert [name for name in names if name not in words] == []
