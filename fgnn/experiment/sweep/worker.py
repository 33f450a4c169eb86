"""The process in which a sweep's runs happen, so that a crash costs only one of them."""

import _thread
import faulthandler
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection, Pipe

from loky import ProcessPoolExecutor
from loky.process_executor import TerminatedWorkerError

from fgnn import console
from fgnn.experiment.sweep.execution import PlannedRun, RunStatus, execute, record_failure

GRACE_SECONDS = 2  # for an interrupted run to save its attack so far, and to close W&B

# No file in the working directory may take a library's place. Runs keep freed memory on purpose,
# which loky would take for a leak.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
_HAS_DESCRIPTORS = os.name == "posix"  # a pipe on Windows has a handle, which `os.read` cannot use
_running = threading.Event()  # in a worker's process: whether there is a run to interrupt


class Worker:
    """A loky process that serves run after run, as importing torch takes seconds.

    Each has an executor to itself, as one death ends all the processes of an executor. loky's
    processes outlive a parent that is killed, and cannot be interrupted. So each also holds two
    pipes: a lifeline, whose closing ends it, and one on which a crash leaves its traceback.

    Args:
        environment: Variables to set for the process, such as the GPU that it sees.
        draw_bars: False where several workers share a terminal.
    """

    def __init__(self, environment: dict[str, str], draw_bars: bool) -> None:
        watched, self.lifeline = Pipe(duplex=False)
        # A duplex pipe is a socket, which faulthandler's many small writes would fill and block.
        self._crashes, crash_log = Pipe(duplex=False)
        setup = {"initializer": _set_up, "initargs": (watched, crash_log, draw_bars)}
        self._new_executor = partial(
            ProcessPoolExecutor, 1, env=_ENVIRONMENT | environment, **setup
        )
        self.executor = self._new_executor()
        self.latest: list[Future[tuple[RunStatus, bool]]] = []

    def execute(self, run: PlannedRun) -> RunStatus:
        """Execute a run. If the process dies, store that as its failure, and start another.

        A run that fails on a GPU is its process's last too: after a CUDA error every later call
        in that process fails, and after running out of memory it may hold on to some.
        """
        start = time.monotonic()
        try:
            self.latest = [self.executor.submit(_execute_interruptibly, run)]
            status, has_used_gpu = self.latest[0].result()
        except TerminatedWorkerError as error:
            if self.lifeline.closed:  # the sweep has stopped, so the run has not failed
                raise
            has_trace = _HAS_DESCRIPTORS and self._crashes.poll()
            trace = os.read(self._crashes.fileno(), 2**16) if has_trace else b""
            self.executor = self._new_executor()
            return record_failure(run, _cause_of_death(error), trace.decode(), start)
        if has_used_gpu and status.status == "failed":
            self.executor.shutdown(kill_workers=True)
            self.executor = self._new_executor()
        return status


@contextmanager
def start_workers(environments: list[dict[str, str]], draw_bars: bool) -> Iterator[list[Worker]]:
    """Give a worker for each environment. On leaving, runs in flight get a moment to end."""
    workers = [Worker(environment, draw_bars) for environment in environments]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.lifeline.close()
        stuck = wait([x for worker in workers for x in worker.latest], GRACE_SECONDS + 1).not_done
        for worker in workers:
            worker.executor.shutdown(kill_workers=bool(stuck))


def _cause_of_death(error: Exception) -> str:
    """loky gives the exit code only in its message, as in {SIGSEGV(-11)}."""
    match = re.search(r"\((-?\d+)\)\}", str(error))
    if not match or (status := int(match[1])) >= 0:
        return f"Its process exited with status {match[1] if match else 'unknown'}."
    cause = f"Its process died of signal {-status} ({signal.strsignal(-status)})."
    if -status == signal.SIGKILL:
        cause += " The system sends that when memory runs out: try fewer jobs, or more memory."
    return cause


def _set_up(lifeline: Connection, crash_log: Connection, draw_bars: bool) -> None:
    """Prepare a worker's process.

    Args:
        lifeline: The process ends when this pipe's other end closes.
        crash_log: Takes the traceback of a crash.
        draw_bars: Whether its runs may draw progress bars.
    """

    def on_signal(*_: object) -> None:
        if lifeline.poll() and _running.is_set():
            _running.clear()  # once, so that cleaning up is not interrupted too
            raise KeyboardInterrupt

    def end_with_lifeline() -> None:
        lifeline.poll(None)
        _thread.interrupt_main()
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    del os.environ["PYTHONSAFEPATH"]  # not for the scripts that a user's code starts
    os.dup2(2, 1)  # standard output is for the sweep's table
    sys.stdout, console.draw_bars = sys.stderr, draw_bars
    faulthandler.enable(crash_log if _HAS_DESCRIPTORS else sys.stderr, all_threads=False)
    # A terminal and Slurm signal all processes at once. It is for the parent to decide what
    # follows: to die here would make a pre-empted run a failed one.
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
            signal.signal(number, on_signal)
    threading.Thread(target=end_with_lifeline, daemon=True).start()


def _execute_interruptibly(run: PlannedRun) -> tuple[RunStatus, bool]:
    """Also returns whether this process has used a GPU."""
    _running.set()
    try:
        return execute(run), "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    finally:
        _running.clear()
