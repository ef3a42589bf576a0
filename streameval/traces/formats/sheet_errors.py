"""The cells of an xlsx sheet that hold an error, which calamine would hand over as empty."""

import re
import zipfile
from typing import IO
from xml.etree import ElementTree

Errors = dict[int, dict[int, str]]  # by row, from 1, and column, from 0
_ERROR_CELL = re.compile(rb'<(?:\w+:)?c\s([^>]*\bt="e"[^>]*)(?<!/)>(.*?)</(?:\w+:)?c>', re.DOTALL)


def error_cells(workbook: IO[bytes], sheet: str) -> Errors:
    """Empty for other kinds of workbook."""
    try:
        with zipfile.ZipFile(workbook) as archive:
            content = archive.read(_path_of(archive, sheet))
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return {}
    errors: Errors = {}
    for match in _ERROR_CELL.finditer(content if b't="e"' in content else b""):
        if place := re.search(rb'\br="([A-Z]+)(\d+)"', match[1]):
            column = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(place[1]))) - 1
            value = re.search(rb"v>(#[ -;=-~]*)<", match[2])
            errors.setdefault(int(place[2]), {})[column] = value[1].decode() if value else "#ERROR"
    return errors


def _path_of(archive: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    keys = next(element.attrib for element in sheets if element.get("name") == sheet)
    link = next(value for key, value in keys.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"
