"""The files that the manual asks its reader to write. Each is a block that starts with its name."""

import re
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
TASKS = ["audit-your-model.md", "add-your-defence.md", "load-your-graph.md", "rerun-a-table.md"]
TEXT = "".join((DOCS / name).read_text() for name in [*TASKS, "extending.md"])
FILES = dict(re.findall(r"```(?:py|yaml|csv)\n# (\S+)\n(.*?)```", TEXT, re.DOTALL))


@contextmanager
def working_in(folder):
    """Write the files to `folder`, and make it the working directory."""
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", [entry for entry in sys.path if entry])
        try:
            yield folder
        finally:
            for name in FILES:
                sys.modules.pop(name.removesuffix(".py"), None)
