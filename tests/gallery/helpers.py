import hashlib
import multiprocessing
import sqlite3
import warnings
from contextlib import closing, contextmanager

import numpy as np

import reidkit as rk

DIMENSION = 16

FORMAT_1_DDL = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, label, camera, digest BLOB
);
CREATE TABLE embeddings (
    id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, vector BLOB NOT NULL
);
CREATE TABLE thumbnails (
    id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, jpeg BLOB NOT NULL
);
CREATE TABLE counts (added INTEGER NOT NULL, removed INTEGER NOT NULL);
"""


def make_rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, DIMENSION)).astype(np.float32)


def make_row_model():
    """Return a model whose embeddings are its inputs."""
    return rk.Euclidean().fit(make_rows(3), [0, 0, 1])


def get_keys(results):
    return [[match.key for match in matches] for matches in results]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def contains_bytes(directory, content):
    return any(content in stored for stored in read_files(directory).values())


def write_format_1_gallery(path, model, entries):
    """Write entries (key, label, camera, hashed bytes, embedding, thumbnail) as 0.1.0 did."""
    path.mkdir()
    rk.save(model, path / "model.reid")
    with closing(sqlite3.connect(path / "entries.sqlite")) as connection, connection:
        connection.executescript(FORMAT_1_DDL)
        connection.execute("INSERT INTO counts VALUES (?, 0)", (len(entries),))
        for row, (key, label, camera, content, embedding, thumbnail) in enumerate(entries, 1):
            digest = hashlib.sha256(content).digest()[:16]
            values = row, key or digest.hex(), label, camera, digest
            connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", values)
            vector = embedding.astype("<f4").tobytes()
            connection.execute("INSERT INTO embeddings VALUES (?, ?)", (row, vector))
            if thumbnail:
                connection.execute("INSERT INTO thumbnails VALUES (?, ?)", (row, thumbnail))
    return path


@contextmanager
def fork_process(target, *arguments):
    """Run `target` in a forked child, which is killed if it outlives the block."""
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
        process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def wait_for_exit(process):
    process.join(60)
    return process.exitcode


def run_in_child(target, *arguments):
    with fork_process(target, *arguments) as process:
        return wait_for_exit(process)
