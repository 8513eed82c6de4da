"""Whose version a mention is: that of the set-up that fails, of one that works, or of neither."""

import re
from collections.abc import Sequence
from typing import Literal

# other: replaced since, only asked for, or somebody else's
Standing = Literal["own", "works", "other", "mistyped"]

REACH = 80
_PARAGRAPH = 400
_CLAUSE_END = re.compile(
    r"[\n;!?。]|,(?! ?(?:\w+ )?(?:work(?:s|ed)|is (?:OK|fine))\b| or\b| \dx )|\.(?!\d)"
    r"|\b(?:but|yet|while|whereas|however|(?:al)?though|fails|broken)\b",
    re.I,
)
# In "works with torch 1.8, CUDA 11.1", the comma ends no clause.
_NEXT_IN_LIST = re.compile(r", ?(?=(?:(?:cu(?:da|dnn)?|python|driver|\dx)[ =v]*(?:[\d.]+, ?)?)+$)", re.I)
_WORKS = re.compile(
    r"(?<!not )(?<!n't )(?<!never )(?<!longer )(?<!nothing )\b(?:work(?:s|ed)\b|used to work"
    r"|is (?:enough|unaffected)"
    r"|succeed(?:s|ed)|(?:no|without|never) (?:such |any |an? |CUDA )?(?:problem|trouble|issue|error)"
    r"|(?:fixes|solves|resolves) (?:it|th)|(?:goes|went) away (?:with|on|in|under)|can successfully"
    r"|(?:is|was|are|runs?|ran|trains?) (?:\w+ )?"
    r"(?:ok|okay|well|correct(?:ly)?|green|perfectly|normally|happy|flawless)\b|fine\b(?!.tun))"
    r"|没有?问题|正常[运跑]|能跑通|能得到|没事",
    re.I,
)
_PASSED = re.compile(r"^\W*(?:OK|pass(?:e[sd])?|good|success\w*|working|yes)\W*$|[✅✔✓]", re.I)
FAILED = re.compile(
    r"\b(?:fail|crash|error|broken|bad\b|hang|OOM|NaN|wrong|not work)|^\W*no\W*$|[❌✗✘]", re.I
)
# What ends a line such as "torch 2.5.1: pass".
_VERDICT = re.compile(r"[^\n]{0,60}?(?::|[-=]>|→)([^\n:→]{0,19})(?:[\n:→]|$)")
# What works there is another program or mode, so the versions are the failing ones.
_SAME_SET_UP = re.compile(r"\b(?:eager|nvidia-smi|nvcc|TensorFlow|games|on (?:the )?CPU)\b", re.I)
_RUNS = re.compile(r"\b(?:runs|ran|passes|trains) (?:only |for me )?(?:under|on|with|in)\b", re.I)
_BUT = re.compile(r"[, ]*but (?:not|fails?|under|on|with|in)\b", re.I)
_ASKED_FOR = re.compile(
    r"\b(?:recommend\w*|README|required(?! by (?:py)?torch)|requires|minimum|(?:asks?|calls?|meant) for"
    r"|(?:which|docs|instructions) says?|guide (?:also )?lists|file pins|written (?:for|against)|promises?"
    r"|the (?:authors?|repo's|paper (?:gives|reports|has|uses))|colleague|you (?:used|state|suggested)"
    r"|(?:arrived|added|introduced|appeared|exists) (?:only )?in|can(?:'t|not) use|no wheels? for|can take"
    r"|I read|supposedly|unless I use|should be on|(?:maybe|please|could you) (?:move|update|upgrade|bump)"
    r"|(?:do I (?:have|need) to|must I|should I) (?:get|buy|(?:up|down)grade))\b"
    r"|推荐|要求|才有|太旧|有人说|网上",
    re.I,
)
_OBEYED = re.compile(r"\b(?:as|per|follow\w*|according|same)\b", re.I)
_REPLACED = re.compile(
    r"\b(?:uninstall\w*|existing installation|previously|formerly|earlier|also tried|back when|until now"
    r"|first suspected|swapped|used to (?:have|use|run|be)|(?:old|previous|former) (?:\w+ )?(?:was|had)"
    r"|instead of|rather than|(?:slower|worse|more|higher) (?:\S+ ){0,5}than"
    r"|(?:(?:up|down)grad|updat|mov|switch|chang|went)\w* (?:\w+ ){0,3}from)\b"
    r"(?:(?!\b(?:to|for|now|(?:and|with)(?! cu))\b).)*$",
    re.I,
)
# "Good node: ..." labels its line, and "env1, working:" the rest of its paragraph.
_LABEL = re.compile(r"^\W*([a-z][\w ,.()'-]{0,40}):(?:[ \t]*$|(?=.*\Z))", re.I | re.M)
_GOOD = re.compile(r"(?<!not )(?<!non-)\b(?:working|good)\b|^(?:it |this )?work(?:s|ed)\b", re.I)
_EARLIER = re.compile(r"^(?:before|old|previous(?:ly)?|required|recommended|tested)\b", re.I)


def outcome(cells: Sequence[str]) -> Standing:
    """Of one set-up in a table."""
    failures = [cell for cell in cells if not (_WORKS.search(cell) or _PASSED.search(cell))]
    if any(map(FAILED.search, failures)):
        return "own"
    return "works" if len(failures) < len(cells) else "other"


def clause_before(text: str, start: int) -> str:
    return _CLAUSE_END.split(_NEXT_IN_LIST.sub(" ", text[max(0, start - REACH) : start]))[-1]


def standing(text: str, start: int, end: int) -> Standing:
    before = clause_before(text, start)
    rest = text[end : end + REACH]
    after = _CLAUSE_END.split(rest)[0]
    is_contrasted = _RUNS.search(before) and _BUT.match(rest, len(after))
    if before.startswith("#") and "\n" in rest:  # a heading, with its outcome under it
        after += " " + _CLAUSE_END.split(rest.partition("\n")[2].lstrip())[0]
    clause, label = f"{before} {after}", _label(text[max(0, start - _PARAGRAPH) : start])
    works = _WORKS.search(clause) and not _SAME_SET_UP.search(clause)
    verdict = _VERDICT.match(rest)
    if works or _GOOD.search(label) or is_contrasted or (verdict and outcome(verdict.groups()) == "works"):
        return "works"
    is_asked_for = _ASKED_FOR.search(clause) and not _OBEYED.search(clause)
    return "other" if is_asked_for or _REPLACED.search(before) or _EARLIER.search(label) else "own"


def _label(before: str) -> str:
    return "".join(_LABEL.findall(before.rpartition("\n\n")[2])[-1:])
