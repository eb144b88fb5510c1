import subprocess
import sys
import textwrap

import numpy as np
from PIL import Image


def write_images(directory, relative_paths, images=None):
    """Write PNG data to each path. By default, image i is filled with the value i."""
    for i, relative_path in enumerate(relative_paths):
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.full((16, 8, 3), i % 256, np.uint8) if images is None else images[i]
        Image.fromarray(pixels).save(path, "PNG")
    return directory


def write_dataset_images(directory, data):
    """Write `data.images` in the layout camera/person/image."""
    labels = enumerate(zip(data.ids, data.cameras, strict=True))
    relative_paths = [f"cam{camera}/p{identity:03d}/{i}.png" for i, (identity, camera) in labels]
    return write_images(directory, relative_paths, data.images)


def make_clustered_features(
    identity_count=30, samples_per_identity=4, n_features=20, seed=0, dtype=np.float64
):
    """Return (X, ids, cameras). Noise in every third feature dominates Euclidean distance."""
    rng = np.random.default_rng(seed)
    ids = np.arange(identity_count).repeat(samples_per_identity)
    cameras = np.tile(np.arange(samples_per_identity) % 2, identity_count)
    noise_scales = np.where(np.arange(n_features) % 3 == 2, 3.0, 0.4)
    centroids = rng.normal(size=(identity_count, n_features))
    X = centroids[ids] + noise_scales * rng.normal(size=(len(ids), n_features))
    return X.astype(dtype), ids, cameras


def start_python_process(code, *args, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def run_python(code, *args, **options):
    """Run `code` in a subprocess and return its stdout. Assert exit code 0 and an empty stderr."""
    with start_python_process(code, *args, **options) as process:
        stdout, stderr = process.communicate(timeout=300)
    assert (process.returncode, stderr) == (0, "")
    return stdout


def make_track_features(
    identity_count,
    camera_count,
    fragment_count,
    cross_camera_fraction=1,
    n_features=32,
    noise=0.3,
    seed=0,
):
    """Return (X, ids, cameras), with one unnormalized float32 row for each track."""
    rng = np.random.default_rng(seed)
    ids, cameras, _ = np.indices((identity_count, camera_count, fragment_count)).reshape(3, -1)
    is_visible = (ids < cross_camera_fraction * identity_count) | (ids % camera_count == cameras)
    ids, cameras = ids[is_visible], cameras[is_visible]
    X = noise * rng.standard_normal((len(ids), n_features), np.float32)
    X += rng.standard_normal((identity_count, n_features), np.float32)[ids]
    X += 5 + 0.3 * rng.standard_normal((camera_count, n_features), np.float32)[cameras]
    return X, ids, cameras
