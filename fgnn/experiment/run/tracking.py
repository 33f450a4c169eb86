"""One W&B run for each job. It never prompts, and its failure never costs a result.

A command's *backlog* is a file that lists the run folders which W&B's server has missed. All its
workers share it, on whatever machine, and once it exists they log offline.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fgnn.console import say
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


@contextmanager
def keeping_backlog(output_dir: str, command: str) -> Iterator[Path]:
    """Give the path of the `command`'s backlog. However the block ends, say how to upload it."""
    backlog = Path(output_dir, "wandb", f"unsent-{command}.txt").absolute()
    try:
        yield backlog
    finally:
        if backlog.exists():
            upload = f"xargs wandb sync --yes --include-online < {shlex.quote(str(backlog))}"
            say(f"Once W&B's server takes them, this uploads the runs it has missed:\n  {upload}")


class Tracker:
    """After any failure it warns, and does nothing more than try to close the run.

    A run that the server misses goes to the `backlog`, and so does every run after it.
    """

    def __init__(self, expected: Result, sweep: str | None, backlog: Path) -> None:
        self.location: str | None = None  # a web address or a folder
        self._run: Any = None
        self._backlog, self._failed, self._is_online = backlog, False, False
        mode = expected["config"]["wandb"]["mode"]
        mode = os.getenv("WANDB_MODE") or mode if mode == "auto" else mode
        if mode != "disabled":
            with self._guard():
                self._start(mode, _arguments(expected, sweep))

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
                    _warn_of_outage("it has not taken the run's last data")
                    self._note_missed(folder)
                if not self._is_online or isinstance(error, KeyboardInterrupt):
                    raise

    def _start(self, mode: str, arguments: Config) -> None:
        wandb, is_missed = import_wandb(), self._backlog.exists()
        settings = wandb.Settings(console="off", finish_timeout_raises=True)
        arguments |= {"reinit": "create_new", "settings": settings}
        if mode in ("auto", "online") and not is_missed:
            try:
                if wandb.login(prompt=False, verify=False):
                    self._run, self._is_online = wandb.init(mode="online", **arguments), True
                    self.location = self._run.url
                    return
                if mode == "online":
                    say("warning: W&B logs offline, as you are not logged in. Run `wandb login`.")
            except Exception as error:
                _warn_of_outage(str(error))
                is_missed = True
        self._run = wandb.init(mode="offline", **arguments)
        self.location = folder = os.path.dirname(self._run.dir)
        if is_missed:
            self._note_missed(folder)

    def _note_missed(self, folder: str) -> None:
        self._backlog.parent.mkdir(parents=True, exist_ok=True)
        with self._backlog.open("a", encoding="utf-8") as file:
            file.write(shlex.quote(os.path.abspath(folder)) + "\n")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                say(f"warning: W&B failed, and the run goes on without it: {error!r}")
            self._failed = True


def _arguments(expected: Result, sweep: str | None) -> Config:
    """For `wandb.init`. A key of `wandb` comes first, then W&B's variable, then our default."""
    config, options, env = expected["config"], expected["config"]["wandb"], os.getenv
    tags = [config[x]["name"][:64] for x in ("dataset", "model", "attack", "protocol")]
    tags += ["generated"] if expected["provenance"]["generated"] else []
    tags = env("WANDB_TAGS", "").split(",") if env("WANDB_TAGS") else tags
    group = options["group"] or env("WANDB_RUN_GROUP") or sweep or config["dataset"]["name"]
    return {
        "project": str(options["project"] or env("WANDB_PROJECT") or "fgnn"),
        "entity": options["entity"],
        "dir": env("WANDB_DIR") or str(config["output_dir"]),
        "name": env("WANDB_NAME") or describe(config),
        "group": str(group),
        "job_type": env("WANDB_JOB_TYPE") or config["protocol"]["name"],
        "tags": [str(x) for x in dict.fromkeys([*tags, *options["tags"]]) if x not in ("none", "")],
        "config": config | {"run_id": expected["id"]},
    }


def _warn_of_outage(reason: str) -> None:
    cause = "its server failed"
    if re.search(r"(?i)\b40[13]\b|API key|permission|not logged in", reason):
        cause = "it refuses your API key. Run `wandb login --relogin`, and check wandb.entity"
    say(f"warning: W&B logs offline from now on, as {cause}: {reason}")


def import_wandb() -> Any:
    """With its error reporting off."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import wandb

    return wandb
