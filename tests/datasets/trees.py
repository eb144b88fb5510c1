import zipfile

import reidkit as rk


def write_empty_zip(path, names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, b"")
    return path


def load_names(directory, names, **options):
    """Load a zip of empty files, since layouts depend only on names."""
    directory.mkdir(exist_ok=True)
    path = directory / f"{len(list(directory.iterdir()))}.zip"
    return rk.load_dataset(write_empty_zip(path, names), **options)


def get_split_sizes(split):
    return len(split.train), len(split.query), len(split.gallery)
