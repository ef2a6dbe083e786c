"""The addresses in OFAC's list of Specially Designated Nationals, as XML or CSV."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from riskline.domain.errors import InvalidInputError, quoted
from riskline.domain.policy import SANCTIONS, Entry
from riskline.files.published import Mention, published_entries, whole_address
from riskline.files.sheet_sources import delimited
from riskline.files.source import Records, lines, open_bytes, open_text

WHAT_TO_GIVE = "give SDN.XML, or SDN.CSV with SDN_COMMENTS.CSV"

_LABEL = "Digital Currency Address"
_IN_REMARKS = re.compile(rf"{_LABEL} - (\S+) +([^\s;]+?)\.?(?:;|\s*$)")
_REMARK_CHARACTERS = 1_000
_SDN_CELLS = 12
_COMMENT_CELLS = 2
_END_OF_FILE = "\x1a"
_OTHER_XML = {"Sanctions": "OFAC's advanced XML", "sanctionsData": "OFAC's enhanced XML"}


class _Party(NamedTuple):
    place: str
    id: str
    name: str
    programmes: list[str]
    # Each with its currency before it.
    addresses: list[tuple[str, str]]

    def mentions(self) -> Iterator[Mention]:
        reason = f"OFAC SDN {self.id}: {', '.join(self.programmes)}"
        for currency, address in self.addresses:
            yield Mention(self.place, address, currency, reason, SANCTIONS, self.name)


def read_xml(path: Path, tell: Callable[[str], None]) -> Iterator[tuple[str, Entry]]:
    return _entries(path, _xml_parties(path), tell)


def read_csv(
    path: Path, comments: Sequence[Path], tell: Callable[[str], None]
) -> Iterator[tuple[str, Entry]]:
    return _entries(path, _csv_parties(path, comments, tell), tell)


def _entries(
    path: Path, parties: Iterator[_Party], tell: Callable[[str], None]
) -> Iterator[tuple[str, Entry]]:
    mentions = [mention for party in parties for mention in party.mentions()]
    if not mentions:
        raise InvalidInputError(f"{path} has no digital currency address; {WHAT_TO_GIVE}")
    return published_entries(mentions, tell)


def _xml_parties(path: Path) -> Iterator[_Party]:
    events = _xml_events(path)
    _, root = next(events)
    if (kind := _local_name(root)) != "sdnList":
        what = _OTHER_XML.get(kind, f"XML that starts with {quoted(kind)}")
        raise InvalidInputError(f"{path} is {what}, which is not read; {WHAT_TO_GIVE}")
    count = 0
    announced = ""
    for event, element in events:
        if event == "end" and _local_name(element) == "Record_Count":
            announced = (element.text or "").strip()
        elif event == "end" and _local_name(element) == "sdnEntry":
            count += 1
            yield _xml_party(element, f"{path} entry {count}")
            root.clear()
    if announced and announced != str(count):
        raise InvalidInputError(
            f"{path} has {count:,} entries, but its Record_Count is {quoted(announced)}; "
            "fetch it again"
        )


def _xml_events(path: Path) -> Iterator[tuple[str, Element]]:
    with open_bytes(path) as file:
        try:
            yield from iterparse(file, events=("start", "end"), forbid_dtd=True)
        except DefusedXmlException:
            raise InvalidInputError(
                f"{path} has a DOCTYPE, which could expand entities or read other files; "
                "give OFAC's own file, which has none"
            ) from None
        # The last two are for an encoding that is unknown, or that expat cannot read.
        except (ParseError, LookupError, ValueError) as error:
            raise InvalidInputError(f"{path} is not valid XML ({error}); fetch it again") from None


def _xml_party(entry: Element, place: str) -> _Party:
    addresses = []
    for document in entry.iterfind("{*}idList/{*}id"):
        if (kind := _text(document, "idType")).startswith(_LABEL):
            addresses.append((kind.removeprefix(_LABEL).strip(" -"), _text(document, "idNumber")))
    uid = _text(entry, "uid")
    return _Party(
        place=f"{place} (uid {quoted(uid)})",
        id=uid,
        # As the CSV writes it.
        name=", ".join(filter(None, [_text(entry, "lastName"), _text(entry, "firstName")])),
        programmes=[each.text or "" for each in entry.iterfind("{*}programList/{*}program")],
        addresses=addresses,
    )


def _text(parent: Element, child: str) -> str:
    return parent.findtext(f"{{*}}{child}", "").strip()


def _local_name(element: Element) -> str:
    """OFAC's namespace changed in 2024."""
    return element.tag.rpartition("}")[2]


def _csv_parties(
    path: Path, comments: Sequence[Path], tell: Callable[[str], None]
) -> Iterator[_Party]:
    ends = {uid: end for file in comments for _, (uid, end) in _rows(file, _COMMENT_CELLS)}
    for line, (uid, name, _, programmes, *_, remarks) in _rows(path, _SDN_CELLS):
        place = f"{path} line {line}"
        is_cut = len(remarks) == _REMARK_CHARACTERS
        if is_cut:
            if uid in ends:
                remarks += ends.pop(uid)
            elif comments and remarks.endswith(".") and not remarks.endswith("alt."):
                tell(
                    f"Warning: {place}: the remarks on {quoted(name)} fill their cell, and were "
                    f"taken as whole, since {comments[0]} has no more of them."
                )
            else:
                raise InvalidInputError(
                    f"{place}: the remarks on {quoted(name)} are cut at {_REMARK_CHARACTERS:,} "
                    "characters, so addresses may be missing; give SDN_COMMENTS.CSV of the same "
                    "day with it, or give SDN.XML"
                )
        addresses = _IN_REMARKS.findall(remarks)
        if len(addresses) != remarks.count(_LABEL):
            raise InvalidInputError(
                f"{place}: an address in the remarks on {quoted(name)} cannot be read; give SDN.XML"
            )
        party = _Party(place, uid, name, programmes.split("] ["), addresses)
        if is_cut:
            _check_join(party, remarks)
        yield party
    if not _is_closed(path):
        tell(f"Warning: {path} lacks OFAC's end-of-file mark, so it may be cut; fetch it again.")
    if ends:
        raise InvalidInputError(
            f"{comments[0]} continues the remarks of entry {quoted(next(iter(ends)))}, but {path} "
            "has no such remarks; fetch both again, on the same day"
        )


def _is_closed(path: Path) -> bool:
    with open_text(path) as file:
        return any(line.strip("\r\n") == _END_OF_FILE for line in lines(file, path))


def _check_join(party: _Party, remarks: str) -> None:
    """Files of two days join into a damaged address, which is no slip of OFAC's."""
    for mention, found in zip(party.mentions(), _IN_REMARKS.finditer(remarks), strict=True):
        if found.start() < _REMARK_CHARACTERS <= found.end(2):
            try:
                whole_address(mention, tell=lambda _: None)
            except InvalidInputError:
                raise InvalidInputError(
                    f"{party.place}: its remarks and their comments join into "
                    f"{quoted(mention.address)}, which is no address; fetch both files again, "
                    "on the same day"
                ) from None


def _rows(path: Path, width: int) -> Records:
    with open_text(path) as file:
        for line, cells in delimited(lines(file, path), ",", path):
            if cells == [_END_OF_FILE]:
                continue
            if len(cells) != width:
                raise InvalidInputError(
                    f"{path} line {line} has {len(cells)} cells, but OFAC writes {width}; "
                    "fetch it again"
                )
            yield line, cells
