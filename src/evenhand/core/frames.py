"""Rows as a notebook wants them: as a DataFrame, or as a small HTML table."""

from collections.abc import Sequence
from html import escape
from typing import Any

from evenhand.core.errors import InputError

_MOST_SHOWN = 60


def frame(rows: Sequence[dict[str, Any]]) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("A frame needs pandas: install it with `pip install pandas`.") from None
    return pandas.DataFrame(rows)


def html_table(caption: str, rows: Sequence[dict[str, Any]]) -> str:
    def line(tag: str, cells: Any) -> str:
        texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
        # A notebook would typeset what stands between two dollar signs.
        safe = (escape(text).replace("$", "<span>$</span>") for text in texts)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in safe)}</tr>"

    lines = [line("th", row) for row in rows[:1]]
    lines += [line("td", row.values()) for row in rows[:_MOST_SHOWN]]
    more = f" (the first {_MOST_SHOWN} of {len(rows)} rows)" * (len(rows) > _MOST_SHOWN)
    return f"<table><caption>{escape(caption)}{more}</caption>{''.join(lines)}</table>"
