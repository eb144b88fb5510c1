import pytest

import reidkit as rk
from tests.helpers import make_track_features, run_python

MEASURE_PEAK_MEMORY = """
import resource, sys
from benchmarks.bench_linking import make_linking_job
make_linking_job(int(sys.argv[1]), float(sys.argv[2]))[1]()
unit_bytes = 1 if sys.platform == "darwin" else 1024
print(unit_bytes * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
CASES = [(25_000, 1), (50_000, 1 / 3), (100_000, 0)]  # each has 100,000 tracks in 4 cameras


def make_linking_job(identity_count, cross_camera_fraction):
    X, ids, cameras = make_track_features(identity_count, 4, 1, cross_camera_fraction, 256, 0.7)
    model = rk.ReIdentifier(learner="cosine").fit(X[:2])
    return model.transform(X), lambda: model.link_tracks(X, ids, cameras, timestamps=ids)


@pytest.mark.parametrize(("identity_count", "cross_camera_fraction"), CASES)
def test_linking_time(compare_timings, identity_count, cross_camera_fraction):
    embeddings, link = make_linking_job(identity_count, cross_camera_fraction)
    compare_timings(
        f"Linking 100,000 tracks x 256, {cross_camera_fraction:.0%} of people cross",
        link,
        "top-10 among them",
        lambda: rk.top_k(embeddings, embeddings, 10),
        target=1 / 5,
        threads=(None,),
    )


def test_linking_memory():
    peak_bytes = int(run_python(MEASURE_PEAK_MEMORY, *CASES[0]))
    print(f"Linking 100,000 tracks: {peak_bytes / 1e9:.2f} GB at the peak")
    assert peak_bytes < 2e9
