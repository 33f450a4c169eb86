"""How the command line spells a value, and the settings that a message names."""

import ast
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.override_parser.types import Quote, QuotedString

from fgnn.errors import FgnnError
from fgnn.results.settings import Config, shipped_parts

_TEXT = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
# A text, or a list of texts and whole numbers, as Python writes them.
_VALUE = rf"{_TEXT}|\[(?:{_TEXT}|\d+)(?:, (?:{_TEXT}|\d+))*\]"
_WORD = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # users' text, which stays as it is
    r"|`(?P<key>\w+)`"
    rf"|(?<![\w./+=-])(?P<setting>\w+)=(?:(?P<literal>True|False|None)\b|(?P<value>{_VALUE}))?"
    r"|(?<![\w.])(?P<kind>[A-Z]\w+)\(\)"
)
_LITERALS = {"True": "true", "False": "false", "None": "null", None: ""}


def hydra_literal(value: object) -> str:
    """Write one YAML value in the grammar of Hydra's overrides, so that it reads back the same."""
    if isinstance(value, list):
        return f"[{','.join(map(hydra_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{hydra_literal(x)}' for key, x in value.items())}}}"
    if isinstance(value, str):
        return QuotedString(value, Quote.single).with_quotes()
    return "null" if value is None else str(value)


def override_for_shell(key: str, value: object) -> str:
    """`key=value` with the quotes that a shell and then Hydra need to pass the value on."""
    line = f"{key}={hydra_literal(value)}"
    if isinstance(value, str) and re.fullmatch(
        r"(?i)(?!(null|true|false|nan|inf)$)[a-z][\w-]*", value, re.ASCII
    ):
        return line  # a plain word, which Hydra also reads once the shell has taken its quotes
    return shlex.quote(line) if re.search(r'["$`!\\]', line) else f'"{line}"'


def in_config_terms(message: str, config: Config, component: str = "attack") -> str:
    """`rate` → attack.rate, white_box=False → attack.white_box=false, and SVD() → defense=svd.

    Of several sections of `config` that have a setting, the `component`'s gives it its name.
    """
    sections = {x: config[x] for x in ("attack", "defense", "model", "dataset", "protocol")}
    members = {f"defense.{k}": x for k, x in config["defense"].items() if isinstance(x, dict)}
    sections |= members | {x: config[x] for x in ("solver", "train")}
    order = sorted(sections, key=lambda name: not name.startswith(component))
    keys = {key: f"{name}.{key}" for name in reversed(order) for key in sections[name]}

    def restate(word: re.Match[str]) -> str:
        if word["setting"] in keys and word["value"]:
            return override_for_shell(keys[word["setting"]], ast.literal_eval(word["value"]))
        if word["setting"] in keys:
            return f"{keys[word['setting']]}={_LITERALS[word['literal']]}"
        if word["kind"]:
            return "=".join(shipped_parts().get(word["kind"], [word[0]]))
        return keys.get(word["key"], word[0])

    return _WORD.sub(restate, message)


@contextmanager
def naming_keys(config: Config, component: str = "attack") -> Iterator[None]:
    """Spell the block's errors in the keys of `config`, and by default in the `component`'s."""
    try:
        yield
    except FgnnError as error:
        error.args = (in_config_terms(str(error), config, error.component or component),)
        raise
