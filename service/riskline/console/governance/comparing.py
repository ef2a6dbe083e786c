"""Text as someone must see it to approve it."""

from difflib import SequenceMatcher
from typing import NamedTuple

_CONTEXT_LINES = 6


class Line(NamedTuple):
    # "added", "removed" or "same".
    change: str
    # In the old text if it is removed, and otherwise in the new.
    number: int
    text: str


def visible(text: str) -> str:
    """Spells out what would be unseen, or would reorder or break a line."""
    return "".join(
        own if own.isprintable() or own == "\t" else f"[U+{ord(own):04X}]" for own in text
    )


def lines(text: str) -> list[str]:
    """Only where TOML ends one: `splitlines` would make the rest of a comment look like a rule."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def diff(before: str, after: str) -> list[list[Line]]:
    """Each stretch of changes, with the lines around it."""
    old, new = lines(before), lines(after)
    stretches = []
    for steps in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES):
        stretch: list[Line] = []
        for step, old_start, old_end, new_start, new_end in steps:
            if step != "equal":
                stretch += (Line("removed", at + 1, old[at]) for at in range(old_start, old_end))
            change = "same" if step == "equal" else "added"
            stretch += (Line(change, at + 1, new[at]) for at in range(new_start, new_end))
        stretches.append(stretch)
    return stretches
