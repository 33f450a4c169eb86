"""The folder through which a sweep tells its jobs what to run, and hears how each run ended.

Files are all that every launcher has in common, and they outlive a job that is pre-empted.
"""

import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from fgnn.results import store
from fgnn.results.settings import Config
from fgnn.results.store import Result
from fgnn.storage import write_atomically, write_text

FOLDER = ".launches"
ABANDONED_AFTER_SECONDS = 30 * 24 * 3600  # jobs may wait in a queue for weeks


@dataclass(frozen=True)
class PlannedRun:
    """A run of a sweep, as it was checked. Later edits of conf/ do not reach it."""

    overrides: list[str]
    config: Config
    expected: Result  # the part of its result that is known beforehand

    @property
    def path(self) -> Path:
        return store.result_path(self.config, self.expected["id"])

    def is_due(self) -> bool:
        """A finished run is due too if the user's code has changed, or it lacks a wanted file."""
        if self.config["rerun"] or not store.is_finished(self.path):
            return True
        result, code = store.read_result(self.path), self.expected["provenance"].get("user_code")
        wanted = [name for what, name in store.SAVED.items() if self.config["save"][what]]
        lacks = result["status"] == "ok" and not all(
            self.path.with_name(x).exists() for x in wanted
        )
        return lacks or result["provenance"].get("user_code", code) != code


@dataclass(frozen=True)
class Terms:
    """What all jobs of a launch share.

    Attributes:
        sweep: The sweep's name.
        jobs: Job j has the runs j, j + jobs, j + 2·jobs, ….
        isolated: Whether the runs get a process of their own, whose death the job survives.
        parallel: Whether several jobs may write to one terminal.
        gpus: The entries of `CUDA_VISIBLE_DEVICES` that the workers take in turn.
    """

    sweep: str | None
    jobs: int
    isolated: bool
    parallel: bool
    gpus: list[str]
    sweep_pid: int = field(default_factory=os.getpid)
    directory: str = field(default_factory=os.getcwd)
    import_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))


@dataclass(frozen=True)
class Note:
    """How a run ended: with a result's status, or `skipped` if another sweep was first."""

    status: str
    line: str
    seconds: float = 0


@dataclass(frozen=True)
class Ledger:
    folder: Path

    @staticmethod
    def create(output_dir: Path, terms: Terms, runs: list[PlannedRun]) -> "Ledger":
        _remove_abandoned(output_dir / FOLDER)
        ledger = Ledger(output_dir.absolute() / FOLDER / uuid.uuid4().hex[:12])
        with write_atomically(ledger._plan) as file:
            for entry in (terms, *runs):
                file.write(json.dumps(vars(entry)).encode() + b"\n")
        return ledger

    def read(self, job: int) -> tuple[Terms, dict[int, PlannedRun]]:
        """The terms, and the job's runs by their number in the sweep."""
        with self._plan.open("rb") as file:
            terms = Terms(**json.loads(next(file)))
            lines = islice(enumerate(file), job, None, terms.jobs)
            return terms, {number: PlannedRun(**json.loads(line)) for number, line in lines}

    def is_open(self) -> bool:
        return self._plan.exists()

    def close(self) -> None:
        """No further run starts. This works on a full disk, too."""
        self._plan.unlink(missing_ok=True)

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):  # another sweep is under way
            self.folder.parent.rmdir()

    def begin(self, number: int) -> None:
        with suppress(OSError):
            (self.folder / f"{number}.begun").touch()

    def was_begun(self, number: int) -> bool:
        return (self.folder / f"{number}.begun").exists()

    def note(self, number: int, note: Note) -> None:
        if self.folder.exists():
            write_text(self.folder / f"{number}.note", json.dumps(asdict(note)))

    def has_note(self, number: int) -> bool:
        return (self.folder / f"{number}.note").exists()

    def notes_beyond(self, known: dict[int, Note]) -> Iterator[tuple[int, Note]]:
        for path in sorted(self.folder.glob("*.note")):
            if int(path.stem) not in known:
                yield int(path.stem), Note(**json.loads(path.read_bytes()))

    @property
    def _plan(self) -> Path:
        return self.folder / "plan.jsonl"


def _remove_abandoned(launches: Path) -> None:
    """A sweep that was killed leaves its folder behind."""
    for folder in launches.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(folder)
