"""The runs that W&B's server has missed in an outage, and the command that uploads them."""

import shlex
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fgnn.console import say


@dataclass(frozen=True)
class Backlog:
    """A file that lists W&B's run folders, one to a line.

    All workers of a sweep share it, on whatever machine. Once it exists, they log offline.
    """

    path: Path

    @staticmethod
    def new_name() -> str:
        """Each command has its own, and so gives the server a fresh chance."""
        return f"unsent-{time.strftime('%Y%m%d_%H%M%S')}-{uuid.uuid4().hex[:8]}.txt"

    @staticmethod
    def under(output_dir: str | Path, name: str | None = None) -> "Backlog":
        """The one of that `name`, or else a new one."""
        return Backlog(Path(output_dir, "wandb", name or Backlog.new_name()).absolute())

    @property
    def has_begun(self) -> bool:
        return self.path.exists()

    def begin(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()

    def add(self, folder: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(shlex.quote(str(Path(folder).absolute())) + "\n")

    @contextmanager
    def advising(self) -> Iterator[None]:
        """On leaving, say how to upload what was missed. So too after an error or an interrupt."""
        try:
            yield
        finally:
            if self.has_begun:
                command = f"xargs wandb sync --yes --include-online < {shlex.quote(str(self.path))}"
                say(f"Once W&B's server is back, this uploads what it has missed:\n  {command}")
