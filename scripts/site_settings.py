"""A Griffe extension that lists all settings of a component in one table of the API reference.

An attack inherits its fields from up to six dataclasses, each of which describes only its own.
"""

import griffe


class AllSettings(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: object) -> None:
        is_component = cls.path.startswith(("fgnn.attacks.", "fgnn.defenses."))
        if not (is_component and cls.docstring and "dataclass" in cls.labels):
            return
        texts = {}
        for base in reversed([cls, *cls.mro()]):
            texts |= {x.name: x.description for x in _attributes(base)}
        settings = [
            griffe.DocstringParameter(
                x.name, description=texts.get(x.name, ""), annotation=x.annotation, value=x.default
            )
            for x in cls.parameters
            if x.name != "self"
        ]
        others = [x for x in _attributes(cls) if x.name not in cls.parameters]
        sections = [x for x in cls.docstring.parsed if x.kind.value != "attributes"]
        if settings:
            sections.append(griffe.DocstringSectionParameters(settings, title="Settings:"))
        if others:
            sections.append(griffe.DocstringSectionAttributes(others))
        cls.docstring.parsed[:] = sections


def _attributes(cls: griffe.Class) -> list[griffe.DocstringAttribute]:
    """Those that the class's own docstring describes."""
    sections = cls.docstring.parse("google", warnings=False) if cls.docstring else []
    return [item for x in sections if x.kind.value == "attributes" for item in x.value]
