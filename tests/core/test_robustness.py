"""For any array, the core returns the correct result or raises a specific error."""

import signal
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import reidkit as rk
from reidkit import _core
from tests import reference

LAYOUTS = {
    "contiguous": lambda X: X,
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: X.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "padded": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "uint8": lambda X: X.astype(np.uint8),
}
MEASURES = {
    _core.Measure.PRODUCT: lambda x, y: x * y,
    _core.Measure.SQUARED_DISTANCE: lambda x, y: (x - y) ** 2,
    _core.Measure.MANHATTAN: lambda x, y: abs(x - y),
    _core.Measure.CHI_SQUARED: lambda x, y: (x - y) ** 2 / np.maximum(x + y, 1),
}
EYE, IDS = np.eye(4), np.arange(4)
SPARSE_EYE = csr_array(EYE)


def make_sparse_eye(**attributes):
    matrix = SPARSE_EYE.copy()
    for name, values in attributes.items():
        setattr(matrix, name, np.array(values))
    return matrix


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("layout", LAYOUTS)
@given(*[st.sampled_from([0, 1, 3, 9, 21])] * 3)
def test_results_are_correct_for_any_layout_dtype_and_shape(layout, n, m, n_features):
    rng = np.random.default_rng(0)
    X, Y = (rng.integers(9, size=(count, n_features)).astype(float) for count in (n, m))
    x, y = LAYOUTS[layout](X.copy()), LAYOUTS[layout](Y.copy())

    for measure, term in MEASURES.items():
        for other, values in [(x, X), (y, Y)]:
            expected = term(X[:, None], values).sum(axis=2)
            assert_allclose(_core.pairwise(measure, x, other, 2), expected, rtol=1e-4)
    assert_allclose(_core.exponential_kernels(x, [0.5], 2)[0], np.exp(-X / 2), rtol=1e-6)
    assert_array_equal(_core.polynomial_kernel(x, 2, 1, 3, 2), (2 * X + 1) ** 3)
    assert _core.first_nonfinite_row(x, 2) == -1
    for index in (_core.Index32(y, True, 2), _core.Index64(y, False, 2)):
        assert_array_equal(index.search(x, min(m, 3), 2), reference.top_k(X, Y, 3))
    distances = _core.sparse_distances(x, csr_array(np.ones((n, n))), 2)
    assert_array_equal(distances, cdist(X, X, "sqeuclidean").ravel())

    ids = np.arange(n) % 2
    labels = ids, np.arange(n_features) % 2, np.zeros(n, int), np.ones(n_features, int)
    statistics = _core.rank_statistics(x, labels[0], labels[2], labels[1], labels[3], 2)
    assert_allclose(statistics[statistics[:, 0] > 0].T, reference.scores(X, *labels))
    if n:
        means, within = _core.scatter(x, ids, 2)
        assert_allclose([means.T @ means, within], reference.scatter(X, ids), atol=1e-10)
    assert_array_equal(x, X)
    assert_array_equal(y, Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: _core.pairwise(_core.Measure.PRODUCT, a, EYE, 2),
        lambda a: _core.pairwise(_core.Measure.PRODUCT, EYE, a, 2),
        lambda a: _core.exponential_kernels(a, [1], 2),
        lambda a: _core.polynomial_kernel(a, 1, 1, 2, 2),
        lambda a: _core.first_nonfinite_row(a, 2),
        lambda a: _core.scatter(a, IDS, 2),
        lambda a: _core.held_out_embeddings(a, IDS, IDS % 2, 1e-7, 2),
        lambda a: _core.rank_statistics(a, IDS, IDS, IDS, IDS, 2),
        lambda a: _core.Index32(a, True, 2),
        lambda a: _core.Index64(EYE, False, 2).search(a, 1, 2),
        lambda a: _core.sparse_distances(a, SPARSE_EYE, 2),
    ],
)
def test_inputs_must_be_real_matrices(call):
    for shape in [(), (4,), (4, 4, 1)]:
        with pytest.raises(ValueError, match="expected a 2-D array"):
            call(np.ones(shape))
    for dtype in ["c8", "U1", object]:
        with pytest.raises(TypeError, match="Cannot cast"):
            call(EYE.astype(dtype))


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"contiguous", "padded", "float32"}))
def test_in_place_arguments_are_never_silently_copied(layout):
    matrix = LAYOUTS[layout](EYE)
    with pytest.raises(ValueError, match="float matrix with contiguous rows"):
        _core.cholesky(matrix, 2)
    with pytest.raises(ValueError, match="float matrix with contiguous rows"):
        _core.add_jaccard(matrix, SPARSE_EYE, SPARSE_EYE, 1, 2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (_core.pairwise, (_core.Measure.PRODUCT, EYE, EYE[:, :3]), "same number of columns"),
        (_core.exponential_kernels, (EYE, [-1]), "gammas must be finite and non-negative"),
        (_core.exponential_kernels, (EYE, [np.inf]), "gammas must be finite and non-negative"),
        (_core.polynomial_kernel, (EYE, 1, 1, 0), "degree must be at least 1"),
        (_core.cholesky, (np.ones((2, 3)),), "at least as many rows as columns"),
        (_core.cholesky, (np.broadcast_to(EYE, (4, 4)),), "not writeable"),
        (_core.scatter, (EYE, IDS[:0]), "labels must be non-empty"),
        (_core.scatter, (EYE, IDS - 1), r"in \[0, number of samples\)"),
        (_core.scatter, (EYE, IDS + 1), r"in \[0, number of samples\)"),
        (_core.scatter, (EYE, IDS // 2 * 2), "consecutive integers"),
        (_core.scatter, (EYE, IDS[:3]), "one entry per row"),
        (_core.held_out_embeddings, (EYE[:, :3], IDS, IDS, 1), "kernel must be square"),
        (_core.held_out_embeddings, (EYE, IDS, IDS[:3], 1), "one entry per class"),
        (_core.held_out_embeddings, (EYE, IDS, IDS, 0), "reg must be positive"),
        (_core.held_out_embeddings, (EYE, IDS, 0 * IDS, 1), "at least 2 training classes"),
        (_core.held_out_embeddings, (EYE * np.nan, IDS, IDS, 1), "kernel must be finite"),
        (_core.rank_statistics, (EYE, IDS, IDS, IDS, IDS[:3]), "match the shape of distances"),
        (_core.rank_statistics, (EYE * np.nan, IDS, IDS, IDS, IDS), "must not contain NaN"),
        (_core.Index32(EYE, True, 1).search, (EYE, -1), "k must be between 0 and"),
        (_core.Index32(EYE, True, 1).search, (EYE, 5), "k must be between 0 and"),
        (_core.Index32(EYE, True, 1).search, (EYE[:, :3], 1), "same number of columns"),
        (_core.Index32(EYE, True, 1).search, (EYE + np.inf, 1), "must be finite"),
        (_core.sparse_distances, (EYE[:3], SPARSE_EYE), "wrong shape"),
        (_core.sparse_distances, (EYE, make_sparse_eye(indices=IDS + 1)), "malformed"),
        (_core.sparse_distances, (EYE, make_sparse_eye(indices=IDS - 1)), "malformed"),
        (_core.sparse_distances, (EYE, make_sparse_eye(indptr=[0, 9, 2, 3, 4])), "malformed"),
        (_core.add_jaccard, (EYE.copy(), SPARSE_EYE, make_sparse_eye(data=[1]), 1), "malformed"),
        (_core.add_jaccard, (np.ones((4, 3)), SPARSE_EYE, SPARSE_EYE, 1), "wrong shape"),
    ],
)
def test_invalid_arguments_raise_value_error(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments, 2)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_nonfinite_value_affects_only_its_own_row(dtype, value):
    X = np.random.default_rng(0).random((12, 7), dtype)
    Y = X.copy()
    X[5, 6] = value
    assert _core.first_nonfinite_row(X, 2) == 5
    distances = _core.pairwise(_core.Measure.SQUARED_DISTANCE, X, Y, 2)
    assert_allclose(distances, cdist(X, Y, "sqeuclidean"), rtol=1e-4)


def test_element_offsets_beyond_32_bits():
    row_count, stride = 2**15 + 2, 2**16
    G = np.zeros((row_count, stride), np.float32)[:, :8]  # untouched pages take no memory
    G[-1] = 1
    assert (G[-1:].ctypes.data - G.ctypes.data) // 4 > 2**31
    Q = np.ones((20, 8), np.float32)
    assert (_core.Index32(G, True, 2).search(Q, 1, 2)[1] == row_count - 1).all()
    assert rk.pairwise_distances(Q, G)[0, -2:].tolist() == [8, 0]
    assert rk.kernels.linear(Q, G)[0, -2:].tolist() == [0, 8]
    assert rk.evaluate(G, np.zeros(row_count, int), range(8)).ranks[-1] == 8


def test_a_row_stride_beyond_blas_integers_raises_value_error():
    matrix = np.lib.stride_tricks.as_strided(np.ones(1), (1, 1), (8 * 2**31, 8))
    with pytest.raises(ValueError, match=r"less than 2\^31 elements"):
        _core.cholesky(matrix, 1)


@pytest.mark.parametrize(
    "job", [rk.pairwise_distances, rk.kernels.linear, lambda Q, G: rk.top_k(Q, G, 5)]
)
def test_sigint_cancels_computation_and_gil_is_released(job, monkeypatch):
    monkeypatch.setattr("reidkit._utils.validation.require_finite", lambda *_: None)
    X = np.zeros((8000, 2**17), np.float32)  # minutes of work, and no memory until it is written
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])  # needs the GIL to fire
    started = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        job(X, X[:-1])
    timer.join()
    assert time.monotonic() - started < 30


def test_an_unknown_vector_path_raises_value_error():
    with pytest.raises(ValueError, match=r"supports \(baseline.*got 'quantum'"):
        rk.set_vector_path("quantum")
