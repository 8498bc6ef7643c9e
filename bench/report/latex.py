"""Tables as a LaTeX document that pdflatex compiles, and as floats for a paper."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping

from bench.report.layout import Column, Table, grouped, printable

_PREAMBLE = r"""\documentclass{article}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{booktabs,longtable}
\setlength{\parindent}{0pt}
\setlength{\tabcolsep}{4pt}
\setlength{\LTleft}{0pt}
\begin{document}
\small
"""
_PAGE_WIDTH = 120  # in characters
_SYMBOLS = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*-`'"},  # else read as options of \\, or joined in ligatures
    **{letter: f"${letter}$" for letter in "<>|"},
    **{
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        '"': r"\texttt{\char34}",
    },
    **{"ε": r"$\varepsilon$", "δ": r"$\delta$", "±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "–": "--"},
    **{"†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "¶": r"\P{}", "°": r"$^\circ$", "ß": r"\ss{}"},
    "−": "$-$",
    "µ": r"$\mu$",
}
_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0308": '"',
    "\u0327": "c",
    "\u030c": "v",
}


def escape(text: str) -> str:
    return "".join(map(_letter, printable(" ".join(text.split()))))


def _letter(letter: str) -> str:
    if letter in _SYMBOLS or letter.isascii():
        return _SYMBOLS.get(letter, letter)
    parts = unicodedata.normalize("NFD", letter)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(letter):04X})"  # pdflatex has no glyph for it


def render(tables: Iterable[Table]) -> str:
    return _PREAMBLE + "\n".join(line for table in tables for line in _table(table)) + "\n\\end{document}\n"


def floats(tables: Mapping[str, Table]) -> str:
    """For `\\input`, each under its label. They need booktabs."""
    return "\n".join(line for label, table in tables.items() for line in _float(label, table))


def _float(label: str, table: Table) -> Iterator[str]:
    columns = table.columns
    caption = f"{table.title}. {table.caption}."
    if any(any(column.best) for column in columns):
        caption += " The best figure of each column is in bold."
    yield "\\begin{table*}[t]\n\\centering\n\\footnotesize\n\\setlength{\\tabcolsep}{3pt}"
    yield f"\\caption{{{escape(caption)}}}"
    yield f"\\label{{tab:{re.sub('[^a-z0-9]+', '-', label.lower()).strip('-')}}}"
    alignments = "".join("l" if column.is_left_aligned else "r" for column in columns)
    yield f"\\begin{{tabular}}{{l{alignments}}}\n\\toprule"
    yield (
        " & ".join([table.row_heading, *(escape(column.heading) for column in columns)]) + " \\\\\n\\midrule"
    )
    for row, name in enumerate(table.rows):
        cells = [
            f"\\textbf{{{escape(column.cells[row])}}}"
            if column.best and column.best[row]
            else escape(column.cells[row])
            for column in columns
        ]
        yield " & ".join([escape(name), *cells]) + r" \\"
    yield "\\bottomrule\n\\end{tabular}\n\\end{table*}\n"


def _table(table: Table) -> Iterator[str]:
    yield f"\\section*{{{escape(table.title)}}}\n{escape(table.caption)}\n"
    for panel in table.panels(_PAGE_WIDTH - table.label_width):
        yield f"\\begin{{longtable}}{{l{'r' * len(panel)}}}\n\\toprule"
        yield from _headings(table, panel)
        yield "\\midrule\n\\endhead"
        for line in table.lines(panel):
            yield " & ".join(map(_aligned, line)) + r" \\"
        yield "\\bottomrule\n\\end{longtable}\n"
    yield from (f"{escape(note)}\n" for note in table.notes)


def _aligned(cell: str) -> str:
    """A cell that ends in a space leaves room for the star that its neighbours have."""
    return escape(cell) + r"\phantom{*}" if cell.endswith(" ") else escape(cell)


def _headings(table: Table, panel: list[Column]) -> Iterator[str]:
    spans = [""]
    rules = []
    first = 2  # columns count from 1, and the rows' names come first
    for name, group in grouped(panel).items():
        spans.append(f"\\multicolumn{{{len(group)}}}{{c}}{{{escape(name)}}}")
        rules.append(f"\\cmidrule(l){{{first}-{first + len(group) - 1}}}")
        first += len(group)
    if any(column.group for column in panel):
        yield " & ".join(spans) + r" \\ " + "".join(rules)
    stacked = (r"\\".join(map(escape, column.heading.split())) for column in panel)
    yield " & ".join([table.row_heading, *(f"\\shortstack[r]{{{words}}}" for words in stacked)]) + r" \\"
