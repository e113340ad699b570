"""Tables of numbers in CSV, TSV and TXT files, as people type them and spreadsheets save them."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

import numpy as np

from sparselens._arrays import Array, Floats
from sparselens.io.files import FilePath
from sparselens.io.images import read_array

WAVELENGTH = re.compile(r"wave|wellenl|lambda|λ|\b(wl|wvl)\b|^\W*[nuµμ]m\W*$", re.I)
"""Found in the heading of a column of wavelengths."""
_INDEX = re.compile(r"(index|idx|id|row|band|channel|filter|no|nr)\b", re.I)
_DELIMITERS = "\t;,| "
# A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
_COMMENT = re.compile(r'(^"?|\s)(#(?!N/A|[A-Z/0]+[!?])|//).*|^%.*')
_PLAIN = str.maketrans("\u2212\u00a0\u202f\u2019[]{}", "-'''    ")
_NUMBER = {
    mark: re.compile(
        rf"([-+]?(?=\{mark}?\d)(?:\d*|[1-9]\d{{0,2}}(?:[{other}']\d{{3}})+)(?:\{mark}\d*)?(?<!,)"
        r"(?:[eE][-+]?\d+)?)[ ']?(%|nm|[uµμ]m)?"
    )
    for mark, other in (".,", ",.")
}
"""For each decimal mark. The other mark may group thousands."""
_LOGICAL = {"true": "1", "false": "0"}


class _Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The numbers of a table, apart from the labels of its rows and columns."""

    values: Floats
    headings: list[str]
    """Of each column of `values`, or empty text."""
    down: Floats | None = None
    """The labels of the rows, if they are numbers that do more than count."""
    across: Floats | None = None
    """Likewise of the columns."""


def is_table(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".csv", ".tsv", ".txt")


def read_numbers(path: FilePath) -> Array:
    """The matrix in a table, without its labels, or else the stored values of a picture."""
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path}: save the sheet as CSV, and give that file")
    return parse_table(read_text(path), str(path)).values if is_table(path) else read_array(path)


def read_text(path: FilePath) -> str:
    data = Path(path).read_bytes()
    return data.decode(json.detect_encoding(data), "replace")


def parse_table(text: str, name: str, *, is_list: bool = False) -> Table:
    """A list may wrap over lines of different lengths, which are then filled up with NaN."""
    lines = [_COMMENT.sub("", line).translate(_PLAIN) for line in text.splitlines()]
    try:
        delimiter = _delimiter(lines, is_list)
        above, body = _header_and_body(_rows(lines, delimiter))
        return _table(above, body, delimiter, is_list)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{name}: {error}") from None


