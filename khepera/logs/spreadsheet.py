"""Reads the columns of a CSV file as people and spreadsheets save it. No row is dropped without leaving a trace."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator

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


class Sheet:
    """The header is the line, among the first hundred, that has the most of the `known` names."""

    def __init__(self, path: FilePath, known: Callable[[str], bool]) -> None:
        self.path = path
        lines = _lines(path)
        opening = list(itertools.islice(lines, HEADER_SEARCH))
        guesses = [(at, mark, _names(line, mark)) for at, line in enumerate(opening) for mark in _SEPARATORS]
        if not any(names for *_, names in guesses):
            raise FileError(f"{path} is empty. Give a CSV file with a header and one row for each step.")
        # With no known name anywhere, the widest line makes the best message.
        at, self._separator, self.header = max(
            guesses, key=lambda guess: sum(map(known, guess[2])) or -1 / (len(guess[2]) + 1)
        )
        self._used = [place for place, name in enumerate(self.header) if known(name)]
        self._quoted_header = opening[at].startswith('"')
        self._body = enumerate(itertools.chain(opening[at + 1 :], lines), at + 2)
        self._line_number, self._line, self._left_out = at + 1, "", list[int]()
        self.units = [""] * len(self.header)  # from a row of them under the header
        self.line_numbers: list[int] = []  # of the rows
        self._batches: list[list[str]] = []  # Each has a string for each column, with a NUL between its cells.

    def fault(self, column: int, problem: str, line: int | None = None) -> FileError:
        return FileError(
            f"{self.path}{f', row {line}' if line else ''}, column '{self.header[column][:40]}': {problem}"
        )

    @property
    def after_left_out(self) -> np.ndarray:
        """True at each row that follows a row of data that was commented out."""
        return np.diff(np.searchsorted(self._left_out, self.line_numbers), prepend=0) > 0

    def read(self, optional: Collection[int | None]) -> None:
        """Take in the rows. The `optional` columns may be blank."""
        rows = self._rows(optional)
        while batch := list(itertools.islice(rows, _BATCH)):
            lines, cells = zip(*batch, strict=True)
            self.line_numbers += lines
            self._batches.append(list(map("\0".join, zip(*cells, strict=False))))
        if not self._batches:
            raise FileError(f"{self.path} has a header but no rows. Give a file with one row for each step.")

    def cells(self, column: int) -> list[str]:
        return "\0".join(batch[column] for batch in self._batches).split("\0")

    def texts(self, column: int) -> list[str]:
        return [cell.strip().removeprefix("'") for cell in self.cells(column)]

    def numbers(self, column: int, whole: bool = True, optional: bool = False, advice: str = "") -> np.ndarray:
        """Where they should be `whole`, a mark before three digits may group the thousands."""
        texts = self.cells(column)
        with contextlib.suppress(ValueError, OverflowError):
            return np.fromiter(map(int if whole else float, texts), float, len(texts))
        texts = [text.replace("\u2212", "-") for text in self.texts(column)]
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
                raise self.fault(column, f"{problem}. Correct it{advice}.", self.line_numbers[row]) from None
        return values

    def _rows(self, optional: Collection[int | None]) -> Iterator[Row]:
        """The rows of data, each at least as wide as the header."""
        width, last, records = len(self.header), self._used[-1], self._records()
        first = next(records, None)
        if first and not any(map(is_value, first[1])) and len(first[1]) <= width + 1:
            self.units, first = [*first[1], *self.units], next(records, None)
        if first is None:
            return
        # R's write.table starts each row with its name, in quotes, and gives that column none.
        quoted = self._quoted_header and self._line.startswith('"') and self._line.count('"') < 2 * len(first[1])
        named = quoted and len(first[1]) == width + 1 and bool(first[1][-1])
        # Notes may be left off the end of a row. Where a number is missing, any of the cells may have moved up.
        numeric = [at for at, cell in enumerate(first[1][named:]) if is_value(cell) and at not in optional]
        fewest = min(max(numeric, default=0) + 1, width)
        if self._separator == " " and len(first[1]) < width:  # A name with a space in it looks just like this.
            fewest = width
        for line, cells in itertools.chain([first], records):
            cells = cells[named:]
            if len(cells) > width and "".join(cells[width:]).strip():
                problem = (
                    f"the row goes on past this last column, with {len(cells)} cells for {width} names. Give every "
                    "column a name, row numbers too; if numbers have decimal commas, save the file with semicolons."
                )
                raise self.fault(width - 1, problem, line)
            if len(cells) < fewest:
                problem = f"the row ends before this column, with {len(cells)} cells for {width} names. Complete it."
                raise self.fault(len(cells), problem, line)
            cells += ("",) * (width - len(cells))
            if cells[last].strip() == self.header[last] and self.header[self._used[0]] in cells[self._used[0]]:
                raise self._second_header(line)
            yield line, cells

    def _records(self) -> Iterator[Row]:
        reader = csv.reader(self._uncommented(), delimiter=self._separator, skipinitialspace=True, strict=True)
        start = self._line_number + 1
        try:
            for cells in reader:
                # A note may run over several lines, but one that holds a whole row has swallowed it.
                if self._line_number > start and any(
                    self._is_data(line) for cell in cells for line in cell.splitlines()
                ):
                    raise csv.Error("a quoted cell runs on over the next rows")
                if "".join(cells).strip():
                    yield start, tuple(cells)  # The garbage collector soon ignores a tuple.
                start = self._line_number + 1
        except csv.Error as error:
            raise FileError(
                f"{self.path}, row {start}: {error}. Look for a quotation mark that is not closed, or text after one."
            ) from error

    def _uncommented(self) -> Iterator[str]:
        for number, line in self._body:
            self._line_number, self._line = number, line
            yield "\n" if line.startswith(_COMMENT) and self._skips(line) else line

    def _skips(self, line: str) -> bool:
        """Whether a line that starts like a comment is one."""
        cells = line.split(self._separator)
        if _names(line, self._separator) == self.header:
            raise self._second_header(self._line_number)
        if len(cells) > self._used[-1] and _ERROR_CELL.fullmatch(cells[0]):
            return False
        if self._is_data(line):
            if self._used[0] > 0 or not is_value(_names(line, self._separator)[0]):
                problem = f"this may be a comment or a row of data. Remove its {line[0]}, or the whole row."
                raise self.fault(0, problem, self._line_number)
            self._left_out.append(self._line_number)
        return True

    def _is_data(self, line: str) -> bool:
        return 2 * sum(map(is_value, line.split(self._separator))) > len(self._used)

    def _second_header(self, line: int) -> FileError:
        return FileError(
            f"{self.path}, row {line}: a second header starts another recording, perhaps with another period. "
            "Split the file there, and import each part."
        )
