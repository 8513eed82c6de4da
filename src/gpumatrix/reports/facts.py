"""The versions and hardware that a report states, each with the line that states it."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import structs

from gpumatrix.knowledge.signatures.patterns import PatternSet, compiled
from gpumatrix.reports.layouts import GPU_ROW, listed_gpus, set_ups
from gpumatrix.reports.ranking import is_aside, is_claimed
from gpumatrix.reports.spelling import fullness, spelled
from gpumatrix.reports.standing import Standing, standing
from gpumatrix.reports.text import Quote, Report

_MENTIONS = 64  # of one pattern
_LONGEST_VALUE = 64
_CHANGE = (
    r"(?m)^\W*(?:but )?(?:after|since) (?:the |I |we )?(?:up(?:dat|grad)|downgrad)\w*[^\n\d]{0,40}:$"
    r"|\b(?:(?:I|we) now|now (?:I|we)) (?:use|have|run)\b"
    r"|\b(?:so|then|since|I|we) (?:moved|switched|upgraded|updated) to\b"
    r"|\b(?:after|since) (?:mov|switch)ing to\b|\b(?:lately|recently),? (?:I|we) tried|换成|换到|改装|改在"
)


class Reading(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    fact: str  # empty for a version that is no fact about the reporter's machine
    patterns: list[str]
    loose: bool = False
    mistyped: bool = False


class Fact(msgspec.Struct, frozen=True):
    name: str
    value: str
    quote: Quote
    offset: int = 0  # in the report's text
    loose: bool = False  # less sure, as a CUDA that may be the system's and not torch's
    standing: Standing = "own"


@cache
def _readings(printed: bool) -> list[Reading]:
    document = tomllib.loads(Path(__file__).with_name("facts.toml").read_text(encoding="utf-8"))
    parts = document["parts"] | (document["printed_parts"] if printed else {})

    def expanded(pattern: str) -> str:
        return re.sub(r"<([A-Z_]+)>", lambda part: f"(?:{expanded(parts[part[1]])})", pattern)

    return [
        msgspec.convert(reading | {"patterns": list(map(expanded, reading["patterns"]))}, Reading)
        for reading in document["readings"]
    ]


@cache
def fact_patterns(printed: bool = False) -> PatternSet:
    patterns = (pattern for reading in _readings(printed=printed) for pattern in reading.patterns)
    return PatternSet([GPU_ROW, *patterns], in_one_pass=printed)


def _mentions(report: Report) -> Iterator[Fact]:
    present = fact_patterns().found_in(report.text)
    taken: set[int] = set()
    for reading in _readings(printed=False):
        for pattern in filter(present.__contains__, reading.patterns):
            matches = islice(compiled(pattern).finditer(report.text), _MENTIONS)
            if not reading.fact:
                taken.update(match.start(1) for match in matches)
                continue
            for match in sorted(matches, key=lambda match: not is_claimed(report.text, match.start(1))):
                start, end = match.span(1)
                if start not in taken and end - start < _LONGEST_VALUE:
                    value = spelled(reading.fact, match[1])
                    whose = "mistyped" if reading.mistyped else standing(report.text, start, end)
                    yield Fact(reading.fact, value, report.quote(start), start, reading.loose, whose)
                # The 970 of "GTX 970 cards" is no count, but the cu111 of a torch is a CUDA.
                taken.update(range(start, end) if reading.fact == "gpu" else [start])


def _stated(report: Report) -> Iterator[Fact]:
    for count, offset in listed_gpus(report.text):
        yield Fact("gpu_count", str(count), report.quote(offset), offset)
    laid_out = list(set_ups(report.text))
    compared = [range(one.start, one.end) for one in laid_out if one.standing == "works"]
    yield from (fact for fact in _mentions(report) if not any(fact.offset in table for table in compared))
    for set_up in laid_out:
        for fact in _mentions(Report([(0, set_up.text)])):
            offset = max(set_up.start, report.text.find(fact.value, set_up.start, set_up.end))
            yield structs.replace(fact, quote=report.quote(offset), offset=offset, standing=set_up.standing)


def _since_the_change(facts: list[Fact], report: Report) -> list[Fact]:
    """After words such as "so I moved to", a version replaces a different one that was stated before."""
    change = compiled(_CHANGE).search(report.text)
    offset = change.end() if change else 0
    since = {one.name: one.value for one in reversed(facts) if one.offset >= offset and one.standing == "own"}

    def is_replaced(fact: Fact) -> bool:
        new = since.get(fact.name, fact.value)
        return fact.offset < offset and new not in fact.value and fact.value not in new

    return [fact for fact in facts if not is_replaced(fact)]


def read_facts(report: Report) -> dict[str, list[Fact]]:
    """Every mention of each fact, the most trustworthy first."""
    facts: dict[str, list[Fact]] = {reading.fact: [] for reading in _readings(printed=False)}
    current = _since_the_change(list(_stated(report)), report)

    def rank(fact: Fact) -> tuple[bool, bool, bool, int]:
        count = int(fact.value) if fact.name == "gpu_count" else 0  # smaller ones are a node's or a trial's
        return fact.standing != "own", is_aside(report.text, fact.offset), fact.loose, -count

    for fact in sorted(current, key=rank):
        if fact.standing == "own" or fact.name != "gpu_count":  # "it works on one GPU" counts nothing
            facts[fact.name].append(fact)
    facts = {name: mentions and _fullest_first(mentions) for name, mentions in facts.items()}
    if facts["torch"]:
        facts |= _build_of(facts["torch"][0], facts["cuda"])
    return {name: mentions for name, mentions in facts.items() if mentions}


def _build_of(torch: Fact, cudas: list[Fact]) -> dict[str, list[Fact]]:
    """Another torch's CUDA is no fact, and the +cu121 or +cpu of the one that fails outranks all else."""
    facts = {"cuda": [one for one in cudas if one.loose or one.standing in ("own", torch.standing)]}
    if tag := re.search(r"\+(?:cu(?P<cuda>[\d.]*\d)|(?P<build>cpu|rocm|xpu))", torch.value, re.I):
        name, facts["build"] = tag.lastgroup or "", []
        stated = structs.replace(torch, name=name, value=spelled(name, tag[name]))
        facts[name] = _fullest_first([stated, *facts[name]])
    return facts


def _fullest_first(mentions: list[Fact]) -> list[Fact]:
    """A report that says "torch 1.8" and later "1.8.1+cu102" means the second."""
    first = mentions[0]
    peers = (
        fact
        for fact in mentions
        if fact.standing == first.standing and (fact.loose == first.loose or fact.name == "gpu")
    )
    best = max(peers, key=lambda fact: fullness(fact.name, fact.value, of=first.value))
    return [best, *(fact for fact in mentions if fact is not best)]
