"""How model files and galleries are recognised, without loading what it takes to read them."""

from pathlib import Path

MODEL_HEADER = "reidkit-model"  # the first member, so that even a cut file can be recognised
GALLERY_MODEL, GALLERY_ENTRIES = "model.reid", "entries.sqlite"


def is_model_file(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and MODEL_HEADER.encode() in start


def is_gallery(path: Path) -> bool:
    return (path / GALLERY_ENTRIES).is_file()
