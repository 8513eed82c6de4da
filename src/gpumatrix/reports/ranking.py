"""Hints too weak to dismiss a version, which choose between two that a report states."""

import re

from gpumatrix.reports.standing import FAILED, REACH, clause_before

_CLAIM = re.compile(
    r"\b(?:(?:I|we)(?:'m|'re| am| are)? (?:just |only |now )?"
    r"(?:on|us(?:e|ing)|have|got|run(?:ning)?|train(?:ing)?|rented)|all I have|mine|ours|just got"
    r"|(?:current|present) (?:env\w*|stack|set-?up)|today|now has|you have)\b|\b(?:me|installed):"
    r"|我们?(?:本地|这边|这里)?的?[用是装]",
    re.I,
)
_BLAME = re.compile(
    r"\b(?:fail\w*|crash\w*|error|OOMs?|happens|appears|occurs|seen|breaks|broken|(?:not|n't) work)"
    r" (?:only |just )?(?:on|with|in|under|using) (?:[a-z]+[ =]*){0,2}$",
    re.I,
)
_SENTENCE_END = re.compile(
    r"[\n!?。]|;(?! it work)|\.(?!\d)|\b(?:but|while|whereas|however|(?:al)?though)\b", re.I
)
_SUCCESS = re.compile(
    r"\b(?:trains|finishe[sd]|complete[sd]|compiles|builds|passe[sd]|(?:goes|went) through|accepts"
    r"|(?:is|was) good|could use|works?|worked|it ran)\b|[✅✔✓]",
    re.I,
)
_TROUBLE = re.compile(
    rf"\b(?:no|not|never|only|out of|into|until|then|slow\w*|with (?:this|an?) )|n't|:\s*$|{FAILED.pattern}",
    re.I,
)
# Somebody else's, a guess or the past, in the words before the version.
_AT_A_REMOVE = re.compile(
    r"\b(?:authors?|paper|tutorial|blog|docs|documentation|comments?|answer|you (?:test|train|use|ran)\w*"
    r"|your (?:env\w*|code|repo\w*|package|guide|set-?up|requirements)|wants|targets|expects|needs|demands"
    r"|(?:built|compiled|tuned|made|designed|advertised|libraries|is this|is it) (?:only )?for"
    r"|(?:tested|benchmarked|produced|exported|developed)|(?:was|were) (?:run|trained)"
    r"|would|guess|not tried|yesterday|first had|at first|originally|initially|back then|the pinned"
    r"|(?:port|migrat|mov)\w+ (?:\w+ ){0,4}f(?:ro|or)m(?!.* to )|replaced my(?!.* with ))\b"
    r"|群里|别人|您给|你给|听说|据说|需要|作者|论文|之前",
    re.I,
)


def is_claimed(text: str, start: int) -> bool:
    """Whether the reporter calls it their own or says that it fails, which outranks a mere mention."""
    return bool(
        _CLAIM.search(clause_before(text, start)) or _BLAME.search(text, max(0, start - REACH), start)
    )


def is_aside(text: str, start: int) -> bool:
    """Such as "it trains on the V100" or "the tutorial has torch 1.6"."""
    before, after = text[max(0, start - REACH) : start], text[start : start + 2 * REACH]
    sentence = _SENTENCE_END.split(before)[-1] + _SENTENCE_END.split(after)[0]
    if _SUCCESS.search(sentence) and not _TROUBLE.search(sentence):
        return True
    return bool(_AT_A_REMOVE.search(clause_before(text, start))) and not is_claimed(text, start)
