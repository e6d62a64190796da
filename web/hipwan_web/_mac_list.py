"""Lists of MAC addresses, as people paste them or save them from a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from hipwan_controller.intent import Mac, MacPattern, MacRule, Verdict, quote

MAX_BYTES = 4 << 20
_MAX_MACS = 10_000  # The rules of one ACL.
_MAX_ROWS = 50_000
_MAX_COLUMNS = 200
_SAMPLE = 1 << 16
# Of two that find as many MACs, the earlier is the less likely to be part of a value.
_DELIMITERS = "\t;, "
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MACS = TypeAdapter[MacPattern](Mac)
_MAC_LIKE = re.compile(r"[0-9a-f:./-]{11,35}", re.I)
_OTHER_OCTETS = re.compile(r"[0-9a-f]{2}([ .][0-9a-f]{2}){5}", re.I)
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*?)'?""")
_COMMENT = re.compile(r"(?im)(?:^|(?<=\r))#(?: |[0-9a-f]{2}[:-]|[0-9a-f]{4}\.|[0-9a-f]{12})[^\r\n]*")
_HEADING = re.compile(r"(\w{1,30}[ _-])?macs?([ _-]?(ad+r\w{0,9}|id))?:?", re.I)
_TYPO = re.compile(r"\w{1,4}([:.-]\w{0,4}){3,}|\w{4}([.-]\w{3,5}){2}|(?=(\D*\d){4})\w{10,14}")
_AMID_TEXT = re.compile(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|([0-9a-f]{4}\.){2}[0-9a-f]{4}", re.I)
_RETYPE = "format the column as text, and enter the address again from its source"
_MANGLED = {
    re.compile(r"\d+([.,]\d+)?E[+-]\d+|\d+[.,]\d+E\d+", re.I): "has been turned into a rounded number",
    re.compile(r"\d{1,11}"): "has fewer than 12 digits, so it may have lost its leading zeros",
    re.compile(r"\d+([,.' ]\d{3})*([.,]\d+)?"): "has been turned into a number",
    re.compile(r"([\d./-]+[ T])?\d+(:\d\d){1,2}([.,]\d+)?( ?[AP]M)?", re.I): "has been turned into a time",
    re.compile(r"#{2,}|#[A-Z/0]+[!?]?"): "is a spreadsheet's mark for a value that it cannot show",
}


@dataclass(frozen=True)
class Entry:
    line: int
    """Where it first appears."""
    mac: MacPattern


@dataclass(frozen=True)
class Remark:
    line: int
    message: str


@dataclass(frozen=True, kw_only=True)
class MacList:
    """It has entries or problems, never both: half of a list would lock hosts out, or let them in."""

    entries: tuple[Entry, ...] = ()
    problems: tuple[Remark, ...] = ()
    warnings: tuple[Remark, ...] = ()

    def rules(self, action: Verdict) -> list[MacRule]:
        return [MacRule(action=action, src=entry.mac) for entry in self.entries]


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


class _UnreadableError(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.remark = Remark(line, message)


def read_mac_list(data: bytes, column: str | None = None) -> MacList:
    """`column` is a heading, or a number from 1. It is needed only where several columns hold MACs."""
    try:
        rows = _table(decode_mac_list(data))
        index, body = _named_column(rows, column) if column else _only_column(rows)
    except _UnreadableError as error:
        return MacList(problems=(error.remark,))
    entries: dict[MacPattern, Entry] = {}
    problems, warnings = [], []
    for row in body:
        if mac := _mac(cell := row.cell(index)):
            entries.setdefault(mac, Entry(row.line, mac))
        elif not cell:
            warnings.append(Remark(row.line, "this row has no MAC address, and is left out"))
        elif not _HEADING.fullmatch(cell):
            problems.append(Remark(row.line, _fault(cell)))
    if row_with_verdict := next((r for r in body if any(c.lower() in tuple(Verdict) for c in r.cells)), None):
        message = '"allow" and "deny" in the list are not read; every address gets the same action'
        warnings.append(Remark(row_with_verdict.line, message))
    if len(entries) > _MAX_MACS:
        message = f"an ACL holds {_MAX_MACS:,} rules at most; cover several addresses with one prefix"
        problems.append(Remark(list(entries.values())[_MAX_MACS].line, message))
    if not entries and not problems:
        problems.append(Remark(1, 'there is no MAC address; write one a line, as in "02:00:00:00:00:01"'))
    if problems:
        return MacList(problems=tuple(problems))
    return MacList(entries=tuple(entries.values()), warnings=tuple(warnings))


def decode_mac_list(data: bytes) -> str:
    """Raises `ValueError` for what cannot be a list."""
    if len(data) > MAX_BYTES:
        raise _UnreadableError(
            1, f"the list is larger than {MAX_BYTES >> 20} MiB; keep only the MACs' column"
        )
    if data.startswith(_WORKBOOKS):
        raise _UnreadableError(1, "this is a workbook or an archive; save the sheet as CSV")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # What Excel's plain "CSV" is in the West. MACs are ASCII in any code page.
        return data.decode("cp1252", "replace")


def _table(text: str) -> list[_Row]:
    text = _COMMENT.sub("", text)

    def yield_of(delimiter: str) -> tuple[int, int]:
        cells = [cell for row in _rows(text[:_SAMPLE], delimiter, strict=False) for cell in row.cells]
        return sum(bool(_mac(cell)) for cell in cells), any(_HEADING.fullmatch(cell) for cell in cells)

    return list(_rows(text, max(_DELIMITERS, key=yield_of), strict=True))


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[_Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if strict and (line > _MAX_ROWS or any(cells[_MAX_COLUMNS:])):
                message = f"a list can have {_MAX_ROWS:,} lines and {_MAX_COLUMNS} columns; remove the rest"
                raise _UnreadableError(line, message)
            if any(cleaned := [_cleaned(cell) for cell in cells[:_MAX_COLUMNS]]):
                yield _Row(line, cleaned)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _UnreadableError(line, f"this row is not valid CSV ({error}); check its quotes") from None


def _cleaned(cell: str) -> str:
    text = " ".join(re.sub("[\u200b-\u200f\ufeff]", "", cell).split())
    return (match[1] or match[2] or "") if (match := _KEPT_AS_TEXT.fullmatch(text)) else text


def _mac(cell: str) -> MacPattern | None:
    # Word processors put dashes in the place of hyphens.
    text = re.sub("[\u2010-\u2015]", "-", cell)
    if _OTHER_OCTETS.fullmatch(text):
        text = re.sub("[ .]", ":", text)
    try:
        # This also keeps out the words of a rule: a host called "any" must not match everything.
        return _MACS.validate_python(text) if _MAC_LIKE.fullmatch(text) else None
    except ValidationError:
        return None


def _mangling(cell: str) -> str | None:
    return next((cause for form, cause in _MANGLED.items() if form.fullmatch(cell)), None)


def _was_meant_as_mac(cell: str) -> bool:
    return bool(_mangling(cell) or _TYPO.fullmatch(cell) or _AMID_TEXT.search(cell))


def _fault(cell: str) -> str:
    if cause := _mangling(cell):
        return f"{quote(cell)} {cause}; {_RETYPE}"
    return f'{quote(cell)} cannot be a MAC address; write it as "02:00:00:00:00:01", or remove the row'


def _named_column(rows: list[_Row], column: str) -> tuple[int, list[_Row]]:
    wanted = _cleaned(column).casefold()
    if re.fullmatch("[1-9][0-9]{0,2}", wanted):
        return int(wanted) - 1, _body(rows, int(wanted) - 1)
    for position, row in enumerate(rows):
        places = [index for index, cell in enumerate(row.cells) if cell.casefold() == wanted]
        if len(places) > 1:
            raise _UnreadableError(row.line, f"several columns are headed {quote(column)}; give one's number")
        if places:
            return places[0], rows[position + 1 :]
    raise _UnreadableError(1, f"no column is headed {quote(column)}; give its heading, or its number from 1")


def _only_column(rows: list[_Row]) -> tuple[int, list[_Row]]:
    """A column whose MACs are all mangled counts too, or serial numbers beside it would be taken instead."""
    examples: dict[int, _Row] = {}
    headed = set()
    for row in rows:
        for index, cell in enumerate(row.cells):
            if index not in examples and (_mac(cell) or (index in headed and _mangling(cell))):
                examples[index] = row
            # Alone in its row, it may be a title above a column of row numbers.
            elif _HEADING.fullmatch(cell) and sum(map(bool, row.cells)) > 1:
                headed.add(index)
    if len(examples) > 1:
        (a, first), (b, second), *_ = examples.items()
        raise _UnreadableError(
            second.line,
            f"columns {a + 1} and {b + 1} both hold MAC addresses, {quote(first.cell(a))} and "
            f"{quote(second.cell(b))}; choose the column (--column) by its heading or number",
        )
    index = min(examples or headed or {0})
    return index, _body(rows, index)


def _body(rows: list[_Row], index: int) -> list[_Row]:
    """The rows under the title and the heading. A first address that is damaged must not pass for either."""
    cells = [row.cell(index) for row in rows]
    first = next((position for position, cell in enumerate(cells) if _mac(cell)), len(cells))
    damaged = [i for i in range(first) if _was_meant_as_mac(cells[i])]
    headings = [i for i in range(first) if _HEADING.fullmatch(cells[i])]
    return rows[headings[-1] + 1 if headings else min(damaged, default=first) :]
