"""Splits a file into functions, and lists the code that none of them covers."""

import re
from bisect import bisect_right
from functools import lru_cache

from vulnscan.diagnostics.skips import Skip
from vulnscan.index_cache import memoize
from vulnscan.sources.decoding import decode
from vulnscan.sources.limits import MAX_FUNCTION_CHARACTERS, NestingLimitError
from vulnscan.sources.revisions import Revision
from vulnscan.sources.selection import Selection, is_source_name
from vulnscan.syntax.masking import mask
from vulnscan.syntax.outline import outline
from vulnscan.syntax.spelling import join_split_tokens
from vulnscan.syntax.units import Function, SourceFile

# Compilers ignore a stray NUL, so one must not be enough to hide a file from the scan.
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19]")
_MAX_CONTROL_FRACTION = 0.05
_SNIFF_LENGTH = 8000

type _Block = tuple[str, int, int, int, int, int]  # the name, first line, last line, column, start and end
type _Gap = tuple[str, int, int]  # the reason, first line and last line


def read_source(revision: Revision, path: str, selection: Selection) -> SourceFile:
    text = revision.load_text(path, selection)
    file = SourceFile.from_skip(text) if isinstance(text, Skip) else split_text(path, text)
    if file.functions or file.skipped or is_source_name(path):
        return file
    return SourceFile.from_skip(Skip(path, "no C or C++ suffix, and no function found"))


def split_content(path: str, content: bytes) -> SourceFile:
    return split_text(path, decode(content))


# The pipeline and the index both split each file, and the index reads ahead to includes and callees.
@lru_cache(maxsize=128)
def split_text(path: str, text: str) -> SourceFile:
    if len(_CONTROL.findall(text, 0, _SNIFF_LENGTH)) > _MAX_CONTROL_FRACTION * min(len(text), _SNIFF_LENGTH):
        return SourceFile.from_skip(Skip(path, "a binary file, or UTF-16 without a byte-order mark"))
    try:
        blocks, uncovered = memoize("functions", text, lambda: _split(text))
    except NestingLimitError as error:
        return SourceFile.from_skip(Skip(path, str(error)))
    functions = tuple(
        Function(path, name, first, last, column, text[start:end]) for name, first, last, column, start, end in blocks
    )
    return SourceFile(path, text, functions, tuple(Skip(path, *fields) for fields in uncovered))


def _split(text: str) -> tuple[list[_Block], list[_Gap]]:
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def get_line_range(start: int, end: int) -> tuple[int, int]:
        return bisect_right(line_starts, start), bisect_right(line_starts, end - 1)

    joined_text = join_split_tokens(text)
    masked = mask(joined_text)
    blocks: list[_Block] = []
    uncovered = list(masked.hidden)
    for block in outline(masked.text, joined_text):
        if block.name is None:
            uncovered.append((block.start, block.end, "statements outside any function"))
        elif block.end - block.start > MAX_FUNCTION_CHARACTERS:
            reason = f"{block.name} is longer than {MAX_FUNCTION_CHARACTERS:,} characters"
            uncovered.append((block.start, block.end, reason))
        else:
            first, last = get_line_range(block.start, block.end)
            blocks.append((block.name, first, last, block.start - line_starts[first - 1] + 1, block.start, block.end))
    starts, ends = [block[-2] for block in blocks], [block[-1] for block in blocks]
    return blocks, [
        (reason, *get_line_range(start, end))
        for start, end, reason in sorted(uncovered)
        if not (before := bisect_right(starts, start)) or ends[before - 1] < end
    ]
