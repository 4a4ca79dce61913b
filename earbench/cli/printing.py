"""Tables and JSON on standard output."""

import json
from collections.abc import Collection, Sequence


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> None:
    """Text is set to the left and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(widths[n]) if n in text_columns else cell.rjust(widths[n]) for n, cell in enumerate(row))
        print("  ".join(cells).rstrip())
