"""Spare Hydra repeated work. It takes longer to compose than a small run takes.

The shipped files never change, so what was read or composed from them alone is kept. A loader with
a user's folder keeps nothing, and a process that a test starts runs Hydra as it is.
"""

import pickle

from hydra._internal import defaults_list

from fgnn.experiment.loader import Loader


def install(patch):
    shipped, files, answers = str(Loader().config_search_path), {}, {}
    build, interpolation_map = Loader.__init__, defaults_list._create_interpolation_map

    def sharing_files(self, *args, **kwargs):
        build(self, *args, **kwargs)
        if str(self.config_search_path) == shipped:
            self._files = files

    def remembered(method):
        def call(self, *args, **kwargs):
            if self._files is not files:
                return method(self, *args, **kwargs)
            if (key := repr([method, args, kwargs])) not in answers:
                answers[key] = pickle.dumps(method(self, *args, **kwargs))
            return pickle.loads(answers[key])  # a copy, and quicker than OmegaConf's own

        return call

    def map_if_needed(overrides, defaults, self_added):
        """Hydra builds one for every file, and reads it only for a default such as ${attack}."""
        is_needed = any(default.is_interpolation() for default in defaults)
        return interpolation_map(overrides, defaults, self_added) if is_needed else None

    patch.setattr(Loader, "__init__", sharing_files)
    for name in ("load_configuration", "load_job", "get_group_options"):
        patch.setattr(Loader, name, remembered(getattr(Loader, name)))
    patch.setattr(defaults_list, "_create_interpolation_map", map_if_needed)
