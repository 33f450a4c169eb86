"""Figures as files. Matplotlib is slow to import, so only this module does, and only when asked."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from fgnn.report.document import Figure, Section
from fgnn.storage import write_atomically

_STYLE = Path(__file__).with_name("plots.mplstyle")
# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def image(figure: Figure, kind: str) -> bytes:
    """The figure's file, of the `kind` png, pdf or svg."""
    import matplotlib
    import matplotlib.figure

    with matplotlib.rc_context(fname=_STYLE):
        canvas, file = matplotlib.figure.Figure(layout="constrained"), io.BytesIO()
        figure.draw(canvas)
        canvas.savefig(file, format=kind, dpi=150, metadata=_METADATA.get(kind))
    return file.getvalue()


def named_figures(report: list[Section]) -> Iterator[tuple[str, Figure]]:
    """Each figure, with a name of its own that is safe in a path, a link and LaTeX."""
    used: set[str] = set()
    for section in report:
        for figure in (block for block in section.blocks if isinstance(block, Figure)):
            words = dict.fromkeys([section.name[:80], figure.name[:80]])
            name = stem = re.sub(r"[^\w-]+", "_", "-".join(words), flags=re.ASCII)
            count = 1
            while name.lower() in used:
                count += 1
                name = f"{stem}-{count}"
            used.add(name.lower())
            yield name, figure


def write_figures(report: list[Section], folder: Path) -> dict[Figure, Path]:
    """Write each as PDF and PNG, and return their paths without the suffix."""
    paths = {figure: folder / name for name, figure in named_figures(report)}
    for figure, path in paths.items():
        for kind in ("pdf", "png"):
            with write_atomically(path.with_suffix(f".{kind}")) as file:
                file.write(image(figure, kind))
    return paths
