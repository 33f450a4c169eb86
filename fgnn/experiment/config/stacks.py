"""A stack of defences, such as `defense=jaccard+svd`, is a file of conf/ that is made on demand."""

import re
from typing import cast

import hydra
from omegaconf import OmegaConf

from fgnn.errors import SettingError
from fgnn.results.settings import Config


def stack_file(name: str) -> Config:
    """A section of `defense` for each member, and whatever else the members' files set."""
    content = OmegaConf.create({"defense": {"name": name, "_target_": "fgnn.defenses.Compose"}})
    for member in name.split("+"):
        own = cast(Config, OmegaConf.to_container(hydra.compose(None, [f"+defense={member}"])))
        content.merge_with(own | {"defense": {member: own["defense"]}})
    return cast(Config, OmegaConf.to_container(content))


def normalize_stack(line: str) -> str:
    """Spell `defense=[a,none,b]` as `defense=a+b`. Any other override is returned as it is."""
    match = re.fullmatch(r"defense=(?:\[([^][]*)\]|([^,]*\+[^,]*))", line)
    if not match:
        return line
    members = [x for x in re.findall(r"[^\s,+'\"]+", match[1] or match[2] or "") if x != "none"]
    if len(set(members)) < len(members):
        raise SettingError(
            f"{line} names a defence twice. Name each once. To apply one twice, "
            "copy its YAML file under another name, and use --config-dir."
        )
    return f"defense={'+'.join(members) or 'none'}"
