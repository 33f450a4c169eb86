"""The process in which a job's runs happen, so that a crash costs only one of them.

It serves run after run, as importing torch takes seconds. A request is a line of JSON on its
standard input, and the reply is one on its standard output. It ends when that input closes.
"""

import _thread
import faulthandler
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from fgnn import console
from fgnn.errors import DataError
from fgnn.experiment import summary
from fgnn.experiment.ledger import Note, PlannedRun, Terms
from fgnn.results import store
from fgnn.results.store import Result
from fgnn.storage import DiskFullError

GRACE_SECONDS = 2  # for an interrupted run to save its attack so far, and to close W&B


def carry_out(run: PlannedRun, sweep: str | None) -> Note:
    """Do the run in this process, and record whatever comes of it."""
    from fgnn.experiment import runner
    from fgnn.experiment.job import Job

    # Each launcher offers another number of cores, and each number of threads rounds differently.
    threads = 1 if run.config["threads"] == "auto" else run.config["threads"]
    start = time.monotonic()
    try:
        job = Job.prepare(run.config | {"threads": threads})
        if job.id != run.expected["id"]:
            raise DataError("Its data has changed since the sweep began. Repeat the sweep.")
        outcome = runner.run(job, sweep)
        return _note(outcome.result, outcome.path)
    except DiskFullError:
        raise
    except (Exception, SystemExit) as error:
        return _fail(run, f"{type(error).__name__}: {error}", traceback.format_exc(), start)


class Worker:
    """Starts its process when one is needed, and again after a crash."""

    def __init__(self, terms: Terms, gpu: str | None = None) -> None:
        self._terms = terms
        self._environment = {"PYTHONPATH": os.pathsep.join(terms.import_path)}
        self._environment |= {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        self._process: subprocess.Popen[str] | None = None

    def carry_out(self, run: PlannedRun) -> Note:
        if self._process is None or self._process.poll() is not None:
            self.stop()
            self._process = self._start()
        process, last_words, start = self._process, "", time.monotonic()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            request = {"run": asdict(run), "sweep": self._terms.sweep}
            print(json.dumps(request), file=process.stdin, flush=True)
        for line in process.stdout:
            if not line.startswith("{"):
                last_words += line
            elif "disk_full" in (reply := json.loads(line)):
                raise DiskFullError(reply["disk_full"])
            else:
                return Note(**reply)
        return _fail(run, _cause_of_death(process.wait()), last_words, start)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            try:
                process.communicate(timeout=GRACE_SECONDS + 1)  # closes its input
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _start(self) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *["--no-bars"] * self._terms.parallel],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            errors="replace",
            env=os.environ | self._environment,
        )


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"Its process exited with status {status}."
    cause = f"Its process died of signal {-status} ({signal.strsignal(-status)})."
    if -status == signal.SIGKILL:
        cause += " The system sends that when memory runs out: try fewer jobs, or more memory."
    return cause


def _fail(run: PlannedRun, error: str, trace: str, start: float) -> Note:
    """Record a failure that the run could not record itself."""
    result = run.expected | {"status": "failed", "error": error, "traceback": trace}
    metrics = {"run_seconds": time.monotonic() - start}
    result |= {"warnings": [], "metrics": metrics, "curves": {}, "perturbation": {}}
    return _note(result, store.write_result(result))


def _note(result: Result, path: Path) -> Note:
    line = summary.one_line(result) + (f" ({path})" if result["status"] == "failed" else "")
    return Note(result["status"], line, result["metrics"]["run_seconds"])


def _serve() -> None:
    requests, replies = _take_standard_streams()
    faulthandler.enable(replies, all_threads=False)  # a segmentation fault leaves its traceback
    console.draw_bars = "--no-bars" not in sys.argv
    inbox: queue.Queue[str] = queue.Queue()
    busy, dismissed = threading.Event(), threading.Event()

    def on_signal(*_: object) -> None:
        if dismissed.is_set():
            dismissed.clear()  # once, so that cleaning up is not interrupted too
            raise KeyboardInterrupt

    def listen() -> None:
        for line in requests:
            inbox.put(line)
        inbox.put("")
        if busy.is_set():
            dismissed.set()
            _thread.interrupt_main()
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    # A terminal and Slurm signal all processes at once. It is for the job to decide what follows:
    # to die here would make a pre-empted run a failed one.
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), on_signal)
    threading.Thread(target=listen, daemon=True).start()
    for request in map(json.loads, iter(inbox.get, "")):
        busy.set()
        try:
            reply = asdict(carry_out(PlannedRun(**request["run"]), request["sweep"]))
        except DiskFullError as error:
            reply = {"disk_full": str(error)}
        busy.clear()
        print(json.dumps(reply), file=replies, flush=True)


def _take_standard_streams() -> tuple[TextIO, TextIO]:
    """Keep both pipes for ourselves. What a user's model prints goes to standard error."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, replies


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        _serve()
