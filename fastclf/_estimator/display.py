"""Figures and tables as text."""

import math


def _with_unit(amount: float, units: dict[str, float]) -> str:
    if math.isnan(amount):
        return "-"
    unit = next((unit for unit, size in units.items() if amount >= size), list(units)[-1])
    scaled = amount / units[unit]
    return f"{scaled:.0f} {unit}" if scaled >= 100 else f"{scaled:.3g} {unit}"


def format_seconds(seconds: float) -> str:
    return _with_unit(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def format_bytes(count: float) -> str:
    return _with_unit(count, {"GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def text_row(cells: list[str], widths: list[int]) -> str:
    """The first cell to the left, the others to the right."""
    others = (cell.rjust(width) for cell, width in zip(cells[1:], widths[1:], strict=True))
    return "  ".join([cells[0].ljust(widths[0]), *others])


def text_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(text_row(row, widths) for row in rows)
