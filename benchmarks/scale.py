"""The measurements behind docs/scale.md: python -m benchmarks.scale STUDY [SIZE...]

Each runs in a process of its own, so that the peak memory is that job's.
"""

import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import reidkit as rk
from tests.helpers import run_python

GALLERY_DIMENSION = 256


@contextmanager
def measure(job):
    started = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{job}: {time.perf_counter() - started:.4g} s; peak so far {peak:.2f} GB")


def generate_batches(count, n_features, identity_count):
    """Yield (features, ids) in batches of 10,000."""
    rng = np.random.default_rng(0)
    identity_means = rng.standard_normal((identity_count, n_features), np.float32)
    for start in range(0, count, 10_000):
        ids = np.arange(start, min(start + 10_000, count)) % identity_count
        yield identity_means[ids] + rng.standard_normal((len(ids), n_features), np.float32), ids


def training(directory, samples, identity_count="500", method="KFDA"):
    """A learner with its default settings, on a mapped file of 512 features."""
    samples, identity_count = int(samples), int(identity_count)
    with (directory / "rows").open("wb") as file:
        for rows, _ in generate_batches(samples, 512, identity_count):
            rows.tofile(file)
    X = np.memmap(directory / "rows", np.float32, "r", shape=(samples, 512))
    with (
        rk.show_progress(),
        measure(f"{method} on {samples:,} samples of {identity_count:,} identities"),
    ):
        getattr(rk, method)().fit(X, np.arange(samples) % identity_count)


def create_empty_gallery(path):
    rows, ids = next(generate_batches(200, GALLERY_DIMENSION, 100))
    return rk.Gallery.create(path, rk.Euclidean().fit(rows, ids))


def fill_gallery(store, entry_count):
    """Add 100 entries per identity, from 8 cameras, one per second. Return the seconds taken."""
    seconds, rng = 0.0, np.random.default_rng(0)
    batches = generate_batches(entry_count, GALLERY_DIMENSION, entry_count // 100)
    for batch_index, (rows, ids) in enumerate(batches):
        cameras = rng.integers(8, size=len(ids))
        timestamps = 10_000 * batch_index + np.arange(len(ids))
        start_time = time.perf_counter()
        store.add(rows, ids, cameras, timestamps=timestamps)
        seconds += time.perf_counter() - start_time
    return seconds


def measure_search_memory(path):
    """Return the bytes that only a new process holds after one search, mapped pages included."""
    code = f"""
        import sys, numpy, psutil, reidkit
        gallery = reidkit.Gallery.open(sys.argv[1])
        gallery.search(numpy.random.default_rng(0).normal(size=(1, {GALLERY_DIMENSION})))
        print(psutil.Process().memory_full_info().uss)
    """
    return int(run_python(code, path))


def gallery(directory, entries="1000000"):
    """A gallery of embeddings with 256 values."""
    store = create_empty_gallery(path := directory / "site.gallery")
    rows = np.random.default_rng(1).standard_normal((200, GALLERY_DIMENSION), np.float32)

    def add_individually(new_rows):
        with measure(f"adding 100 entries one by one to {len(store):,}"):
            for row in new_rows:
                store.add([row])

    add_individually(rows[:100])
    print(f"adding {int(entries):,}: {fill_gallery(store, int(entries)):.4g} s")
    add_individually(rows[100:])
    print(f"private memory after a first search: {measure_search_memory(path) / 1e9:.2f} GB")
    with measure("opening and the first search"):
        store = rk.Gallery.open(path)
        store.search(rows[:1])
    for options in ({}, {"in_cameras": 1}, {"group_by": "label"}):
        store.search(rows[1:2], **options)
        with measure(f"a later search with {options}"):
            store.search(rows[:1], **options)
    with measure("erasing an identity, then searching"):
        store.remove(labels=[7])
        store.search(rows[:1])


def reranking(_directory):
    """k-reciprocal re-ranking at Market-1501's size."""
    rows = np.vstack([block for block, _ in generate_batches(3368 + 15913, 750, 750)])
    with measure("k-reciprocal"):
        rk.rerank(rows[:3368], rows[3368:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        globals()[sys.argv[1]](Path(directory), *sys.argv[2:])
