"""Each benchmark times a job against a baseline. The run ends with one table of the ratios."""

import os
import time
import timeit

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import reidkit as rk
from tests.conftest import model_directory, real_data, viper  # noqa: F401  (fixtures)

_IDLE_SECONDS = 0.3  # seconds, for a BLAS pool to stop busy-waiting
_table_rows = []


def _time_first_run(job):
    """Return (seconds, the number of further runs to make)."""
    time.sleep(_IDLE_SECONDS)
    seconds = timeit.timeit(job, number=1)
    return seconds, min(int(3 / seconds), 500)


def _measure_best_time(job, blas_threads):
    """Return the minimum time over runs and thread counts. A number is returned unchanged."""
    if not callable(job):
        return job
    times = []
    for threads in blas_threads:
        with threadpool_limits(threads, "blas"):
            first, runs = _time_first_run(job)
            times += [first, *timeit.repeat(job, number=1, repeat=runs)]
    return min(times)


@pytest.fixture
def compare_timings(benchmark):
    """`lower_bound` runs only the matrix product or memory scan that the job requires."""

    def run(
        job,
        candidate,
        baseline_name,
        baseline,
        *,
        target=None,
        lower_bound=None,
        item_count=1,
        threads=(1, None),
    ):
        benchmark.pedantic(candidate, rounds=max(_time_first_run(candidate)[1], 2))
        seconds, baseline_seconds = benchmark.stats["min"], _measure_best_time(baseline, threads)
        ratio, fraction = (
            baseline_seconds / seconds,
            lower_bound and _measure_best_time(lower_bound, threads[-1:]) / seconds,
        )
        benchmark.extra_info.update(
            baseline=baseline_name, ratio=ratio, lower_bound_fraction=fraction
        )
        candidate_ms, baseline_ms = (
            f"{1000 * s / item_count:,.{3 if s < item_count / 100 else 0}f}"
            for s in (seconds, baseline_seconds)
        )
        target_text, fraction_text = (
            f"{target:.3g}x" if target else "",
            f"{fraction:.0%}" if fraction else "",
        )
        _table_rows.append(
            [
                job,
                candidate_ms,
                baseline_name,
                baseline_ms,
                f"{ratio:.2f}x",
                target_text,
                fraction_text,
            ]
        )
        assert ratio >= (target or 0), f"{job} misses its target"

    return run


@pytest.fixture(scope="session")
def market_embeddings():
    """Market-1501's queries and gallery in the 750 dimensions of a KFDA."""
    if not (directory := os.environ.get("REIDKIT_MARKET")):
        pytest.skip("set REIDKIT_MARKET to the directory of Market-1501")
    data = rk.extract_features(rk.load_dataset(directory), "elf6-centre")
    (split,) = rk.make_splits(data)
    learner = rk.KFDA(width=1, reg=0, ridge=0.1, n_components=None, cosine=False)
    model = rk.train(data[split.train], rk.ReIdentifier(learner=learner, calibrate=False))
    return [model.transform(data.features[rows]) for rows in (split.query, split.gallery)]


def pytest_terminal_summary(terminalreporter):
    kernels = sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool})
    terminalreporter.section(f"vector path {rk.vector_path()}, OpenBLAS {', '.join(kernels)}")
    header = ["Job", "ms", "Baseline", "Baseline ms", "Ratio", "Target", "Lower bound / time"]
    table = [header, ["---"] * len(header), *_table_rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        terminalreporter.line(f"| {' | '.join(map(str.ljust, row, widths))} |")
