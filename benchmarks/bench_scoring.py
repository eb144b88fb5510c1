import numpy as np

import reidkit as rk
from benchmarks import baselines
from tests import reference


def test_cmc_and_map(compare_timings):
    rng = np.random.default_rng(0)
    D = rng.random((3368, 15913), np.float32)
    labels = [rng.integers(count, size=size) for count in (750, 6) for size in D.shape]
    compare_timings(
        "CMC and mAP, 3,368 x 15,913",
        lambda: rk.evaluate(D, *labels),
        "`argsort` alone",
        lambda: np.argsort(D, axis=1),
        target=15,
        lower_bound=lambda: D @ D[0],
        threads=[None],
    )


def test_k_reciprocal(compare_timings, market_embeddings):
    Q, G = market_embeddings
    rows = np.vstack([Q, G])
    compare_timings(
        "k-reciprocal re-ranking, Market-1501",
        lambda: rk.rerank(Q, G),
        "dense NumPy",
        lambda: reference.k_reciprocal(baselines.compute_distances(rows, rows), len(Q)),
        target=20,
        lower_bound=lambda: Q @ G.T,
        threads=[None],
    )
