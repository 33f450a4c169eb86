"""The real W&B client against a loopback server that fails, and later comes back."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SWEEP = "run -m dataset.nodes=200 train.epochs=2 model=mlp kernels=portable seed=0,1,2"


class Handler(BaseHTTPRequestHandler):
    """As much of W&B's protocol as starting a run and streaming its summary need."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_packed = self.headers["Content-Encoding"] == "gzip"
        request, server = json.loads(gzip.decompress(body) if is_packed else body), self.server
        is_stream = self.path.endswith("file_stream")
        if server.outage == "refusing":
            return self.reply(401, {})
        if server.outage == "always" or (server.outage == "after init" and is_stream):
            return self.reply(503, {})
        for line in request.get("files", {}).get("wandb-summary.json", {}).get("content", []):
            server.summaries[self.path] = json.loads(line)
        variables = request.get("variables") or {}
        name, address = variables.get("name"), f"http://127.0.0.1:{server.server_port}/files"
        files = [{"name": x, "uploadUrl": address} for x in variables.get("files", [])]
        project = {"name": "fgnn", "entity": {"name": "lab"}}
        bucket = {"id": name, "name": name, "displayName": name, "project": project}
        answers = {
            "upsertBucket": {"bucket": bucket},
            "viewer": {"id": "1", "entity": "lab"},
            "createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files},
        }
        data = {key: x for key, x in answers.items() if key in request.get("query", "")}
        return self.reply(200, {} if is_stream else {"data": data})

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.reply(200, {})

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.summaries = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        environment = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "0" * 40,
            "WANDB_INIT_TIMEOUT": "4",
            "WANDB_FINISH_TIMEOUT": "3",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        } | {f"WANDB_{x}_DIR": str(tmp_path / x) for x in ("CONFIG", "CACHE", "DATA")}
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("WANDB_MODE")
        yield server
        server.shutdown()


@pytest.mark.parametrize("outage", ["always", "after init"])
def test_an_outage_is_paid_for_once_and_the_printed_command_uploads_every_run(
    outage, server, tmp_path
):
    server.outage, folder = outage, tmp_path / "Ada's runs"
    folder.mkdir()
    command = [sys.executable, "-m", "fgnn", *SWEEP.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert "3 done, 0 skipped, 0 failed" in done.stderr
    assert done.stderr.count("its server failed") == 1
    assert len(list(folder.glob("outputs/wandb/run-*"))) == 1  # each try online leaves one
    assert not server.summaries

    server.outage = None
    (upload,) = (line for line in done.stderr.splitlines() if "wandb sync" in line)
    subprocess.run(upload, shell=True, cwd=tmp_path, check=True, timeout=100)
    results = [json.loads(path.read_text()) for path in folder.rglob("result.json")]
    expected = sorted(result["metrics"]["run_seconds"] for result in results)
    assert sorted(x["run_seconds"] for x in server.summaries.values()) == expected


def test_a_refused_key_is_not_called_an_outage(server, tmp_path):
    server.outage = "refusing"
    command = [
        sys.executable,
        "-m",
        "fgnn",
        *SWEEP.split(),
        "seed=0",
        "hydra.sweeper.isolate=false",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, "its server failed" in done.stderr) == (0, False)
    assert "refuses your API key" in done.stderr
    assert "wandb sync" in done.stderr
