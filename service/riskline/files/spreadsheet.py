"""CSV cells that a spreadsheet shows as they are."""

import re

_FORMULA = re.compile(r"\s*(?:[=@\uff1d\uff20\uff0b\uff0d]|[+-](?!\d+\Z))|[\t\r\n]")


def as_text(text: str) -> str:
    """Keeps a spreadsheet from running text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
