"""Tables for papers."""

import re
from collections.abc import Sequence

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", **{sign: f"\\{sign}" for sign in "&%$#_{}"}}


def as_latex_text(text: str) -> str:
    """In braces, so that a [ or * at the start of a row is not read as part of the line break before it."""
    return "{" + "".join(_ESCAPES.get(sign, sign) for sign in re.sub(r"[\s\x00-\x1f\x7f]+", " ", text)) + "}"


def booktabs(caption: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table for the booktabs package. Everything given is LaTeX already."""
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'c' * (len(headings) - 1)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
