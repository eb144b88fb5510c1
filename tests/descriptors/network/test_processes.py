"""Networks in fresh interpreters and their children, with every socket blocked."""

import os
import subprocess
import sys

import pytest

from tests.onnx_graphs import write_convolutional_network

# Python imports this at startup, also in spawned children. It logs, since callers may catch errors.
SITECUSTOMIZE = """
import os, sys

def block_sockets(event, arguments):
    if event.startswith(("socket.", "urllib.")) and event != "socket.gethostname":
        with open(os.environ["SOCKET_LOG"], "a") as log:
            print(event, file=log)
        raise OSError(f"{event} is blocked")

sys.addaudithook(block_sockets)
"""

SCRIPT = """
import multiprocessing, os, signal, sys
import numpy as np
import reidkit as rk

images = np.random.default_rng(0).integers(256, size=(4, 32, 16, 3), dtype=np.uint8)

def check_rows(network, expected):
    signal.alarm(60)
    for count in (1, 4):  # OpenVINO's own threads, then ours
        assert np.allclose(network.extract(images[:count]), expected[:count], atol=1e-3)

if __name__ == "__main__":
    network = rk.Network("network.onnx", n_jobs=2)
    check_rows(network, expected := network.extract(images))
    os.remove("network.onnx")
    assert "openvino_telemetry" not in sys.modules

    if os.fork() == 0:
        check_rows(network, expected)
        check_rows(network.set_params(feature_maps=False), expected[:, :9])  # compiles again
        sys.exit()  # unlike multiprocessing, this runs destructors
    assert os.wait()[1] == 0

    child = multiprocessing.get_context("spawn").Process(
        target=check_rows, args=(network, expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
"""


@pytest.fixture
def run_isolated(tmp_path):
    """Run a script without CI's variables, which disable telemetry, and return its socket uses."""
    (tmp_path / "home").mkdir()
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    (log_path := tmp_path / "sockets.log").touch()
    environment = {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
        "SOCKET_LOG": str(log_path),
    }

    def run_script(script):
        (tmp_path / "script.py").write_text(script)
        command = [sys.executable, "script.py"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=120)
        return log_path.read_text().split()

    return run_script


def test_network_survives_fork_and_spawn_without_sockets_or_files_in_home(run_isolated, tmp_path):
    write_convolutional_network(tmp_path / "network.onnx")
    assert run_isolated(SCRIPT) == []
    assert list((tmp_path / "home").iterdir()) == []


def test_audit_hook_detects_a_socket_in_a_child_process(run_isolated):
    child = "[sys.executable, '-c', 'import socket; socket.socket()']"
    assert run_isolated(f"import subprocess, sys; subprocess.run({child})") == ["socket.__new__"]
