"""The core's use of SciPy's BLAS: lazy loading, thread limits, concurrency and fork."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before its thread limit is set)
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController

import reidkit as rk
from reidkit import _core
from reidkit._utils.threads import serial_blas
from tests.helpers import run_python

X = np.random.default_rng(0).integers(9, size=(300, 200)).astype(float)


@pytest.fixture
def get_blas_limits():
    """Set every BLAS library to 2 threads, and yield a function that returns their limits."""
    controller = ThreadpoolController().select(user_api="blas")
    with controller.limit(limits=2):
        yield lambda: {library["num_threads"] for library in controller.info()}


def test_scipy_is_imported_by_the_first_large_product():
    code = """
        import sys, numpy, reidkit
        X = numpy.eye(20)
        reidkit.top_k(X, X, 1), reidkit.pairwise_distances(X[:1], X)
        print("scipy.linalg" in sys.modules)
        reidkit.pairwise_distances(X, X)
        print("scipy.linalg" in sys.modules)
    """
    assert run_python(code).split() == ["False", "True"]


def test_concurrent_calls_are_correct_and_restore_the_limit(get_blas_limits):
    with ThreadPoolExecutor(64) as pool:
        products = list(pool.map(rk.kernels.linear, [X] * 64))
    assert (np.array(products) == X @ X.T).all()
    assert get_blas_limits() == {2}


def test_blas_is_serial_during_a_call_and_restored_after_cancellation(get_blas_limits):
    def report_limits(*_):
        raise InterruptedError(get_blas_limits())

    large = np.zeros((4000, 2**17), np.float32)  # no memory until it is written
    rk.kernels.linear(X)  # the first call imports modules
    original_handler = signal.signal(signal.SIGUSR1, report_limits)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGUSR1]).start()
    try:
        with pytest.raises(InterruptedError, match=r"^\{1\}$"):
            _core.pairwise(_core.Measure.PRODUCT, large, large[:-1], 1)
    finally:
        signal.signal(signal.SIGUSR1, original_handler)
    assert get_blas_limits() == {2}


def test_an_error_restores_the_limit(get_blas_limits):
    with pytest.raises(ValueError, match="as many rows"):
        _core.cholesky(np.ones((2, 3)), 1)
    assert get_blas_limits() == {2}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_another_threads_call_restores_the_limit(get_blas_limits):
    barrier = threading.Barrier(2, timeout=60)

    def hold_limit():
        with serial_blas:
            barrier.wait()
            barrier.wait()

    def check_child():
        assert_array_equal(rk.kernels.linear(X), X @ X.T)
        assert get_blas_limits() == {2}

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold_limit)
        barrier.wait()
        child = multiprocessing.get_context("fork").Process(target=check_child, daemon=True)
        child.start()
        barrier.wait()
    child.join(60)
    assert child.exitcode == 0
