"""Reads the rows of a JSONL, CSV or parquet file."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from vulnscan.errors import VulnscanError
from vulnscan.sources.decoding import decode

Record = dict[str, Any]
_ROWS_ABOVE_HEADER = 10  # spreadsheets add titles


def read_table(path: Path, required: Sequence[str]) -> Iterator[Record]:
    """Every record has a value in each required column."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise VulnscanError(f"cannot tell the format of {path}; name it *{', *'.join(READERS)}")
    number = 0
    try:
        for number, record in enumerate(reader(path, required), 1):
            for column in required:
                if record.get(column) is None:
                    present = ", ".join(name for name, value in record.items() if name and value is not None)
                    raise VulnscanError(f"row {number} of {path} has no {column!r}; it has: {present}")
            if not isinstance(record[required[0]], str):
                raise VulnscanError(f"{required[0]!r} in row {number} of {path} is not text; name another column")
            yield record
    except (OSError, ValueError, csv.Error) as error:
        raise VulnscanError(f"cannot read {path}: {error}") from error
    if not number:
        raise VulnscanError(f"{path} has no rows; check what wrote it")


def _read_jsonl(path: Path, _required: Sequence[str]) -> Iterator[Record]:
    for number, line in enumerate(decode(path.read_bytes()).split("\n"), 1):
        if line.strip():
            try:
                record = json.loads(line)
            except ValueError:
                record = None
            if not isinstance(record, dict):
                raise ValueError(f"line {number} is not a JSON object; write one object to a line")
            yield record


def _read_csv(path: Path, required: Sequence[str]) -> Iterator[Record]:
    text_column, spellings = required[0], {name.lower(): name for name in required}

    def normalize_names(cells: list[str]) -> list[str]:
        return [spellings.get(cell.strip().lower(), cell.strip()) for cell in cells]

    text = decode(path.read_bytes())
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    # Code is full of commas and semicolons, so only the header can tell the delimiter.
    headers = [
        (len(cells), delimiter, header_index)
        for delimiter in "|\t;,"
        for header_index, cells in enumerate(
            islice(csv.reader(io.StringIO(text), delimiter=delimiter), _ROWS_ABOVE_HEADER)
        )
        if text_column in normalize_names(cells)
    ]
    if not headers:
        first_line = text.partition("\n")[0][:200]
        raise ValueError(f"no column {text_column!r} in the header {first_line!r}; name one with --column")
    _, delimiter, header_index = max(headers, key=lambda header: (-header[2], header[0], header[1] == ","))
    rows = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    names = normalize_names(next(islice(rows, header_index, None)))
    if names.count(text_column) > 1:
        raise ValueError(f"two columns are named {text_column!r}; rename one")
    for cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ValueError(f"line {rows.line_num} has more cells than the header; quote the code")
        if any(cell.strip() for cell in cells):
            yield dict(zip(names, cells, strict=False))


def _read_parquet(path: Path, _required: Sequence[str]) -> Iterator[Record]:
    from pyarrow.parquet import ParquetFile

    for batch in ParquetFile(path).iter_batches(1024):
        yield from batch.to_pylist()


READERS = {
    ".jsonl": _read_jsonl,
    ".ndjson": _read_jsonl,
    ".csv": _read_csv,
    ".tsv": _read_csv,
    ".parquet": _read_parquet,
}
