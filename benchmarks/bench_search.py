import os

import numpy as np
import pytest

import reidkit as rk
from tests.helpers import run_python

# Runs in a subprocess, since OpenBLAS chooses its kernel as it loads.
TIME_FAISS = """
import sys, timeit, faiss, numpy
Q, G = map(numpy.load, sys.argv[1:3])
index = faiss.IndexFlatL2(G.shape[1])
index.add(G)
search = lambda: index.search(Q, int(sys.argv[3]))
runs = min(round(2 / timeit.timeit(search, number=1)), 500) + 1
print(min(timeit.repeat(search, number=1, repeat=runs)))
"""


def make_normal_matrix(count, n_features, seed=0):
    return np.random.default_rng(seed).standard_normal((count, n_features), np.float32)


@pytest.fixture(scope="module")
def faiss(tmp_path_factory):
    """Yield (label, timing function) for faiss with its fastest OPENBLAS_CORETYPE."""
    pytest.importorskip("faiss")
    files = [tmp_path_factory.mktemp("faiss") / "rows.npy" for _ in range(2)]
    environment = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}

    def time_search(Q, G, k, kernel):
        for file, rows in zip(files, (Q, G), strict=True):
            np.save(file, rows)
        setting = {"OPENBLAS_CORETYPE": kernel} if kernel else {}
        return float(run_python(TIME_FAISS, *files, k, env=environment | setting))

    kernel_by_path = {"avx2": "Haswell", "avx512": "SkylakeX"}
    kernels = [
        None,
        *(kernel_by_path[path] for path in rk.vector_paths() if path in kernel_by_path),
    ]
    best = min(
        kernels,
        key=lambda kernel: time_search(
            make_normal_matrix(1000, 512), make_normal_matrix(9000, 512), 10, kernel
        ),
    )
    yield f"faiss, kernel {best or 'unset'}", lambda Q, G, k: time_search(Q, G, k, best)
    for file in files:
        file.unlink()


@pytest.fixture
def compare_with_faiss(compare_timings, faiss):
    def run(kind, Q, G, k=10, target=None):
        index, (name, time_search) = rk.Index(G, copy=False), faiss
        blocks = np.array_split(G, -(-len(Q) * len(G) // 2**24))
        compare_timings(
            f"Top-{k}, {len(Q):,} x {len(G):,} x {G.shape[1]:,}{kind}",
            lambda: index.search(Q, k),
            name,
            time_search(Q, G, k),
            target=target,
            lower_bound=lambda: [(Q @ block.T).size for block in blocks],
        )

    return run


@pytest.mark.parametrize(
    ("queries", "gallery", "n_features", "k", "target"),
    [
        (3368, 15913, 750, 10, 2),
        (1000, 1_000_000, 256, 10, 2),
        (1, 1_000_000, 256, 10, 5),
        (316, 316, 315, 10, 2),
        (500, 200_000, 32, 1, None),
        (500, 50_000, 2048, 100, None),
    ],
)
def test_random_rows(compare_with_faiss, queries, gallery, n_features, k, target):
    compare_with_faiss(
        "",
        make_normal_matrix(queries, n_features, seed=1),
        make_normal_matrix(gallery, n_features),
        k,
        target,
    )


def test_real_embeddings(compare_with_faiss, market_embeddings):
    compare_with_faiss(", Market-1501's embeddings", *market_embeddings, target=2)


def test_rows_that_the_bound_cannot_prune(compare_with_faiss):
    rows = make_normal_matrix(3368 + 15913, 750)
    rows[:, 0] = 100 * np.sign(rows[:, 0])  # so large that all the other codes round to 0 or 1
    compare_with_faiss(", where 8 bits prune nothing", rows[:3368], rows[3368:])
