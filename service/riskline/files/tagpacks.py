"""GraphSense TagPacks. A pack tags exchanges and victims beside thieves, so its tags are chosen."""

import os
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import REASON_BYTES, SANCTIONS, Entry, read_category
from riskline.files.published import Mention, published_entries
from riskline.files.yaml_source import Include, Mapping, read_yaml

_VICTIM = "victim"
# Those whom a pack names without accusing them.
_BYSTANDERS = frozenset(
    {
        _VICTIM,
        "atm",
        "defi",
        "defi_bridge",
        "defi_dex",
        "defi_lending",
        "defi_token",
        "donation",
        "exchange",
        "faucet",
        "miner",
        "mining_service",
        "payment_processor",
        "service",
        "shop",
        "wallet_service",
    }
)
_CONCEPTS = 100
_CATEGORIES_SHOWN = 30


class _Tag(NamedTuple):
    line: int
    address: str
    currency: str
    label: str
    title: str
    abuse: str
    # Its abuse first, then its category.
    categories: tuple[str, ...]
    is_victim: bool


def read_tagpack(
    path: Path, category: str, tell: Callable[[str], None], *, trusting: bool
) -> Iterator[tuple[str, Entry]]:
    """`category` chooses the tags by their category or abuse; it may be several, with commas."""
    wanted = {read_category(each) for each in category.split(",")} if category else set()
    tags = _tags(path)
    if wanted:
        tags = _filtered(path, tags, wanted, tell)
    elif not trusting:
        _check_of_one_kind(path, tags)
    harmless = [tag for tag in tags if not _is_accident(tag, wanted, trusting)]
    if left_out := len(tags) - len(harmless):
        about = "victims or abuse" if trusting else "victims"
        tell(f"{path}: left out {left_out:,} of its tags as being about {about}.")
    mentions = [_mention(path, tag, wanted) for tag in harmless]
    return published_entries(mentions, tell, trusting=trusting)


def _filtered(
    path: Path, tags: list[_Tag], wanted: set[str], tell: Callable[[str], None]
) -> list[_Tag]:
    kept = [tag for tag in tags if wanted.intersection(tag.categories)]
    absent = ", ".join(sorted(wanted.difference(*(tag.categories for tag in kept))))
    if not kept:
        raise InvalidInputError(f"{path} has no tag of {absent}; choose among {_census(tags)}")
    if absent:
        tell(f"Warning: {path} has no tag of {absent}; it has {_census(tags)}.")
    if left_out := len(tags) - len(kept):
        tell(f"{path}: the category left out {left_out:,} of {len(tags):,} tags.")
    return kept


def _check_of_one_kind(path: Path, tags: list[_Tag]) -> None:
    kinds = {tag.categories[:1] for tag in tags}
    if len(kinds) > 1 or any(t.is_victim or _BYSTANDERS.intersection(t.categories) for t in tags):
        raise InvalidInputError(
            f"{path} may tag the innocent, so it is not listed whole; "
            f"choose with --category among {_census(tags)}"
        )


def _is_accident(tag: _Tag, wanted: set[str], trusting: bool) -> bool:
    """A victim is listed, and an abuser trusted, only when asked for by name."""
    if tag.is_victim:
        return _VICTIM not in wanted
    return trusting and bool(tag.abuse) and tag.abuse not in wanted


def _census(tags: list[_Tag]) -> str:
    counts = Counter(name for tag in tags for name in tag.categories or ["no category"])
    shown = [f"{name} ({count:,})" for name, count in counts.most_common(_CATEGORIES_SHOWN)]
    return ", ".join(shown) + (", and more" if len(counts) > len(shown) else "")


def _mention(path: Path, tag: _Tag, wanted: set[str]) -> Mention:
    matched = [name for name in tag.categories if name in wanted or not wanted]
    return Mention(
        place=f"{path} line {tag.line}",
        address=tag.address,
        currency=tag.currency,
        reason=tag.title,
        category=SANCTIONS if SANCTIONS in matched else next(iter(matched), ""),
        name=tag.label,
    )


def _tags(path: Path) -> list[_Tag]:
    pack = read_yaml(path)
    if not isinstance(pack, Mapping) or not isinstance(tags := pack.fields.get("tags"), list):
        raise InvalidInputError(f'{path} has no list of "tags"; give a GraphSense TagPack')
    header = _header(path, pack)
    found = []
    for position, tag in enumerate(tags, 1):
        if not isinstance(tag, Mapping):
            raise InvalidInputError(f'{path} tag {position} has no fields; give it an "address"')
        try:
            found.append(_tag(tag.line, ChainMap(tag.fields, pack.fields, header)))
        except InvalidInputError as error:
            raise InvalidInputError(f"{path} line {tag.line}: {error}") from None
    return found


def _header(path: Path, pack: Mapping) -> dict[str, object]:
    header = pack.fields.get("header", Mapping(pack.line, {}))
    if isinstance(header, Include):
        header = read_yaml(_included(path, header))
    if not isinstance(header, Mapping) or "header" in header.fields:
        raise InvalidInputError(
            f'{path}: "header" must be fields, or the !include of a file of fields, '
            "with no header of its own"
        )
    return header.fields


def _included(path: Path, include: Include) -> Path:
    folder = path.parent.resolve()
    if include.file.isprintable():
        # Unlike pathlib's, these raise nothing for a loop of links or an overlong name.
        target = Path(os.path.realpath(folder / include.file))
        if target.is_relative_to(folder) and os.path.isfile(target):  # noqa: PTH113
            return target
    raise InvalidInputError(
        f"{path} line {include.line}: {quoted(include.file)} is no file within the pack's own "
        "folder; copy the header there, or write its fields in the pack"
    )


def _tag(line: int, fields: ChainMap[str, object]) -> _Tag:
    abuse = _text(fields, "abuse")
    named = filter(None, [abuse, _text(fields, "category")])
    categories = tuple(dict.fromkeys(map(read_category, named)))
    concepts = fields.get("concepts") or []
    if not isinstance(concepts, list) or len(concepts) > _CONCEPTS:
        raise InvalidInputError(f'"concepts" must be a list of up to {_CONCEPTS} names')
    return _Tag(
        line=line,
        address=_text(fields, "address"),
        currency=_text(fields, "currency").upper(),
        label=_text(fields, "label"),
        title=_text(fields, "title"),
        abuse=categories[0] if abuse else "",
        categories=categories,
        is_victim=_VICTIM in categories or _VICTIM in concepts,
    )


def _text(fields: ChainMap[str, object], name: str) -> str:
    value = fields.get(name, "")
    if not isinstance(value, str):
        raise InvalidInputError(f'"{name}" is not text; give it one plain value')
    # Every tag may inherit it, so a long one would be copied without bound.
    return value[:REASON_BYTES].strip()
