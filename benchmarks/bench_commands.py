import json
import subprocess
import sys
import time
from functools import partial

import pytest
from threadpoolctl import threadpool_limits

from benchmarks import baselines
from reidkit.datasets.splits import read_splits


def run_python_command(*arguments):
    return subprocess.check_output([sys.executable, *map(str, arguments)])


def test_help(compare_timings):
    compare_timings(
        "`reidkit --help`",
        partial(run_python_command, "-m", "reidkit", "--help"),
        "`import numpy`",
        partial(run_python_command, "-c", "import numpy"),
        target=1 / 3,
        threads=[None],
    )


def test_viper_from_zip_to_table(compare_timings, real_data):
    data, splits = real_data / "data/VIPeR.zip", real_data / "data/splits/viper.json"
    options = "--features", "gog", "--method", "np-mfml", "--splits", splits, "--json"
    candidate = partial(run_python_command, "-m", "reidkit", "evaluate", data, *options)
    started = time.perf_counter()
    with threadpool_limits(1):  # NumPy's pool and SciPy's would busy-wait on the same cores
        rank1 = baselines.compute_viper_rank1(data, read_splits(splits))
    seconds = time.perf_counter() - started
    assert json.loads(candidate())["rank1"] == pytest.approx(rank1, abs=1.5)
    compare_timings(
        "VIPeR, zip to table, NP-MFML, 10 trials", candidate, "NumPy", seconds, target=12
    )
