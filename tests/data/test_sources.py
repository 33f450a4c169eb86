import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from fgnn.data import sources
from fgnn.errors import DataError

NAME, CONTENT = "gnn-meta-attack/cora.npz", b"PK" + bytes(200_000)


@pytest.fixture(autouse=True)
def no_pause_between_attempts(monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            status, body, length = next(self.server.faults, self.server.answer)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answer = [], (200, CONTENT, len(CONTENT))
        server.faults = iter([])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("FGNN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("FGNN_DATA", raising=False)
        monkeypatch.setitem(sources.checksums(), NAME, hashlib.sha256(CONTENT).hexdigest())
        yield server
        server.shutdown()


def test_racing_workers_download_once_from_the_pinned_address(server, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(sources.fetch, [NAME] * 3))
    assert paths == {tmp_path / "cache/data" / NAME}
    assert paths.pop().read_bytes() == CONTENT
    commit = "982d900d05f19f0bd061b8d4988310bd7baa5f91"
    assert server.requests == [f"/danielzuegner/gnn-meta-attack/{commit}/data/cora.npz"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b"gone", 4), "404"),
        ((200, b"\n<!DOCTYPE html><p>Log in", None), "HTML page"),
        ((200, CONTENT[:999], len(CONTENT)), "cut short"),
        ((200, CONTENT[:999], None), "checksum is wrong"),
    ],
)
def test_a_bad_download_leaves_nothing(answer, cause, server, tmp_path):
    server.answer = answer
    with pytest.raises(DataError, match=cause):
        sources.fetch(NAME)
    assert not any((tmp_path / "cache/data" / NAME).parent.iterdir())


@pytest.mark.parametrize(
    "fault", [(503, b"busy", 4), (200, CONTENT[:999], len(CONTENT)), (200, CONTENT[:999], None)]
)
def test_a_passing_fault_is_tried_again(fault, server):
    server.faults = iter([fault] * sources.RETRIES)
    assert sources.fetch(NAME).read_bytes() == CONTENT
    assert len(server.requests) == sources.RETRIES + 1


def test_a_file_may_be_known_by_its_git_blob_id(server, monkeypatch):
    server.answer = 200, b"hello\n", 6
    monkeypatch.setitem(sources.BLOB_IDS, NAME, "ce013625030ba8dba906f756967f9e9ca394464a")
    assert sources.fetch(NAME).read_bytes() == sources.fetch(NAME).read_bytes() == b"hello\n"
    assert len(server.requests) == 1


def test_another_git_blob_is_tried_again_and_refused(server, monkeypatch, tmp_path):
    server.answer = 200, b"other\n", 6
    monkeypatch.setitem(sources.BLOB_IDS, NAME, "ce013625030ba8dba906f756967f9e9ca394464a")
    with pytest.raises(DataError, match="checksum is wrong"):
        sources.fetch(NAME)
    assert len(server.requests) == sources.RETRIES + 1
    assert not (tmp_path / "cache/data" / NAME).exists()


def test_a_cache_that_cannot_be_written_is_named(server, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache/data").touch()
    with pytest.raises(DataError, match="the cache cannot be written"):
        sources.fetch(NAME)


def test_a_download_has_the_permissions_of_any_new_file(server, tmp_path):
    (tmp_path / "new").touch()
    assert sources.fetch(NAME).stat().st_mode == (tmp_path / "new").stat().st_mode


def test_a_damaged_cache_entry_is_downloaded_again(server):
    sources.fetch(NAME).write_bytes(b"damaged")
    assert sources.fetch(NAME).read_bytes() == CONTENT


def test_fgnn_data_is_looked_in_first_and_never_written(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FGNN_DATA", str(tmp_path / "own"))
    sources.fetch(NAME)
    assert not (tmp_path / "own").exists()
    path = tmp_path / "own" / NAME
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    assert sources.fetch(NAME) == path
    path.write_bytes(b"another graph")
    with pytest.raises(DataError, match="checksum differs"):
        sources.fetch(NAME)


def test_no_network_names_the_address_and_the_folder(fgnn, tmp_path, monkeypatch):
    monkeypatch.delenv("FGNN_DATA", raising=False)
    done = fgnn("data fetch polblogs")
    assert done.status == 1
    assert sources.address("gnn-meta-attack/polblogs.npz") in done.err
    assert str(tmp_path / "cache/data/gnn-meta-attack") in done.err
    assert "polblogs     0 of 7" in fgnn("data list").out


@pytest.mark.real_data
def test_fetch_finds_every_published_file(fgnn):
    assert len(fgnn("data fetch").out.splitlines()) == len(sources.checksums())
