"""Write the sample gallery of the current gallery format: python -m tests.formats.make_gallery

A sample that has been released never changes.
"""

from pathlib import Path

import numpy as np

import reidkit as rk
from reidkit.gallery.schema import FORMAT_VERSION
from tests.formats.make import make_inputs


def write_gallery(path):
    """Write three entries, after a removal and a relabelling that leave erased rows."""
    images = make_inputs("images")
    model = rk.ReIdentifier(rk.ELF6(size=(16, 12)), "euclidean").fit(images[:8], np.arange(8) // 2)
    gallery = rk.Gallery.create(path, model)
    gallery.add(
        images[[0, 1, 5, 2]],
        ["mistyped", 7, None, None],
        ["east", "west", None, None],
        keys=["first", "second", "removed", "third"],
        tracks=[None, 4, None, None],
        timestamps=[None, 1738324800.5, None, None],
    )
    gallery.set_labels("first", "007")
    gallery.remove("removed")


if __name__ == "__main__":
    directory = Path(__file__).absolute().with_name(f"gallery-v{FORMAT_VERSION}")
    directory.mkdir()
    write_gallery(directory / "site.gallery")
