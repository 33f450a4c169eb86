"""The imports, calls, keys and flags that the user pages show.

`python -m tests.shown ROOT` prints those of the checkout at ROOT, as fixtures/ keeps them.
"""

import json
import re
import sys
from pathlib import Path

SECTIONS = "dataset|model|solver|attack|defense|protocol|train|save|wandb"


def shown(root):
    pages = [root / "README.md", *(root / "docs").glob("*.md"), *(root / "examples").glob("*.py")]
    text = "\n".join(x.read_text() for x in sorted(pages) if x.name != "architecture.md")
    names = set(re.findall(r"(?<![\w/.])fgnn(?:\.\w+)+", text))
    for module, members in re.findall(r"^from (fgnn[\w.]*) import (.+)", text, re.MULTILINE):
        names |= {f"{module}.{member}" for member in members.split(", ")}
    commands = re.findall(r"fgnn (report|table|data|flips)\b([^`\n#]*)", text.replace("\\\n", " "))
    return {
        "names": sorted(names),
        "keys": sorted(set(re.findall(rf"[` ]((?:{SECTIONS})\.[a-zT_]+)(?==|` \|)", text))),
        "choices": sorted(set(re.findall(rf"[` ]((?:{SECTIONS}|\+sweeps)=[a-z_]\w*)[ `\n]", text))),
        "flags": sorted(
            {f"{x} {y}" for x, rest in commands for y in re.findall(r"--[\w-]+", rest)}
        ),
    }


if __name__ == "__main__":
    print(json.dumps(shown(Path(sys.argv[1])), indent=1))
