"""On real worker processes on loopback, results equal the local ones."""

import json
import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import reidkit as rk
from reidkit.cli import app
from tests.helpers import make_clustered_features


@pytest.fixture(scope="module")
def cluster():
    """Yield (client, worker processes). Dask does not reliably restart a killed worker."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    workers = []
    with (
        LocalCluster(n_workers=0, **options) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        yield client, workers
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def client(cluster, tmp_path_factory):
    """Return a client with two workers, replacing any that an earlier test killed."""
    client, workers = cluster
    command = [sys.executable, "-m", "dask", "worker", client.scheduler.address, "--no-nanny"]
    command += ["--host=127.0.0.1", "--nthreads=1", "--no-dashboard"]
    command += ["--local-directory", tmp_path_factory.mktemp("dask")]
    workers += [subprocess.Popen(command) for _ in range(2 - len(client.nthreads()))]
    client.wait_for_workers(2, timeout=120)
    return client


@pytest.fixture(params=["no_failure", "worker_crash"])
def run_on_cluster(request, client, tmp_path, monkeypatch):
    """Run a job on the cluster. With "worker_crash", the second task kills its worker once."""
    crash_marker, submit, submissions = tmp_path / "crash_marker", client.submit, []

    def run_then_crash(function, *args):
        result = function(*args)
        if not crash_marker.exists():
            crash_marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    def submit_and_record(function, *args, **options):
        submissions.append(1)
        should_crash = request.param != "no_failure" and len(submissions) == 2
        return submit(
            partial(run_then_crash, function) if should_crash else function, *args, **options
        )

    def run(job):
        with rk.use_cluster(client, tmp_path):
            result = job()
        assert len(submissions) > 2
        assert crash_marker.exists() == (request.param != "no_failure")
        assert not list(tmp_path.glob("reidkit-*"))
        return result

    monkeypatch.setattr(client, "submit", submit_and_record)
    return run


def test_extraction(run_on_cluster, image_directory, monkeypatch):
    monkeypatch.setattr("reidkit.descriptors.feature_union.SHARD_IMAGES", 20)
    images = rk.load_dataset(image_directory).images
    assert_array_equal(
        run_on_cluster(lambda: rk.ELF6().fit_transform(images)), rk.ELF6().fit_transform(images)
    )


def test_trials(run_on_cluster, image_directory):
    job = partial(rk.run_protocol, rk.load_dataset(image_directory), rk.ReIdentifier("elf6"), 3)
    assert run_on_cluster(job).summary() == job().summary()


def test_nystrom_sums_read_a_memory_mapped_input_without_copying(
    run_on_cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr("reidkit.learners.kernel.nystroem._SHARD_IDENTITIES", 10)
    monkeypatch.setattr("reidkit._utils.cluster.allocate_matrix", None)  # a copy would call it
    X, y, _ = make_clustered_features(50)
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")[8:]

    def job():
        return rk.KFDA(n_landmarks=40).fit(mapped, y[8:]).transform(X)

    assert_allclose(run_on_cluster(job), job(), atol=1e-9)


def test_sharded_search(run_on_cluster, monkeypatch):
    G = np.rint(np.random.default_rng(0).normal(size=(3000, 8)))
    expected = rk.top_k(G[:30], G, 12)
    monkeypatch.setattr("reidkit._utils.chunking.CHUNK_BYTES", 30_000)
    assert_array_equal(run_on_cluster(lambda: rk.top_k(G[:30], G, 12)), expected)


def test_cli_accepts_a_scheduler_address(client, image_directory, tmp_path):
    arguments = [
        "extract",
        str(image_directory),
        "--features=elf6",
        "-o",
        str(tmp_path / "f.npz"),
        "--json",
    ]
    result = CliRunner().invoke(app, [*arguments, "--scheduler", client.scheduler.address])
    assert json.loads(result.stdout)["images"] == 96
    assert_array_equal(
        rk.load_dataset(tmp_path / "f.npz").features,
        rk.descriptors.elf6(rk.load_dataset(image_directory).images),
    )


@pytest.mark.parametrize("setting", ["TMPDIR", "`shared`"])
def test_unshared_directory_error_names_the_setting(client, tmp_path, monkeypatch, setting):
    monkeypatch.setattr(client, "run", lambda *_: {"here": True, "elsewhere": False})
    shared = None if setting == "TMPDIR" else tmp_path
    with pytest.raises(FileNotFoundError, match=f"set {setting}"), rk.use_cluster(client, shared):
        pass
    assert not any(tmp_path.iterdir())
