"""What a report says by its layout: names and values in columns, set-ups side by side, lists of GPUs."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gpumatrix.knowledge.signatures.patterns import compiled
from gpumatrix.reports.standing import Standing, outcome

_MOST = 64  # of one layout, and of its rows and columns
_TABLE = r"(?m)^\|.+\n\|[-:|\x20]+(?:\n\|.+)+"
# Names in one run and their values in another, with what parts them.
_RUNS = {
    r"versions of ([\w, ]+?) (?:that \w+ \w+ )?are ([\d., and]+)": r",? and |, ?",
    # Several versions that one line of Python prints.
    r"([\w.]*version[\w.()]*(?:,\x20?[\w.()]+)+).{0,4}\n(?:Out\W*\d+\W+)?(.+)": r", ?| ",
}
_MAKE = r"(?:NVIDIA|GeForce|Tesla|Quadro|TITAN|Graphics\x20Device|[AHV]\d00)"
# A numbered GPU, as collect_env and `nvidia-smi -L` list it, or as nvidia-smi's box, CSV or topology does.
GPU_ROW = (
    rf"\b(?:GPU (?:\d+,)*|(?-i:CUDA):)(\d+)[:',]* [(']?{_MAKE}"
    rf"|(?:\[|\bDevice\x20?|(?-i:gpu))(\d+)\]?[\x20:=]+"
    rf"(?:\d+MB \| |_CudaDeviceProperties\(name=)?['\x22]?{_MAKE}"
    r"|(?m:^|configuration:\x20)GPU (\d+): (?-i:[A-Z])"
    r"|\|\s+(\d+) [A-Z][^|\n]* (?:On|Off|WDDM|TCC)\s*\|"
    rf"|(?m:^)(\d+), {_MAKE}|\bGPU(\d+) (?:(?:NIC|mlx)\w+ )*CPU Affinity"
)
# One name for each GPU, as the bug reports of Lightning, TRL, Coqui and kohya_ss have them.
_GPU_LISTS = {
    rf"\bGPU:((?:\s+-\x20{_MAKE}.*)+) - (?:available|version)": "\n",
    rf"\bGPU\W?: \[\s*(\W{_MAKE}[^\]]*)\]": ",",
    rf"(?:accelerator|CUDA\x20device)\(s\): ({_MAKE}.*)": ",",
    r"Torch detected GPU:(.*(?:\n(?:.*\n)?.*Torch detected GPU:.*)*)": "GPU:",
}


class SetUp(NamedTuple):
    text: str  # "name: value, name: value"
    start: int  # of the layout, in the report's text
    end: int
    standing: Standing = "own"


def set_ups(text: str) -> Iterator[SetUp]:
    for layout, separator in _RUNS.items():
        for match in islice(compiled(layout).finditer(text), _MOST):
            yield SetUp(_paired(*(re.split(separator, run) for run in match.groups())), *match.span(2))
    for match in islice(compiled(_TABLE).finditer(text), _MOST):
        head, _, *body = (line.strip()[1:].split("|")[:_MOST] for line in match[0].split("\n")[:_MOST])
        if len(body) == 1:
            yield SetUp(_paired(head, body[0]), match.start() + match[0].rindex("\n") + 1, match.end())
        columns = list(zip(head, *body, strict=False))
        for line, standing in _compared(head, body) or _compared(columns[0], columns[1:]):
            yield SetUp(line, *match.span(), standing)


def _paired(names: Sequence[str], values: Sequence[str]) -> str:
    return ", ".join(f"{name}: {value}" for name, value in zip(names[:_MOST], values, strict=False))


def _compared(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[tuple[str, Standing]]:
    """Nothing unless one row works and another fails: other tables list what is supported or was tried."""
    outcomes = [outcome(row) for row in rows]
    if not {"own", "works"} <= set(outcomes):
        return []
    return [(_paired(names, row), standing) for row, standing in zip(rows, outcomes, strict=True)]


def listed_gpus(text: str) -> Iterator[tuple[int, int]]:
    """How many GPUs each list has, and where it is."""
    rows = [(row.start(), "".join(row.groups(""))) for row in compiled(GPU_ROW).finditer(text)]
    if numbered := [(int(index) + 1, start) for start, index in rows if len(index) < 3]:
        yield max(numbered)
    for layout, separator in _GPU_LISTS.items():
        if match := compiled(layout).search(text):
            yield len(match[1].strip().split(separator)), match.start()
