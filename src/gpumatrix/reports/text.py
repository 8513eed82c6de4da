"""From a report's bytes to plain text: colours and escapes undone, and a long log cut to what matters."""

import html
import json
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import BinaryIO

from msgspec import Struct

from gpumatrix.knowledge.signatures.patterns import PatternSet
from gpumatrix.model.errors import BadInput

LIMIT_MB = 500
_BLOCK = 4096
_ENDS = 16  # blocks that are always kept at either end
_SIGHTINGS = 2  # blocks kept for each pattern in between
_QUOTE = 200

_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
# Copying through a browser or a notebook often drops the escape character, or spells it out.
_COLOUR = re.compile(
    r"(?:\x1b|\\u001[bB]|\\x1b|\\033|\^\[|[\ufffd␛←])\[[\d;?]{0,20}[A-Za-z]|\[\d[\d;]{0,20}m"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\", "/": "/"}
# What a launcher or a log collector puts before every line.
_PREFIXES = (
    r"\[(?:rank|default)\d+\]: ?",  # torchrun
    r"(?:\d{1,3}|(?:node|host|worker|gpu-?node)[\w.-]{0,30}\d|\d+(?:\.\d+){3}): ",  # srun --label, pdsh
    r"[\w.-]{1,60}[-_]\d+ +\| ",  # docker compose
    r"#\d+ \d+\.\d+ ",  # docker build
    r"\([\w.]+ (?:\w+ )?pid=\d+[^)]{0,40}\) (?:[A-Z]+ [\d-]+ [\d:]+ \[\S+\] )?",  # Ray, vLLM
    r"[A-Z][a-z]{2} [ \d]\d [\d:]{8} (?:\S+ (?:kernel|\S+\[\d+\]): )?",  # syslog
    r"\[?\d{4}-\d\d-\d\d[T ][\d:.,+]+Z?\]? (?:\[INFO\] )?",
)
_PREFIX = re.compile(f"^(?:{'|'.join(_PREFIXES)}){{1,4}}", re.M)
_DECORATION = re.compile(
    r"^>(?!>)|\\(?=[_*`\[\]])|\B\*\*|\*\*\B|</?(?:code|pre|b|strong)>|[│┃║®]"
    r"|(?<!\S)_(?=[A-Za-z][^_\n]{2,60}_(?!\w))|~~\w[^~\n]{0,60}~~"  # italics; what is struck out
    r"|[(\[]e\.g\.[^()\[\]\n]{0,60}[)\]]"  # the example in an issue template
)
_GAP = re.compile(r"(?<=\S)(?:\t|[ \t]{2})[ \t]*")
_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\xd7【】", "''\"\"---x[]")


class Quote(Struct, frozen=True):
    line: int
    text: str


class Report:
    """The cleaned text, and the way back from a place in it to a line of the file."""

    def __init__(self, lines: Iterable[tuple[int, str]]) -> None:
        numbered = [(number, part) for number, line in lines for part in _cleaned(line)]
        self.text = "\n".join(part for _, part in numbered)
        self._lines = numbered
        self._starts = [0, *accumulate(len(part) + 1 for _, part in numbered)]

    def quote(self, offset: int) -> Quote:
        index = bisect_right(self._starts, offset) - 1
        number, line = self._lines[index]
        start = max(0, min(offset - self._starts[index] - _QUOTE // 3, len(line) - _QUOTE))
        shown = " ".join(line[start : start + _QUOTE].split())
        return Quote(number, "..." * (start > 0) + shown + "..." * (start + _QUOTE < len(line)))


def read_text(source: BinaryIO, name: str) -> str:
    data = source.read((LIMIT_MB << 20) + 1)
    if len(data) > LIMIT_MB << 20:
        raise BadInput(f"{name} is over {LIMIT_MB} MB. Give the part around the first error, or its `tail`.")
    text = data.decode(json.detect_encoding(data), errors="replace")
    start = text[: _ENDS * _BLOCK]
    if len(_CONTROL.findall(start)) > len(start) / 20:
        raise BadInput(f"{name} is binary, not text. Unpack an archive first; a screenshot can't be read.")
    if not text or text.isspace():
        raise BadInput(f"{name} is empty. Give the traceback, with `python -m torch.utils.collect_env`.")
    return text


def excerpt(text: str, sought: Callable[[], Sequence[PatternSet]]) -> Report:
    """All of a short text. Of a long one, both ends and the first places where each pattern shows."""
    runs: list[list[int]] = []
    for start in sorted(_wanted_blocks(text, sought)):
        if runs and runs[-1][1] == start:
            runs[-1][1] += _BLOCK
        else:
            runs.append([start, start + _BLOCK])
    return Report(_numbered(text, runs))


def _wanted_blocks(text: str, sought: Callable[[], Sequence[PatternSet]]) -> set[int]:
    starts = range(0, len(text), _BLOCK)
    wanted = {*starts[:_ENDS], *starts[-_ENDS:]}
    if len(wanted) == len(starts):
        return wanted
    seen, searches = Counter[str](), sought()
    for start in starts[_ENDS - 1 : -_ENDS]:
        block = _TERMINAL_COLOUR.sub("", text[start : start + _BLOCK + _QUOTE]).replace("\\n", "\n")
        found = [pattern for patterns in searches for pattern in patterns.found_in(block)]
        if any(seen[pattern] < _SIGHTINGS for pattern in found):
            seen.update(found)
            wanted.update((start - _BLOCK, start, start + _BLOCK))
    return wanted


def _numbered(text: str, runs: list[list[int]]) -> Iterator[tuple[int, str]]:
    number, position = 1, 0
    for start, end in runs:
        number += text.count("\n", position, start)
        position = start
        lines = list(enumerate(text[start:end].split("\n"), number))
        # A cut may go through a number or a name. A long line is kept all the same: it may be the whole log.
        first = start > 0 and len(lines[0][1]) < _BLOCK
        last = end < len(text) and len(lines[-1][1]) < _BLOCK
        yield from lines[first : len(lines) - last]


def _unescaped(line: str) -> str:
    """A JSON or Python string's content. In a Windows path, most backslashes start no escape."""
    escapes = _ESCAPE.findall(line)
    known = sum(escape in _ESCAPED or len(escape) > 1 for escape in escapes)
    if known <= 0.8 * len(escapes):
        return line

    def undo(match: re.Match[str]) -> str:
        return chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPED.get(match[1], match[0])

    return _ESCAPE.sub(undo, line).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _cleaned(line: str) -> list[str]:
    line = _PREFIX.sub("", html.unescape(_unescaped(_COLOUR.sub("", line))))
    line = _DECORATION.sub("", unicodedata.normalize("NFKC", line.replace("™", "")).translate(_PUNCTUATION))
    line = _GAP.sub(" ", line)
    return [_INVISIBLE.sub("", part) for part in re.split(r"\r\n?|\n|<br ?/?>", line.rstrip("\r"))]
