"""Figure 2 of Kang et al. (2024): the factor E_β(L·T^β) of the bound, against β."""

from collections.abc import Iterator
from itertools import pairwise

from fgnn.report import charts
from fgnn.report.document import Canvas, Figure
from fgnn.report.study import Study

PLACE = 72
ONLY_FIGURES = True

T = 10
ORDERS = [x / 100 for x in range(10, 101)]
CONSTANTS = [0.1, 0.3, 0.5, 0.7, 0.9, 0.95]


def blocks(study: Study) -> Iterator[Figure]:
    if study.protocol != "bound":
        return
    from fgnn.papers.envelope import log10_envelope

    curves = {L: [10 ** log10_envelope(beta, L, T) for beta in ORDERS] for L in CONSTANTS}
    falling = [f"{L:g}" for L, curve in curves.items() if any(a > b for a, b in pairwise(curve))]
    caption = (
        f"The paper's Figure 2: E_β(L·T^β) against β at T = {T}. It depends on no run. "
        f"It rises throughout, except for L = {' and '.join(falling)}."
    )

    def draw(figure: Canvas) -> None:
        (axes,) = charts.grid(figure, [f"T = {T}"])
        for colour, (L, curve) in zip(charts.COLOURS, curves.items(), strict=False):
            axes.semilogy(ORDERS, curve, color=colour, label=f"L = {L:g}")
        axes.set(xlabel="Order β", ylabel="E_β(L·T^β)")
        axes.yaxis.set_major_formatter("{x:g}")
        charts.legend(figure)

    yield Figure("figure2", caption, draw)
