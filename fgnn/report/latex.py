"""A report as a LaTeX document, whose tables can be copied into a paper.

pandas' Styler cannot break a table into pages or keep a row with its comments, and its escaping
leaves out characters that stop pdfTeX.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from fgnn.report.document import Block, Figure, Note, Section, Table

# What fits on a page.
MAX_ROWS, MAX_COLUMNS = 48, 10

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx,iftex}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi"""
_SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_MARKS = {0: "{}", 1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"}
_MATH = {"±": r"\pm", "−": "-", "₀": "_0", "≤": r"\leq", "≥": r"\geq"}
_GREEK = {"α": r"\alpha", "β": r"\beta", "γ": r"\gamma", "ε": r"\varepsilon", "τ": r"\tau"}
_SYMBOLS = {
    **{x: f"${code}$" for x, code in (_MATH | _GREEK).items()},
    **{x: f"\\{x}" for x in "&%$#_{}"},
    **{x: f"{{{x}}}" for x in "[]*"},  # after \\ these would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "–": "--",
    "†": r"\dag{}",
}


def latex(report: list[Section], links: Mapping[Figure, str] | None = None) -> str:
    """The whole document. A figure appears if `links` has its path, without the suffix."""
    links, lines, tables = links or {}, [], Counter[str]()

    def labelled(block: Block, section: Section) -> Block:
        if not isinstance(block, Table) or block.label:
            return block
        name = re.sub(r"[^A-Za-z0-9]+", "-", section.name).strip("-")
        tables[name] += 1
        return replace(block, label=f"tab:{name}:{tables[name]}")

    for section in report:
        shown = [x for x in section.blocks if not isinstance(x, Figure) or x in links]
        if shown:
            lines += [rf"\section*{{{escape(section.title)}}}", ""]
            lines += [line for x in shown for line in _block(labelled(x, section), links)]
            lines.append(r"\clearpage")
    body = "\n".join(lines)
    # pdfTeX stops at a character that it has no glyph for: there, print its number.
    foreign = [f"{ord(x):04X}" for x in sorted(set(body)) if ord(x) > 0xFF]
    fallbacks = [
        rf"\ifPDFTeX\ifcsname u8:\detokenize{{{chr(int(x, 16))}}}\endcsname\else"
        rf"\DeclareUnicodeCharacter{{{x}}}{{[U+{x}]}}\fi\fi"
        for x in foreign
    ]
    return "\n".join([_PREAMBLE, *fallbacks, r"\begin{document}", body, r"\end{document}", ""])


def fragment(table: Table) -> str:
    """One table alone, as a file for a paper's \\input."""
    compact = replace(table, notes=[" ".join(table.notes)])
    return "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *_block(compact, {})])


def escape(text: str) -> str:
    """Names that users chose stay text."""
    text = "".join(x for x in " ".join(text.split()) if x.isprintable())
    text = re.sub(r"(?<![^\s\[])-(?=\d)", "−", text)
    parts = re.split(r"(?<=-)(?=-)", text)  # two hyphens are no dash
    return "{}".join(part.translate(str.maketrans(_SYMBOLS)) for part in parts)


def _block(block: Block, links: Mapping[Figure, str]) -> Iterator[str]:
    if isinstance(block, Note):
        yield _MARKS[block.warning].format(escape(str(block)))
    elif isinstance(block, Figure):
        yield from [r"\begin{figure}[!htbp]", r"\centering", _SHRINK]
        yield rf"\includegraphics{{\detokenize{{{links[block]}.pdf}}}}}}"
        yield from [rf"\caption{{{escape(block.caption)}}}", r"\end{figure}"]
    else:
        numbers = list(range(block.labels, len(block.header)))
        parts = [
            (rows, [*range(block.labels), *numbers[start : start + MAX_COLUMNS]])
            for rows in _pages(block)
            for start in range(0, len(numbers) or 1, MAX_COLUMNS)
        ]
        for index, (rows, columns) in enumerate(parts):
            yield from _table(block, rows, columns, index > 0, index == len(parts) - 1)
            if index % 10 == 9:
                yield r"\clearpage"  # LaTeX holds only so many floats
    yield ""


def _pages(table: Table) -> list[list[int]]:
    """The rows of each page. A dataset, or else a row with its comments, stays on one."""
    lines: list[list[int]] = []
    for number, row in enumerate(table.rows):
        if row[0] or not lines:
            lines.append([])
        lines[-1].append(number)
    pages: list[list[int]] = [[]]
    for _, group in groupby(lines, key=lambda line: table.rows[line[0]][0]):
        dataset = list(group)
        whole = [number for line in dataset for number in line]
        for part in [whole] if len(whole) <= MAX_ROWS else dataset:
            if pages[-1] and len(pages[-1]) + len(part) > MAX_ROWS:
                pages.append([])
            pages[-1] += part
    return pages


def _table(
    table: Table, rows: list[int], columns: list[int], continued: bool, last: bool
) -> Iterator[str]:
    # The commonest count is given once, below the table.
    cells = (table.rows[row][column] for row in rows for column in columns[table.labels :])
    counts = Counter(count for cell in cells for count in re.findall(r" \(n=\d+\)", cell))
    shared = counts.most_common(1)[0][0] if counts else ""
    repeats = _repeated_labels(table, rows)

    def cell(row: int, column: int) -> str:
        if column < repeats[row]:
            return ""
        text = table.rows[row][column]
        text = escape(text.replace(shared, "") if column >= table.labels else text)
        if not table.rows[row][0]:
            return rf"\footnotesize\itshape {text}" if text else ""
        return _MARKS[table.marks.get((row, column), 0)].format(text)

    # LaTeX gives the table a number of its own.
    title = re.sub(r"^(Table|Figure) \d+: (.)", lambda x: x[2].upper(), table.title)
    caption = escape(f"{title.removesuffix('.')}, continued" if continued else title)
    yield from [r"\begin{table}[!htbp]", r"\centering", rf"\caption{{{caption}}}"]
    yield from [rf"\label{{{table.label}}}"] * (bool(table.label) and not continued)
    yield r"\smallskip"
    yield _SHRINK
    yield rf"\begin{{tabular}}{{{''.join('l' if x < table.labels else 'r' for x in columns)}}}"
    yield r"\toprule"
    yield " & ".join(escape(table.header[column]) for column in columns) + r" \\"
    for row in rows:
        starts_group = table.rows[row][0] and not repeats[row] and any(repeats.values())
        if starts_group or row == rows[0]:
            yield r"\midrule"
        yield " & ".join(cell(row, column) for column in columns) + r" \\"
    yield from [r"\bottomrule", r"\end{tabular}}"]
    legend = [f"{shared.strip(' ()')} unless shown."] * bool(shared)
    legend += ["The best is in bold, and the second underlined."] * bool(table.marks)
    yield r"\par\smallskip\raggedright\footnotesize"
    yield from (rf"{escape(note)}\par" for note in [*table.notes * last, " ".join(legend)])
    yield r"\end{table}"


def _repeated_labels(table: Table, rows: list[int]) -> dict[int, int]:
    """For each row, how many of its first labels repeat the row above. A group shows them once."""
    repeats, above = dict.fromkeys(rows, 0), [""] * table.labels
    for row in (x for x in rows if table.rows[x][0]):
        labels = table.rows[row]
        differing = (x for x in range(table.labels - 1) if labels[x] != above[x])
        repeats[row], above = next(differing, max(table.labels - 1, 0)), labels
    return repeats
