import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import reidkit as rk
from tests.helpers import write_dataset_images

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit SIG_IGN


def skip_unless_ci(reason):
    """Skip the test, or fail it in CI, where every test must run."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def real_data():
    """The directory that contains data/ (VIPeR, GRID and their splits) and reference/."""
    directory = os.environ.get("REIDKIT_TEST_DATA")
    if not directory:
        skip_unless_ci("set REIDKIT_TEST_DATA to a directory with data/ and reference/")
    return Path(directory)


@pytest.fixture(scope="session")
def viper(real_data):
    return rk.load_dataset(real_data / "data/VIPeR.zip")


@pytest.fixture(scope="session")
def grid(real_data):
    return rk.load_dataset(real_data / "data/underground_reid.zip")


@pytest.fixture(scope="session")
def backbone_extra():
    if not (find_spec("torch") and find_spec("transformers")):
        skip_unless_ci("needs the backbone extra")


@pytest.fixture(scope="session")
def model_directory():
    """The directory with Intel's three networks and osnet_x0_25_msmt17.onnx."""
    directory = os.environ.get("REIDKIT_MODEL_DIR")
    if not directory:
        skip_unless_ci("set REIDKIT_MODEL_DIR to a directory with the pretrained networks")
    return Path(directory)


@pytest.fixture(params=rk.vector_paths())
def vector_path(request):
    previous_path = rk.vector_path()
    rk.set_vector_path(request.param)
    yield request.param
    rk.set_vector_path(previous_path)


@pytest.fixture(scope="session")
def pedestrians():
    return rk.make_pedestrians(60)


@pytest.fixture(scope="session")
def small_model(pedestrians):
    train = pedestrians[:80]
    return rk.ReIdentifier("elf6-centre").fit(train.images, train.ids, cameras=train.cameras)


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    """24 identities with 2 images in each of 2 cameras, in the layout camera/person/image."""
    return write_dataset_images(
        tmp_path_factory.mktemp("data") / "site", rk.make_pedestrians(24, n_shots=2)
    )
