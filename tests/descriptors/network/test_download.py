"""Downloads from a loopback server. No test contacts the publisher."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import reidkit as rk
from reidkit.descriptors.network import published

STEM = "person-reidentification-retail-0288"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch, model_directory):
    monkeypatch.delenv("REIDKIT_MODEL_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    return tmp_path / "reidkit"


@pytest.fixture
def server(cache_directory, model_directory, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            content = (model_directory / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(self.server.alter(content) if self.path.endswith(".bin") else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.alter = [], bytes
        monkeypatch.setattr(published, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def load_network():
    return rk.Network("intel-0288", feature_maps=False).get_layout().n_features


def test_network_is_downloaded_once_and_again_if_damaged(server, cache_directory):
    assert load_network() == load_network() == 256
    assert server.paths == [f"/{STEM}/FP16/{STEM}.xml", f"/{STEM}/FP16/{STEM}.bin"]
    (cache_directory / f"{STEM}.bin").write_bytes(b"damaged")
    assert load_network() == 256
    assert server.paths[2:] == [f"/{STEM}/FP16/{STEM}.bin"]


def test_download_advances_a_progress_bar(server, monkeypatch):
    steps = []
    monkeypatch.setattr("rich.progress.Progress.advance", lambda _, __, step: steps.append(step))
    with rk.show_progress():
        load_network()
    assert sum(steps) == 200
    assert max(steps) < 50


@pytest.mark.parametrize(
    ("alter", "cause"),
    [(lambda content: content[::-1], "wrong checksum"), (lambda content: content[:999], "")],
    ids=["wrong checksum", "cut connection"],
)
def test_failed_download_leaves_no_file_and_can_be_repeated(alter, cause, server, cache_directory):
    server.alter = alter
    with pytest.raises(OSError, match=rf"download of {STEM}\.bin failed \({cause}"):
        load_network()
    assert [path.name for path in cache_directory.iterdir()] == [f"{STEM}.xml"]
    server.alter = bytes
    assert load_network() == 256


def test_offline_error_names_the_addresses_and_the_directory(cache_directory, monkeypatch):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        monkeypatch.setattr(published, "BASE_URL", url)
        with pytest.raises(OSError, match="REIDKIT_MODEL_DIR") as error:
            load_network()
    prefix = f"{url}/{STEM}/FP16/{STEM}"
    assert f"put {prefix}.xml and {prefix}.bin in {cache_directory}" in str(error.value)


def test_model_directory_is_verified_and_never_changed(
    server, model_directory, tmp_path, monkeypatch
):
    monkeypatch.setenv("REIDKIT_MODEL_DIR", str(model_directory))
    assert load_network() == 256
    monkeypatch.setenv("REIDKIT_MODEL_DIR", str(tmp_path))
    (tmp_path / f"{STEM}.xml").write_text("other")
    with pytest.raises(ValueError, match="does not have the published checksum"):
        load_network()
    assert (tmp_path / f"{STEM}.xml").read_text() == "other"
    assert server.paths == []
