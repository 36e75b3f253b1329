"""Reads the columns of a CSV file as people and spreadsheets save it. No row is dropped without leaving a trace."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from khepera.errors import FileError
from khepera.files import FilePath, open_to_read

MAX_LINE = 100_000  # characters
MAX_COLUMNS = 1000  # A Khepera has some 30 things to log.
HEADER_SEARCH = 100  # lines
_SEPARATORS = ",;\t| "
_COMMENT = ("#", "%")  # as NumPy and MATLAB write them
_ERROR_CELL = re.compile(r"#+[A-Z][A-Z/0]*[!?]?|#{3,}")  # as in #N/A, #DIV/0! and a column too narrow
_BATCH = 8192  # rows whose cells are separate strings at any one time
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}
_VALUE = re.compile(r"""[\s"+\u2212-]*[.,]?\d[\d\s.,:/'"eET+-]*""")
_GROUPING_SPACE = re.compile(r"(?<=\d)[' \xa0\u202f](?=\d{3})")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,.' \xa0\u202f]\d{3})+")

Row = tuple[int, tuple[str, ...]]  # its line, and its cells
_SECOND_HEADER = "a second header starts another recording. Split the file there, and import each part."


def as_text_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a user's text for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r", "'")) else text


def is_value(text: str) -> bool:
    """Whether it looks like a number or a time, and not like words."""
    return bool(_VALUE.fullmatch(text))


def _number(text: str) -> float:
    if "," in text and "." in text:  # Whichever comes first groups the thousands.
        text = text.replace(min(",.", key=text.index), "")
    return float(_GROUPING_SPACE.sub("", text).replace(",", "."))


def _lines(path: FilePath) -> Iterator[str]:
    # Only names and numbers are read, so a title in another encoding does no harm.
    with io.TextIOWrapper(open_to_read(path), encoding="utf-8-sig", errors="replace", newline="") as file:
        while line := file.readline(MAX_LINE):
            if len(line) == MAX_LINE or "\0" in line:
                raise FileError(f"{path} is not plain CSV text. In a spreadsheet, save it as 'CSV UTF-8'.")
            yield line


def _names(line: str, separator: str) -> list[str]:
    names = next(csv.reader([line.lstrip("#% ")], delimiter=separator, skipinitialspace=True), [])[:MAX_COLUMNS]
    for place in range(len(names) - 1, 0, -1):
        if separator == " " and names[place].startswith(("(", "[")):  # a unit, which belongs to the name before
            names[place - 1] += " " + names.pop(place)
    while names and not names[-1].strip():
        names.pop()
    return [name.strip() for name in names]


class Column:
    def __init__(self, path: FilePath, header: str, lines: list[int]) -> None:
        self.path, self.header, self.lines = path, header, lines  # the file's line for each row
        self.unit = ""
        self.batches: list[str] = []  # of cells, with a NUL between them

    @property
    def cells(self) -> list[str]:
        return "\0".join(self.batches).split("\0")

    @property
    def texts(self) -> list[str]:
        return [cell.strip().removeprefix("'") for cell in self.cells]

    def fault(self, problem: str, line: int | None = None) -> FileError:
        return FileError(f"{self.path}{f', row {line}' if line else ''}, column '{self.header[:40]}': {problem}")

    def check(self, sound: np.ndarray, problem: str) -> None:
        """Name the first cell that is not sound."""
        if not sound.all():
            cell = self.texts[row := int(sound.argmin())][:40]
            raise self.fault(f"{cell if is_value(cell) or cell.isalnum() else repr(cell)} {problem}", self.lines[row])

    def constant(self, values: np.ndarray) -> Any:
        self.check(values == values[0], "differs from the first row. Split the file where it changes.")
        return values[0]

    def numbers(self, whole: bool = True, optional: bool = False, advice: str = "") -> np.ndarray:
        """Where they should be `whole`, a mark before three digits may group the thousands."""
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(map(int if whole else float, self.cells), float)
        texts = [text.replace("\u2212", "-") for text in self.texts]
        texts = [_WORDS.get(text.casefold(), text) for text in texts] if optional else texts
        # "1,023" beside "512" can only be a thousands separator. "1,000" beside "512,000" is a decimal one.
        with_marks = [text for text in texts if text and not text.lstrip("+-").isdecimal()]
        grouped = whole and len(with_marks) < len(texts) and all(map(GROUPED.fullmatch, with_marks))
        values = np.zeros(len(texts))
        for row, text in enumerate(texts):
            try:
                values[row] = int(re.sub(r"[^\d-]", "", text)) if grouped else _number(text)
            except (ValueError, OverflowError):
                problem = f"{text[:40]!r} is not a number" if text else "the cell is empty"
                raise self.fault(f"{problem}. Correct it{advice}.", self.lines[row]) from None
        return values


class Sheet:
    """The header is the line, among the first hundred, that has the most of the `known` names."""

    def __init__(self, path: FilePath, known: Callable[[str], bool]) -> None:
        self.path, self._rest = path, _lines(path)
        self._opening = list(itertools.islice(self._rest, 2 * HEADER_SEARCH))  # with the first row, too
        opening = enumerate(self._opening[:HEADER_SEARCH], 1)
        guesses = [(number, mark, _names(line, mark)) for number, line in opening for mark in _SEPARATORS]
        if not any(names for *_, names in guesses):
            raise FileError(f"{path} is empty. Give a CSV file with a header and one row for each step.")
        # With no known name anywhere, the widest line makes the best message.
        self._header_line, self._separator, self.header = max(
            guesses, key=lambda guess: sum(map(known, guess[2])) or -1 / (len(guess[2]) + 1)
        )
        self._used = [place for place, name in enumerate(self.header) if known(name)]
        self._lines: list[int] = []  # of the rows
        self._left_out: list[int] = []  # the lines of data that are commented out
        self.columns = [Column(path, name, self._lines) for name in self.header]

    def read(self, optional: Collection[Column | None]) -> np.ndarray:
        """Fill the columns, of which the `optional` may be blank. Says which rows follow one that is commented out."""
        rows = self._rows(optional)
        while batch := list(itertools.islice(rows, _BATCH)):
            lines, cells = zip(*batch, strict=True)
            self._lines += lines
            for column, its_cells in zip(self.columns, zip(*cells, strict=False), strict=False):
                column.batches.append("\0".join(its_cells))
        if not self._lines:
            raise FileError(f"{self.path} has a header but no rows. Give a file with one row for each step.")
        return np.diff(np.searchsorted(self._left_out, self._lines), prepend=0) > 0

    def _rows(self, optional: Collection[Column | None]) -> Iterator[Row]:
        """The rows of data, each at least as wide as the header."""
        width, last, records = len(self.header), self._used[-1], self._records()
        line, first = next(records, (0, ()))
        if not any(map(is_value, first)) and len(first) <= width + 1:
            for column, unit in zip(self.columns, first, strict=False):
                column.unit = unit
            line, first = next(records, (0, ()))
        if not first:
            return
        # R's write.table starts each row with its name, in quotes, and gives that column none.
        header_text, first_text = self._opening[self._header_line - 1], "".join(self._opening[line - 1 : line])
        quoted = header_text[0] == first_text[:1] == '"' and first_text.count('"') < 2 * len(first)
        named = quoted and len(first) == width + 1 and bool(first[-1])
        # Notes may be left off the end of a row. Where a number is missing, any of the cells may have moved up.
        pairs = enumerate(zip(self.columns, first[named:], strict=False), 1)
        fewest = max((count for count, (column, cell) in pairs if is_value(cell) and column not in optional), default=1)
        if self._separator == " " and len(first) < width:  # A name with a space in it looks just like this.
            fewest = width
        for number, cells in itertools.chain([(line, first)], records):
            cells = cells[named:]
            if len(cells) > width and "".join(cells[width:]).strip():
                problem = (
                    f"the row goes on past this last column, with {len(cells)} cells for {width} names. Give every "
                    "column a name, row numbers too; if numbers have decimal commas, save the file with semicolons."
                )
                raise self.columns[-1].fault(problem, number)
            if len(cells) < fewest:
                problem = f"the row ends before this column, with {len(cells)} cells for {width} names. Complete it."
                raise self.columns[len(cells)].fault(problem, number)
            cells += ("",) * (width - len(cells))
            if cells[last].strip() == self.header[last] and self.header[self._used[0]] in cells[self._used[0]]:
                raise FileError(f"{self.path}, row {number}: {_SECOND_HEADER}")
            yield number, cells

    def _records(self) -> Iterator[Row]:
        start = self._header_line + 1
        body = enumerate(itertools.chain(self._opening[self._header_line :], self._rest), start)
        lines = ("\n" if line.startswith(_COMMENT) and self._is_comment(line, at) else line for at, line in body)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                end = self._header_line + reader.line_num
                # A note may run over several lines, but one that holds a whole row has swallowed it.
                if end > start and any(self._is_data(line) for cell in cells for line in cell.splitlines()):
                    raise csv.Error("a quoted cell runs on over the next rows")
                if "".join(cells).strip():
                    yield start, tuple(cells)  # The garbage collector soon ignores a tuple.
                start = end + 1
        except csv.Error as error:
            raise FileError(
                f"{self.path}, row {start}: {error}. Look for a quotation mark that is not closed, or text after one."
            ) from error

    def _is_comment(self, line: str, number: int) -> bool:
        """For a line that starts like one."""
        cells, names = line.split(self._separator), _names(line, self._separator)
        if names == self.header:
            raise FileError(f"{self.path}, row {number}: {_SECOND_HEADER}")
        if len(cells) > self._used[-1] and _ERROR_CELL.fullmatch(cells[0]):
            return False
        if self._is_data(line):
            if self._used[0] > 0 or not is_value(names[0]):
                problem = f"this may be a comment or a row of data. Remove its {line[0]}, or the whole row."
                raise self.columns[0].fault(problem, number)
            self._left_out.append(number)
        return True

    def _is_data(self, line: str) -> bool:
        return 2 * sum(map(is_value, line.split(self._separator))) > len(self._used)
