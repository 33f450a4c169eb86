"""Spare Hydra repeated work. It takes longer to compose than a small run takes.

The shipped files never change, so what was read or composed from them alone is kept. A loader with
a user's folder keeps nothing, and a process that a test starts runs Hydra as it is.
"""

import pickle
from itertools import takewhile

from hydra._internal import defaults_list
from omegaconf import OmegaConf

from fgnn.experiment.config.loader import Loader


def install(patch):
    first, answers = Loader(), {}
    shipped, build = str(first.config_search_path), Loader.__init__
    compose = Loader._compose_config_from_defaults_list

    def sharing_files(self, *args, **kwargs):
        build(self, *args, **kwargs)
        if str(self.config_search_path) == shipped:
            self._files, self._contents = first._files, first._contents
            self._parsed = first._parsed

    def once(key, compute):
        if key not in answers:
            answers[key] = pickle.dumps(compute())
        return pickle.loads(answers[key])  # a copy, and quicker than OmegaConf's own

    def remembered(method):
        def call(self, *args, **kwargs):
            if self._files is not first._files:
                return method(self, *args, **kwargs)
            return once(repr([method, args, kwargs]), lambda: method(self, *args, **kwargs))

        return call

    def hydras_files_once(self, defaults, repo):
        """They lead the list, and are most of it."""
        own = list(takewhile(lambda x: x.config_path.startswith("hydra/"), defaults))
        if self._files is not first._files or not own:
            return compose(self, defaults, repo)
        config = once(repr(own), lambda: compose(self, own, repo))
        config.merge_with(compose(self, defaults[len(own) :], repo))
        return config

    patch.setattr(Loader, "__init__", sharing_files)
    patch.setattr(Loader, "_compose_config_from_defaults_list", hydras_files_once)
    for name in ("load_configuration", "load_job", "get_group_options"):
        patch.setattr(Loader, name, remembered(getattr(Loader, name)))
    patch.setattr(defaults_list, "_create_interpolation_map", named_choices)


def named_choices(overrides, defaults, self_added):
    """Hydra copies all choices for every file, and reads only those it names, as in ${attack}."""
    text = str([vars(default).get("value") or vars(default).get("path") for default in defaults])
    named = {key: x for key, x in overrides.known_choices.items() if "${" + key in text}
    return OmegaConf.create(named) if named else None
