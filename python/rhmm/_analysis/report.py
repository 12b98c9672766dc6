"""Tables of text, shown as plain text or as HTML."""

from __future__ import annotations

import html
import math
import numbers
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# A column takes up to this many decimals, and values below this size, before it turns scientific.
MOST_DECIMALS, LARGEST_PLAIN = 8, 1e10


def number(value: Any, decimals: int = 4) -> str:
    if value is None or not isinstance(value, numbers.Real):
        return "unknown" if value is None else str(value)
    if isinstance(value, numbers.Integral) or not math.isfinite(value):
        return str(value)
    value = float(value)
    is_plain = value == 0 or 10.0 ** (1 - decimals) <= abs(value) < 1e10
    return f"{value:.{decimals}f}" if is_plain else f"{value:.{max(decimals - 1, 2)}e}"


def one_format(
    values: Iterable[float], resolved: Iterable[float] = (), decimals: int = 4
) -> Callable[[float], str]:
    """How to write all the numbers of a column, so that each of `resolved` shows two digits."""
    sizes = [abs(own) for own in resolved if own and math.isfinite(own)]
    decimals = max([decimals, *(1 - math.floor(math.log10(size)) for size in sizes)])
    is_huge = any(LARGEST_PLAIN <= abs(own) < math.inf for own in values)
    return ("{:.4e}" if is_huge or decimals > MOST_DECIMALS else f"{{:.{decimals}f}}").format


def column(values: Any, decimals: int) -> list[str]:
    return list(map(one_format(values, decimals=decimals), values))


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> list[str]:
        rows = [
            [" ".join(cell.splitlines()) for cell in row]
            for row in [self.header, *self.rows]
            if row
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in rows
        ]
        if self.header:
            lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
        return ["", *([self.title] if self.title else []), *lines]

    def html(self) -> str:
        def cells(row: list[str], tag: str) -> str:
            aligned = (
                f'<{tag} style="text-align:{"right" if i else "left"}">{html.escape(cell)}</{tag}>'
                for i, cell in enumerate(row)
            )
            return f"<tr>{''.join(aligned)}</tr>"

        style, title = "text-align:left;caption-side:top", html.escape(self.title)
        caption = f'<caption style="{style}"><b>{title}</b></caption>' if title else ""
        head = f"<thead>{cells(self.header, 'th')}</thead>" if self.header else ""
        body = "".join(cells(row, "td") for row in self.rows)
        return f"<table>{caption}{head}<tbody>{body}</tbody></table>"


class Report:
    """Print it, or leave it as the last value of a notebook cell."""

    def __init__(self, title: str, sections: list[Section], notes: list[str]) -> None:
        self._title, self._sections, self._notes = title, sections, notes

    def __repr__(self) -> str:
        lines = [
            self._title,
            "=" * len(self._title),
            *(line for section in self._sections for line in section.text()),
        ]
        notes = [textwrap.fill(note, 88) for note in self._notes]
        return "\n".join([*lines, "", *notes] if notes else lines)

    def _repr_html_(self) -> str:
        tables = "".join(section.html() for section in self._sections)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes)
        heading = f"<h4>{html.escape(self._title)}</h4>"
        # These classes keep a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{tables}{notes}</div>'
