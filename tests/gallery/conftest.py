import os

import pytest

import reidkit as rk
from tests.gallery.helpers import make_row_model
from tests.helpers import write_images


@pytest.fixture(autouse=True)
def _skip_disk_flushes(monkeypatch):
    """Only a power failure could reveal the difference, and flushes dominate the run time."""
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def gallery(tmp_path):
    return rk.Gallery.create(tmp_path / "g", make_row_model())


@pytest.fixture(scope="session")
def image_models(pedestrians):
    """Two small models with different embedding dimensions."""
    descriptors = rk.ELF6(size=(16, 12))
    return [
        rk.ReIdentifier(descriptors, rk.KFDA(n_components=count), calibrate=False).fit(
            pedestrians.images[:24], pedestrians.ids[:24]
        )
        for count in (5, 7)
    ]


@pytest.fixture
def image_paths(tmp_path, pedestrians):
    names = [f"{index}.png" for index in range(6)]
    directory = write_images(tmp_path / "images", names, pedestrians.images[40:])
    return [directory / name for name in names]
