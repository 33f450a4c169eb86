"""Restate the library's messages, which name Python arguments, in the command line's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from fgnn.errors import FgnnError
from fgnn.results.settings import Config, shipped_parts

_WORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # users' text, which stays as it is
    r"|`(?P<key>\w+)`"
    r"|(?<![\w./+=-])(?P<setting>\w+)=(?P<literal>(?:True|False|None)\b)?"
    r"|(?<![\w.])(?P<kind>[A-Z]\w+)\(\)"
)
_LITERALS = {"True": "true", "False": "false", "None": "null", None: ""}


def in_config_terms(message: str, sections: dict[str, Config]) -> str:
    """`rate` → attack.rate, white_box=False → attack.white_box=false, and SVD() → defense=svd.

    Of several `sections` that have a key, the first gives it its name.
    """
    keys = {key: f"{name}.{key}" for name, part in reversed(sections.items()) for key in part}

    def restate(word: re.Match[str]) -> str:
        if word["setting"] in keys:
            return f"{keys[word['setting']]}={_LITERALS[word['literal']]}"
        if word["kind"]:
            return "=".join(shipped_parts().get(word["kind"], [word[0]]))
        return keys.get(word["key"], word[0])

    return _WORD.sub(restate, message)


@contextmanager
def naming_keys(sections: dict[str, Config]) -> Iterator[None]:
    """Apply `in_config_terms` to each of fgnn's errors that is raised within the block."""
    try:
        yield
    except FgnnError as error:
        error.args = (in_config_terms(str(error), sections),)
        raise
