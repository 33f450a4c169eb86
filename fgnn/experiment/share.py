"""What one of the launcher's jobs does: its share of the sweep's runs. Imports no torch."""

import os
import threading
import time
from contextlib import ExitStack, chdir, suppress
from itertools import count

from filelock import FileLock, Timeout

from fgnn.experiment import worker
from fgnn.experiment.ledger import Ledger, Note, PlannedRun, Terms
from fgnn.experiment.worker import Worker
from fgnn.results.settings import describe
from fgnn.storage import DiskFullError

# Launchers reuse their processes, and each keeps its worker from one job to the next.
_workers: dict[Ledger, Worker] = {}
_held = ExitStack()


def work(ledger: Ledger, job: int) -> None:
    """A job that is started again, as after pre-emption, goes on where it was."""
    try:
        terms, runs = ledger.read(job)
    except FileNotFoundError:  # the sweep has stopped
        return
    try:
        with chdir(terms.directory):
            # The run that was cut short goes last, as it may never fit the time limit.
            for number in sorted(runs, key=ledger.was_begun):
                if ledger.is_open() and not ledger.has_note(number):
                    ledger.begin(number)
                    ledger.note(number, _carry_out(runs[number], ledger, terms))
    except BaseException as error:
        dismiss_workers()
        if isinstance(error, DiskFullError):  # every further run would be lost as well
            ledger.close()
        raise


def dismiss_workers() -> None:
    _held.close()
    _workers.clear()


def _carry_out(run: PlannedRun, ledger: Ledger, terms: Terms) -> Note:
    if not run.is_due():
        return Note("skipped", f"{describe(run.config)}: finished meanwhile")
    if not terms.isolated:
        return worker.carry_out(run, terms.sweep)
    if ledger not in _workers:
        dismiss_workers()
        _workers[ledger] = Worker(terms, _claim_gpu(ledger, terms.gpus) if terms.gpus else None)
        _held.callback(_workers[ledger].stop)
        if os.getppid() == terms.sweep_pid:
            threading.Thread(target=_end_with_parent, args=[terms.sweep_pid], daemon=True).start()
    return _workers[ledger].carry_out(run)


def _claim_gpu(ledger: Ledger, gpus: list[str]) -> str:
    """Each worker holds the lowest free seat, and the seats go round the GPUs."""
    seats = count()
    while True:
        seat = next(seats)
        with suppress(Timeout):
            _held.enter_context(FileLock(ledger.folder / f"seat-{seat}.lock", timeout=0))
            return gpus[seat % len(gpus)]


def _end_with_parent(parent: int) -> None:
    """Joblib's processes would outlive a sweep that is killed."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
