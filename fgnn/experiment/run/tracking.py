"""One W&B run for each job. It never prompts, and its failure never costs a result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fgnn.console import say
from fgnn.experiment.run.backlog import Backlog
from fgnn.results.settings import Config, describe
from fgnn.results.store import Result

ENVIRONMENT = {
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    # In seconds. Without the second, a server that fails during a run blocks its end for ever.
    "WANDB_INIT_TIMEOUT": "30",
    "WANDB_FINISH_TIMEOUT": "30",
    # W&B's system monitor would otherwise query a cloud metadata address.
    "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": "http://127.0.0.1:9",
}


class Tracker:
    """After any failure it warns, and does nothing more than try to close the run.

    A run that the server misses goes to the `backlog`, and so does every run after it.
    """

    def __init__(
        self, config: Config, run_id: str, generated: bool, sweep: str | None, backlog: Backlog
    ) -> None:
        self.location: str | None = None  # a web address or a folder
        self._run: Any = None
        self._backlog, self._failed, self._is_online = backlog, False, False
        with self._guard():
            self._start(config, run_id, generated, sweep)

    def log_epoch(self, number: int, values: dict[str, float]) -> None:
        if self._run is not None and not self._failed:
            with self._guard():
                self._run.log({"epoch": number, **values}, step=number, commit=True)

    def finish(self, result: Result | None) -> None:
        """`result` is None after an interruption."""
        if self._run is None:
            return
        if result is not None:
            with self._guard():
                summary = {key: result[key] for key in ("status", "error", "perturbation")}
                self._run.summary.update(result["metrics"] | summary)
        with self._guard():
            folder = os.path.dirname(self._run.dir)
            try:
                self._run.finish(exit_code=0 if result and result["status"] == "ok" else 1)
            except (TimeoutError, KeyboardInterrupt) as error:
                if self._is_online:
                    self._go_offline("it has not taken the run's last data")
                    self._backlog.add(folder)
                if not self._is_online or isinstance(error, KeyboardInterrupt):
                    raise

    def _start(self, config: Config, run_id: str, generated: bool, sweep: str | None) -> None:
        options = config["wandb"]
        mode = options["mode"]
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE") or "auto"
        if mode == "disabled":
            return
        wandb = import_wandb()
        names = [config[part]["name"] for part in ("dataset", "model", "attack", "protocol")]
        tags = [*names, *(["generated"] if generated else []), *options["tags"]]

        def start(mode: Any) -> Any:
            return wandb.init(
                mode=mode,
                project=str(options["project"]),
                entity=options["entity"],
                dir=str(config["output_dir"]),
                name=describe(config),
                group=str(options["group"] or sweep or config["dataset"]["name"]),
                job_type=config["protocol"]["name"],
                tags=[str(tag) for tag in dict.fromkeys(tags) if tag != "none"],
                config=config | {"run_id": run_id},
                reinit="create_new",
                settings=wandb.Settings(console="off", finish_timeout_raises=True),
            )

        is_missed = self._backlog.has_begun
        if mode in ("auto", "online") and not is_missed:
            try:
                if wandb.login(prompt=False, verify=False):
                    self._run, self._is_online = start("online"), True
                    self.location = self._run.url
                    return
                if mode == "online":
                    say("warning: W&B logs offline, as you are not logged in. Run `wandb login`.")
            except Exception as error:
                self._go_offline(str(error))
                is_missed = True
        self._run = start("offline")
        self.location = folder = os.path.dirname(self._run.dir)
        if is_missed:
            self._backlog.add(folder)

    def _go_offline(self, reason: str) -> None:
        self._backlog.begin()
        say(f"warning: W&B logs offline from now on, as its server failed: {reason}")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                say(f"warning: W&B failed, and the run goes on without it: {error!r}")
            self._failed = True


def import_wandb() -> Any:
    """With its error reporting off."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import wandb

    return wandb
