"""A YAML file names a class and says only what differs. This adds the class's defaults."""

from fgnn.defaults import TRAINING, defaults_of, training_of
from fgnn.results.settings import Config


def filled_file(config_path: str, content: Config, is_global: bool) -> Config:
    """The `content` of a file, with every key that an override may set.

    Args:
        config_path: The file's name within its folder of configurations, as `model/gcn.yaml`.
        content: What it says.
        is_global: Whether it sets whole sections, or else the one of its group.
    """
    group = config_path.rpartition("/")[0]
    if group and not is_global:
        return filled(content, group)
    sections = {key: filled(x, key) if isinstance(x, dict) else x for key, x in content.items()}
    model = content.get("model")
    training = training_of(model.get("_target_")) if isinstance(model, dict) else {}
    if config_path.removesuffix(".yaml") == "config":
        training = defaults_of(TRAINING) | training
    if training:
        sections["train"] = training | (content.get("train") or {})
    return sections


def filled(component: Config, key: str) -> Config:
    """The settings of the `component` under `key`, and after them its defaults."""
    defaults = defaults_of(component.get("_target_"))
    if key == "attack" and "_target_" in component:
        defaults["seed"] = "${seed}"  # so that each seed meets another attacked graph
    own = {name: filled(x, name) if isinstance(x, dict) else x for name, x in component.items()}
    return own | {name: x for name, x in defaults.items() if name not in own}
