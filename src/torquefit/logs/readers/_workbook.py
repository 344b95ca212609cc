"""Excel and OpenDocument workbooks. Each sheet is read as the text table that it shows."""

import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torquefit.base import worker
from torquefit.base.errors import InputError
from torquefit.base.setup import LogSetup
from torquefit.logs._names import parse_name
from torquefit.logs._source import Source
from torquefit.logs._text import Table
from torquefit.logs.readers._damage import decoding, first_few
from torquefit.logs.readers._decoders import workbook_sheets

_COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # of .xls, and of Word's files too
_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin"}
_OPEN_DOCUMENT = b"vnd.oasis.opendocument.spreadsheet"


def claims(path: Path, head: bytes) -> bool:
    if not head.startswith(b"PK\x03\x04"):
        return head.startswith(_COMPOUND) and path.suffix.lower().startswith(".xl")
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        return _OPEN_DOCUMENT in head or not _MEMBERS.isdisjoint(archive.namelist())
    return b"xl/" in head or _OPEN_DOCUMENT in head  # It is cut short, which `read` will say.


def read(path: Path, setup: LogSetup) -> list[Source]:
    sheets: list[tuple[str, bytes]] = []
    with decoding(path, "workbook"):
        worker.decode(workbook_sheets, path, receive=sheets.append)
    tables, as_text = {}, LogSetup(rate=setup.rate, delimiter=",", decimal=setup.decimal)
    for name, content in sheets:
        place = f"{path}, sheet {name}" if len(sheets) > 1 else str(path)
        try:
            source = Table(path, as_text, content or b"\n").source("text")
        except InputError as error:
            if error.code != "no-rows":
                raise InputError(place, error.cause, error.mend, error.code) from None
        else:
            tables[name] = replace(source, name=place, row_word="row")
    if not tables:
        raise InputError(path, "No sheet has rows of numbers.", "Give a row per sample.", code="no-rows")
    logs = {name: source for name, source in tables.items() if _names_a_position(source)} or tables
    others = [name for name in tables if name not in logs]
    notes = (f"Sheets that name no positions are not read: {first_few(others)}.",) if others else ()
    return [replace(source, notes=notes) for source in logs.values()]


def _names_a_position(source: Source) -> bool:
    return any((parsed := parse_name(name, ())) and parsed.signal == "position" for name in source.columns)