def _rows(lines: list[str], delimiter: str) -> list[_Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        if delimiter == " ":
            line = line.expandtabs().strip()
        elif delimiter == ";" and ";" in line:
            line = re.sub(r"(?<=\d) (?=\d{3})", "'", line)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        cells = [_LOGICAL.get(cell.lower(), cell) for cell in map(str.strip, cells)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(number, cells))
    return rows


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def _value(cell: str, mark: str) -> float:
    """NaN if it is not a number with this decimal mark."""
    if not (match := _NUMBER[mark].fullmatch(cell)):
        return np.nan
    digits = match[1].replace("'", "").replace("," if mark == "." else ".", "")
    return float(digits.replace(",", ".")) / (100 if match[2] == "%" else 1)


def _decimal_mark(body: list[_Row], delimiter: str) -> str:
    """One holds for the whole table, so the first cell that can be read only one way decides."""
    doubt = None
    for line, cells in body:
        for cell in cells:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and ("," in cell or ("." in cell and delimiter == ";")):
                doubt = doubt or (line, cell)
    if doubt:
        raise ValueError(
            f"line {doubt[0]} has {doubt[1]}, whose mark may be decimal or may group thousands; "
            "write it without grouping, or with four decimals"
        )
    return "."


def _delimiter(lines: list[str], is_list: bool) -> str:
    """The one that splits the most lines into numbers, or for a single column a tab."""
    lines = [line.strip(" ") for line in lines if line.strip(_DELIMITERS)]

    def score(delimiter: str) -> int:
        rows = [row.cells for row in _rows(lines[-20:], delimiter)]
        split = [len(cells) > 1 and all(map(_is_number, filter(None, cells[1:]))) for cells in rows]
        return 2 * sum(split) + sum(_is_number(cells[0]) for cells in rows)

    best = max(_DELIMITERS, key=score)
    pairs = [line for line in lines if "," in line]
    if best != "," or not all(map(_is_number, pairs)):
        return best
    # Two columns, or one whose numbers hold commas? A list of two, or a 2x2 kernel, is likelier.
    wholes = [line.partition(",")[0] for line in pairs]
    if sum(map(_is_number, lines)) <= (1 if is_list else 2) and set(wholes) != {"0"}:
        return best
    if is_list:
        return best if len(wholes) > 2 and _counts(wholes) else "\t"
    raise ValueError(
        f"{pairs[0]} may be one number or two; use a decimal point, or a space after the comma"
    )


def _header_and_body(rows: list[_Row]) -> tuple[list[_Row], list[_Row]]:
    """Titles and notes may stand above and below the numbers, but no text among them."""
    counts = [sum(map(_is_number, row.cells)) for row in rows]
    data = [row.cells for row, count in zip(rows, counts, strict=True) if count]
    if not data:
        raise ValueError("it holds no table of numbers")
    margin = min(next(k for k, cell in enumerate(cells) if cell) for cells in data)
    rows, width = [_Row(n, cells[margin:]) for n, cells in rows], max(multimode(map(len, data)))
    width -= margin
    # A row with a slip of the finger must not pass for a title.
    found = [
        k
        for k, ((_, cells), count) in enumerate(zip(rows, counts, strict=True))
        if 0 < count == len(cells) or count >= max(width // 2, 1 if len(cells) == width else 2)
    ]
    if not found:
        raise ValueError("it holds no table of numbers")
    return rows[: found[0]], rows[found[0] : found[-1] + 1]


def _table(above: list[_Row], body: list[_Row], delimiter: str, is_list: bool) -> Table:
    across = None
    if len(body) > 1 and _is_header(body, is_list):
        above, body = [body[0]], body[1:]
        across = _labels(above[0].cells[1:])
    width = max(len(row.cells) for row in body)
    header = [row.cells for row in above[-2:] if len(row.cells) == width]
    if len(body) > 1 and header:
        # Columns of remarks may follow the numbers.
        while not any(_is_number(cell) for row in body for cell in row.cells[width - 1 : width]):
            width -= 1
        body = [_Row(line, cells[:width]) for line, cells in body]
    headings = [" ".join(cells[k] for cells in header).strip() for k in range(width)]
    first, down = [row.cells[0] if row.cells else "" for row in body], None
    if width > 1 and _has_labels(body, first, headings[0] if header else None, is_list):
        body, headings = [_Row(line, cells[1:]) for line, cells in body], headings[1:]
        down = _labels(first)

    mark, values = _decimal_mark(body, delimiter), np.full((len(body), len(headings)), np.nan)
    for row, (line, cells) in zip(values, body, strict=True):
        row[: len(cells)] = [_value(cell, mark) for cell in cells]
        if not np.isfinite(row[: len(cells)]).all():
            cell = cells[np.isfinite(row).argmin()]
            raise ValueError(f"line {line} has {cell!r} in place of a number")
        if delimiter in ", " and any(re.match(r"0\d\d\b", cell) for cell in cells[1:]):
            raise ValueError(f"line {line} seems to group thousands; write 1030.5 for 1,030.5")
        if len(cells) < len(row) and not is_list:
            raise ValueError(f"line {line} has {len(cells)} numbers, but others have {len(row)}")
    return Table(values, headings, down, across)


def _is_header(body: list[_Row], is_list: bool) -> bool:
    """Whether the first row only labels the columns, though with numbers."""
    (corner, *labels), first = body[0].cells, [row.cells[0] for row in body[1:] if row.cells]
    if corner == "0" and not is_list:
        rest = [cell for row in body[1:] for cell in row.cells]
        return _is_index(body[0].cells, rest, f"line {body[0].line}")
    if re.search(r"\d", corner) or not _are_ordered(labels):
        return False
    if WAVELENGTH.search(corner) or _INDEX.fullmatch(corner):
        return True
    # Otherwise it could be a row of values that lacks its first.
    return not corner and (_counts(labels) or _counts(first) or not any(map(_is_number, first)))


def _has_labels(body: list[_Row], first: list[str], heading: str | None, is_list: bool) -> bool:
    """Whether the first column only labels the rows."""
    if not any(map(_is_number, first)):
        return len(body) > 1 or not re.search(r"\d", first[0])
    if heading is not None and _are_ordered(first):
        if WAVELENGTH.search(heading):
            return not is_list
        if not heading or (_INDEX.fullmatch(heading) and all(map(str.isdigit, first))):
            return True
    if is_list:
        return len(first) > 2 and _counts(first)
    return _is_index(first, [cell for row in body for cell in row.cells[1:]], "the first column")


def _is_index(cells: list[str], others: list[str], place: str) -> bool:
    """For numbers without a heading."""
    if len(cells) < 2 or not _counts(cells):
        return False
    fractional = [not cell.isdigit() for cell in others]
    if len(cells) > 2 and not any(fractional):
        raise ValueError(
            f"{place} counts {', '.join(cells[:3])}, so it may be an index; delete it if it is, "
            f"or else write {cells[0]}.0 for its {cells[0]}"
        )
    return len(cells) > 2 or all(fractional)


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(first + k) for k in range(len(cells))] for first in (0, 1))


def _as_labels(cells: list[str]) -> Floats:
    mark = "." if all(map(_NUMBER["."].fullmatch, cells)) else ","
    return np.array([_value(cell, mark) for cell in cells])


def _are_ordered(cells: list[str]) -> bool:
    return is_monotonic(_as_labels(cells))


def _labels(cells: list[str]) -> Floats | None:
    return _as_labels(cells) if _are_ordered(cells) and not _counts(cells) else None


def is_monotonic(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(np.isfinite(values).all() and ((steps > 0).all() or (steps < 0).all()))
